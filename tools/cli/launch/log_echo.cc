#include "tools/cli/launch/log_echo.h"

#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/process/process.h"
#include "common/base/text.h"

namespace shoal::cli {
namespace {

constexpr size_t kMaxLineBytes = 4096;
constexpr size_t kMaxTracebackLines = 1000;
constexpr int kMaxMessageLines = 20;

std::string Labelled(std::string_view worker, std::string_view line) {
  return absl::StrCat("[", worker, "] ", Printable(absl::StrReplaceAll(line, {{"\t", "    "}})),
                      "\n");
}

// The traceback of a SyntaxError in the script itself has no heading.
bool BeginsTraceback(std::string_view line) {
  return line.ends_with("Traceback (most recent call last):") || line.starts_with("  File \"");
}

}  // namespace

std::string LogEcho::Add(const std::string& worker, std::string_view bytes) {
  std::string& line = sources_[worker].unfinished_line;
  std::string lines;
  for (const char next : bytes) {
    const bool returned = line.ends_with('\r');
    if (next == '\n') {
      if (returned) line.pop_back();
      lines += AddLine(worker, line);
    }
    if (next == '\n' || returned) line.clear();
    if (next != '\n' && (next == '\r' || line.size() < kMaxLineBytes)) line += next;
  }
  return lines;
}

std::string LogEcho::AddLine(const std::string& worker, const std::string& line) {
  Source& source = sources_[worker];
  if (!source.traceback.empty() || BeginsTraceback(line)) {
    // Frames are indented, and the exception is not.
    const bool last = !source.traceback.empty() && !line.empty() && !line.starts_with(' ');
    source.traceback.push_back(line);
    return last || source.traceback.size() == kMaxTracebackLines ? Flush(worker) : "";
  }
  if (source.after_hidden_traceback && shown_.contains(std::hash<std::string>()(line))) return "";
  source.after_hidden_traceback = false;
  if (line.starts_with(kErrorPrefix) && !Remember(line)) return "";
  if (source.lines_to_remember > 0) {
    --source.lines_to_remember;
    Remember(line);
  }
  return Labelled(worker, line);
}

std::string LogEcho::Flush(const std::string& worker) {
  Source& source = sources_[worker];
  const std::vector<std::string> traceback = std::exchange(source.traceback, {});
  if (traceback.empty()) return "";
  // The exception's message may name a sample or a process, and so differ for one bug.
  const std::string& exception = traceback.back();
  const std::string bug = absl::StrCat(absl::StrJoin(traceback.begin(), traceback.end() - 1, "\n"),
                                       "\n", exception.substr(0, exception.find(':')));
  // Once one worker has failed the job, shoal.Error tells the others of that.
  const bool is_consequence = any_traceback_shown_ && exception.starts_with("shoal.");
  const bool is_new_exception = Remember(exception);
  source.lines_to_remember = kMaxMessageLines;
  std::string lines;
  if (Remember(bug) && !is_consequence) {
    any_traceback_shown_ = true;
    source.after_hidden_traceback = false;
    for (const std::string& line : traceback) lines += Labelled(worker, line);
    return lines;
  }
  const std::string log = absl::StrCat("; see logs/", worker, ".log");
  const bool repeats_itself = std::exchange(source.after_hidden_traceback, true);
  if (is_new_exception) return Labelled(worker, exception + log);
  return repeats_itself ? "" : Labelled(worker, "the same error again" + log);
}

bool LogEcho::Remember(std::string_view text) {
  return shown_.insert(std::hash<std::string_view>()(text)).second;
}

}  // namespace shoal::cli
