#ifndef WORKER_IO_FILES_TEXT_STREAM_H_
#define WORKER_IO_FILES_TEXT_STREAM_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/base/text_decoder.h"

namespace shoal {

inline constexpr size_t kTextBlockBytes = 1 << 20;

// Passes what ReadTextFile would give to `consume`, in constant memory, and stops at the first
// failure of either. A block has 1 to kTextBlockBytes bytes. It ends after a line end if it holds
// one, else after a space or tab, else between characters; where depends on the text alone.
absl::Status StreamTextFile(const std::string& path, std::optional<EncodingKey> encoding,
                            absl::FunctionRef<absl::Status(std::string_view text)> consume);

}  // namespace shoal

#endif  // WORKER_IO_FILES_TEXT_STREAM_H_
