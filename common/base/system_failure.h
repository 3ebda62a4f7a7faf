#ifndef COMMON_BASE_SYSTEM_FAILURE_H_
#define COMMON_BASE_SYSTEM_FAILURE_H_

#include <cerrno>
#include <string_view>
#include <system_error>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace shoal {

// Says that `action` on `path` failed with the errno value `number`. A lack of disk space or of
// descriptors, which may pass, is ResourceExhausted. Any other failure is Unavailable.
inline absl::Status SystemFailure(std::string_view path, std::string_view action, int number) {
  const bool may_pass = number == ENOSPC || number == EDQUOT || number == EFBIG ||
                        number == EMFILE || number == ENFILE;
  return {may_pass ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kUnavailable,
          absl::StrCat(path, ": cannot ", action, ": ", std::generic_category().message(number))};
}

}  // namespace shoal

#endif  // COMMON_BASE_SYSTEM_FAILURE_H_
