#ifndef PS_RUN_CONSOLE_H_
#define PS_RUN_CONSOLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "ps/coordinator/recorder.h"
#include "ps/run/line_file.h"

namespace shoal::ps {

// What another process writes first, so that its lines do not run into a console's live one. Empty
// unless standard output is a terminal.
std::string_view LiveLineEraser();

// What the job's owner sees on standard output, and the first server's log. On a terminal the last
// line shows live progress; anywhere else progress is a plain line every few seconds. It
// never waits for its reader until it is destroyed: a paused terminal must not pause the job.
class Console {
 public:
  explicit Console(LineFile log);
  ~Console();

  void Print(std::string_view line);
  // Writes a line that is shown elsewhere to the log alone.
  void LogOnly(std::string_view line);

  // Leaves the log to the job that has taken the folder over.
  void CloseLog() { log_.reset(); }

  // Writes as much of what is waiting as the reader takes now.
  void Flush();

  // Forgets the steps that have not been shown; the next one follows `position`.
  void StartFrom(const Position& position);
  void ShowStep(const StepRecord& record, int64_t total_steps);
  // An evaluation has got to `rows` of `total`. A short one shows nothing.
  void ShowRows(int64_t rows, int64_t total);

 private:
  // The steps since progress was last shown.
  struct Window {
    absl::Time began = absl::InfinitePast();
    double loss_sum = 0;
    int64_t samples = 0;
    int64_t steps = 0;
    double seconds_before = 0;

    void Add(const StepRecord& record);
    std::string Close(const StepRecord& last, int64_t total_steps, absl::Time now);
  };

  void Redraw(std::string_view above);

  std::optional<LineFile> log_;
  bool terminal_;
  std::string live_line_;
  std::string unread_;
  Window live_;
  Window plain_;
  absl::Time progressed_at_;  // When the job started, made a step, or last showed its rows.
};

}  // namespace shoal::ps

#endif  // PS_RUN_CONSOLE_H_
