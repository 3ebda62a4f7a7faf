#ifndef WORKER_IO_FILES_DATA_TEXT_H_
#define WORKER_IO_FILES_DATA_TEXT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/base/text_decoder.h"
#include "worker/io/spill/spill_array.h"

namespace shoal {

// What a TextFile has, for a data file of any size.
struct DataText {
  SpillArray<char> characters;
  std::string encoding;

  std::string_view text() const { return {characters.data(), characters.size()}; }
};

// Unpacks and decodes a file as ReadTextFile does, but in constant memory.
absl::StatusOr<DataText> ReadDataText(const std::string& path, const EncodingKey& encoding);

}  // namespace shoal

#endif  // WORKER_IO_FILES_DATA_TEXT_H_
