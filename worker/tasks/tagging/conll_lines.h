#ifndef WORKER_TASKS_TAGGING_CONLL_LINES_H_
#define WORKER_TASKS_TAGGING_CONLL_LINES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/data_config.h"

namespace shoal::tagging {

inline constexpr int64_t kMaxConllLineBytes = 1 << 20;

struct ConllLine {
  int64_t number = 0;
  std::string_view text;
  std::vector<std::string_view> cells;  // There is at least one.
  bool follows_break = true;            // Whether it is the first line, or a sentence ended above.

  bool starts_with_hash() const { return cells.front().starts_with('#'); }
};

// The lines of a CoNLL file below `data.skip_lines`, apart from those that end sentences. Each is
// divided at tabs or, if it has none, at spaces.
class ConllLines {
 public:
  // `text`, the content of `path`, must outlive the result. It fails if a line is too long.
  static absl::StatusOr<ConllLines> Open(const DataConfig& data, std::string_view text,
                                         const std::string& path);

  void ForEach(absl::FunctionRef<void(const ConllLine&)> visit) const;

  // Stops at the first failure of `visit`.
  absl::Status TryEach(absl::FunctionRef<absl::Status(const ConllLine&)> visit) const;

  // What `cell` stands for, which differs if a spreadsheet has doubled its quotes.
  std::string Content(std::string_view cell) const;

  bool has_tabs() const { return has_tabs_; }
  bool quoted() const { return quoted_; }

 private:
  ConllLines(std::string_view text, int64_t skipped_lines)
      : text_(text), skipped_lines_(skipped_lines) {}

  bool LooksQuoted() const;

  std::string_view text_;
  int64_t skipped_lines_;
  bool has_tabs_ = false;
  bool quoted_ = false;  // Whether cells may be in quotes, as in CSV.
};

}  // namespace shoal::tagging

#endif  // WORKER_TASKS_TAGGING_CONLL_LINES_H_
