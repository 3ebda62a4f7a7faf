#ifndef WORKER_TASKS_TEXT_TEXT_DATASET_H_
#define WORKER_TASKS_TEXT_TEXT_DATASET_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/config/config.h"
#include "worker/engine/dataset.h"
#include "worker/io/labels/row_labels.h"
#include "worker/io/table/labeled_table.h"
#include "worker/io/tokenizer/tokenizer.h"

namespace shoal::text {

// Tokenises the texts or pairs of `samples`, which rise and count across `files`, on several
// threads. `labels` has a row for each of them. The tokens of a large data set lie on disk. Adds a
// line to `notes` that begins with `title`.
absl::StatusOr<std::unique_ptr<Dataset>> EncodeTexts(const Config& config,
                                                     const Tokenizer& tokenizer,
                                                     const std::vector<LabeledTable>& files,
                                                     absl::Span<const int32_t> samples,
                                                     RowLabels labels, std::string_view title,
                                                     std::vector<std::string>& notes);

}  // namespace shoal::text

#endif  // WORKER_TASKS_TEXT_TEXT_DATASET_H_
