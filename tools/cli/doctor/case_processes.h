// Runs the doctor's cases in child processes, so that no crash, hang or lasting CUDA fault hides
// the cases after it.
#ifndef TOOLS_CLI_DOCTOR_CASE_PROCESSES_H_
#define TOOLS_CLI_DOCTOR_CASE_PROCESSES_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "worker/backend/diagnostics.h"

namespace shoal::cli {

// The flag by which a child learns what to do. Its value is for RunAsChild.
inline constexpr std::string_view kChildFlag = "child";

// Calls report(index, failure) for each case in turn; `failure` is empty if the case passed.
// `command` must list the same cases, and hand them to RunAsChild when it is given kChildFlag. A
// case that takes longer than `timeout` fails, and after two such in a row so does the rest of
// their check.
absl::Status RunInChildren(const std::vector<DoctorCase>& cases,
                           const std::vector<std::string>& command, absl::Duration timeout,
                           absl::FunctionRef<void(size_t, const std::string&)> report);

// Runs cases until none is left or this process is unfit for more.
absl::Status RunAsChild(const std::vector<DoctorCase>& cases, std::string_view flag_value);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_DOCTOR_CASE_PROCESSES_H_
