// Early returns for absl::Status and absl::StatusOr.
#ifndef COMMON_BASE_STATUS_MACROS_H_
#define COMMON_BASE_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define RETURN_IF_ERROR(expression)                                     \
  do {                                                                  \
    if (absl::Status macro_status = (expression); !macro_status.ok()) { \
      return macro_status;                                              \
    }                                                                   \
  } while (false)

// `target` is a declaration or an lvalue: ASSIGN_OR_RETURN(const int port, ParsePort(text));
#define ASSIGN_OR_RETURN(target, expression) \
  SHOAL_ASSIGN_OR_RETURN(SHOAL_JOIN(macro_result_, __LINE__), target, expression)

#define SHOAL_JOIN(a, b) SHOAL_JOIN_EXPANDED(a, b)
#define SHOAL_JOIN_EXPANDED(a, b) a##b
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations.
#define SHOAL_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                              \
  if (!result.ok()) return std::move(result).status();     \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#endif  // COMMON_BASE_STATUS_MACROS_H_
