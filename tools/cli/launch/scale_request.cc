#include "tools/cli/launch/scale_request.h"

#include <cstdio>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"

namespace shoal::cli {
namespace {

std::string RequestPath(const std::string& run_dir) { return run_dir + "/.scale"; }

}  // namespace

absl::Status RequestScale(const std::string& run_dir, int workers) {
  const std::string path = RequestPath(run_dir);
  RETURN_IF_ERROR(WriteFileAtomically(path, absl::StrCat(workers), /*sync=*/false));
  for (int i = 0; i < 500 && PathExists(path); ++i) absl::SleepFor(absl::Milliseconds(10));
  if (std::remove(path.c_str()) != 0) return absl::OkStatus();
  return absl::DeadlineExceededError(absl::StrCat(
      "the job in ", run_dir, " did not take the request within 5 s. If its `shoal train` or ",
      "`shoal run` is suspended, continue that; if it has none that can start workers, as in a ",
      "notebook, add them with `shoal worker --join`"));
}

std::optional<int> TakeScaleRequest(const std::string& run_dir) {
  // The file is renamed first, so that a request that comes meanwhile is not removed unread.
  const std::string taken = RequestPath(run_dir) + "-taken";
  if (!Rename(RequestPath(run_dir), taken).ok()) return std::nullopt;
  const std::string text = ReadFile(taken, 16).value_or("");
  std::remove(taken.c_str());
  int workers;
  if (absl::SimpleAtoi(text, &workers) && 0 <= workers && workers <= kMaxLocalWorkers) {
    return workers;
  }
  return std::nullopt;
}

}  // namespace shoal::cli
