#include "common/base/monitor/trace.h"

#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/base/call_once.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/monitor/process_metrics.h"
#include "common/base/mutex.h"
#include "common/base/process/address.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/config/config.h"

namespace shoal {
namespace {

using Json = nlohmann::ordered_json;

std::string FolderOf(const std::string& output_dir) { return output_dir + "/trace"; }

// Writes one Chrome trace event a line. Times are those of the wall clock, which machines share.
class TraceFile {
 public:
  TraceFile(const std::string& output_dir, TracedSteps steps, std::string_view role)
      : steps_(steps), role_(role) {
    const std::string host = HostName();
    // Process ids have 22 bits, and repeat between machines.
    process_ = getpid() + static_cast<int>(std::hash<std::string>()(host) % 512 << 22);
    const std::string path = absl::StrCat(FolderOf(output_dir), "/", role, "-", process_, ".jsonl");
    if (CreateDirectories(FolderOf(output_dir)).ok()) file_.open(path);
    if (!file_.is_open()) {
      Log("WARNING: cannot write " + path + ", so the trace lacks this process");
    }
    Name("process_name", 0, absl::StrCat(role, " ", getpid(), " on ", host));
  }

  bool Covers(int64_t step) const { return steps_.Contains(step); }

  void Write(const char* name, const char* track, int64_t step, int64_t began_us,
             std::string_view counts) {
    const int64_t duration_us = absl::ToUnixMicros(absl::Now()) - began_us;
    const std::string track_name =
        track != nullptr ? track : absl::StrCat("thread ", ThreadNumber());
    const MutexLock lock(mutex_);
    const auto [entry, is_new] = tracks_.try_emplace(track_name, tracks_.size() + 1);
    if (is_new) Name("thread_name", entry->second, track_name);
    file_ << absl::StrFormat(R"({"name":"%s","cat":"%s","ph":"X","ts":%d,"dur":%d,"pid":%d,)"
                             R"("tid":%d,"args":{"step":%d%s}})"
                             "\n",
                             name, role_, began_us, duration_us, process_, entry->second, step,
                             counts)
          << std::flush;
  }

 private:
  static int ThreadNumber() {
    static std::atomic<int> threads = 0;
    thread_local const int number = ++threads;
    return number;
  }

  void Name(const char* what, int track, const std::string& name)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const Json event = {
        {"name", what}, {"ph", "M"}, {"pid", process_}, {"tid", track}, {"args", {{"name", name}}}};
    file_ << event.dump(-1, ' ', false, Json::error_handler_t::replace) << "\n";
  }

  TracedSteps steps_;
  std::string role_;
  int process_;
  Mutex mutex_;
  std::ofstream file_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, int> tracks_ ABSL_GUARDED_BY(mutex_);
};

// The file is never freed, because threads may end spans while the process exits.
std::atomic<TraceFile*> trace_file = nullptr;

}  // namespace

void StartTrace(const std::string& output_dir, TracedSteps steps, std::string_view role) {
  static absl::once_flag once;
  if (steps.count == 0) return;
  absl::call_once(once, [&] { trace_file = new TraceFile(output_dir, steps, role); });
}

absl::Status PublishTrace(const std::string& output_dir, TracedSteps steps) {
  if (steps.count == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(AtomicFile trace, AtomicFile::Create(output_dir + "/trace.json"));
  RETURN_IF_ERROR(trace.Append(R"({"displayTimeUnit":"ms","traceEvents":[)"));
  std::string_view separator = "\n";
  bool has_spans = false;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(FolderOf(output_dir), error), end;
       !error && entry != end; entry.increment(error)) {
    std::ifstream events(entry->path());
    std::string text;
    for (std::string line; std::getline(events, line);) {
      // A killed process may have left half a line, and the job before a resume other steps.
      // An ordered object would copy its members as it grows, by a recursion of any depth.
      const auto event = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
      if (!event.is_object()) continue;
      if (const nlohmann::json::json_pointer step("/args/step"); event.contains(step)) {
        if (!event[step].is_number_integer() || !steps.Contains(event[step])) continue;
        has_spans = true;
      }
      absl::StrAppend(&text, std::exchange(separator, ",\n"), line);
    }
    RETURN_IF_ERROR(trace.Append(text));
  }
  if (!has_spans) {
    return absl::NotFoundError(
        absl::StrCat("the job ran none of the steps from trace.first_step, ", steps.first));
  }
  RETURN_IF_ERROR(trace.Append("\n]}\n"));
  return trace.Publish(/*sync=*/false);
}

TraceSpan::TraceSpan(const char* name, int64_t step, const char* track)
    : name_(name), track_(track), step_(step) {
  const TraceFile* file = trace_file;
  recording_ = file != nullptr && file->Covers(step);
  if (recording_ || TimingPhases()) began_us_ = absl::ToUnixMicros(absl::Now());
}

TraceSpan::~TraceSpan() {
  if (began_us_ == 0) return;
  try {
    if (TimingPhases()) AddPhaseTime(name_, absl::Now() - absl::FromUnixMicros(began_us_));
    if (recording_) trace_file.load()->Write(name_, track_, step_, began_us_, counts_);
  } catch (const std::exception&) {
    return;  // A span that is lost for lack of memory must not end the job.
  }
}

void TraceSpan::Count(const char* name, double value) {
  if (recording()) absl::StrAppendFormat(&counts_, R"(,"%s":%.17g)", name, value);
}

}  // namespace shoal
