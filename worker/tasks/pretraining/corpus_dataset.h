#ifndef WORKER_TASKS_PRETRAINING_CORPUS_DATASET_H_
#define WORKER_TASKS_PRETRAINING_CORPUS_DATASET_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/philox.h"
#include "common/config/config.h"
#include "worker/engine/dataset.h"
#include "worker/io/tokenizer/spec.h"
#include "worker/tasks/base/holdout.h"
#include "worker/tasks/pretraining/masker.h"
#include "worker/tasks/pretraining/token_file.h"

namespace shoal::pretraining {

// Cuts a corpus's ids into the fewest WINDOWS of at most `room` ids each, as evenly as can be. If
// they are `paired` their number is even, and each has a partner half of the corpus away.
class Packing {
 public:
  // With this much room, and as many ids, each window has at least two ids.
  static constexpr int kMinRoom = 4;

  Packing(int64_t ids, int room, bool paired)
      : group_size_(paired ? 2 : 1),
        groups_((ids + room * group_size_ - 1) / (room * group_size_)),
        shortest_(ids / windows()),
        longer_(ids % windows()) {}

  // A GROUP is a pair, or else a window. Group g has the windows g and, if paired, g + groups().
  int group_size() const { return group_size_; }
  int64_t groups() const { return groups_; }
  int64_t windows() const { return groups_ * group_size_; }

  int64_t Partner(int64_t window) const { return (window + groups_) % windows(); }

  int64_t Begin(int64_t window) const { return window * shortest_ + std::min(window, longer_); }
  int64_t End(int64_t window) const { return Begin(window + 1); }
  int Length(int64_t window) const { return static_cast<int>(End(window) - Begin(window)); }

 private:
  int group_size_;
  int64_t groups_;
  int64_t shortest_;
  int64_t longer_;  // Windows [0, longer_) have one id more than the rest.
};

// The samples of pre-training: "[CLS] window [SEP]", masked. With `data.next_sentence` they are
// "[CLS] A [SEP] B [SEP]": both windows of a pair are cut at the same distance from their end, and
// half of the time they swap their Bs. So every id is in one sample of each epoch, and a sample's
// length and number of targets are known without reading it.
class CorpusDataset : public Dataset {
 public:
  // kKept and kHeldOut are the sides of `data.eval_fraction`, which keeps pairs together.
  enum class Part { kAll, kKept, kHeldOut };

  // Refuses settings and tokenizers from which no corpus could make samples.
  static absl::Status Check(const Config& config, const TokenizerSpec& tokenizer);

  // `key` is the one that names the corpus, for messages.
  static absl::StatusOr<CorpusDataset> Create(const Config& config, std::string_view key,
                                              const TokenizerSpec& tokenizer,
                                              std::shared_ptr<const TokenFile> file, Part part);

  int64_t size() const override { return groups_ * packing_.group_size(); }
  int Tokens(int32_t sample, int64_t epoch) const override;
  int Targets(int32_t sample, int64_t epoch) const override;
  void Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const override;
  uint64_t Fingerprint() const override;

 private:
  CorpusDataset(const Config& config, const TokenizerSpec& tokenizer,
                std::shared_ptr<const TokenFile> file, Part part);

  bool paired() const { return packing_.group_size() == 2; }
  int32_t WindowOf(int32_t sample) const;
  absl::Status CheckWindow(int64_t window) const;
  // The length of both Bs of `pair`.
  int ChooseCut(int64_t pair, int64_t epoch) const;
  // How unfit the id at `index` is to begin a B.
  int CutCost(int64_t index) const;
  // Appends the corpus's ids from `begin` up to `end`, and a [SEP].
  void AppendText(int64_t begin, int64_t end, int32_t type, Batch& batch) const;

  std::shared_ptr<const TokenFile> file_;
  Packing packing_;
  Masker masker_;
  Part part_;
  std::optional<Holdout> holdout_;  // Splits the packing's groups, unless the part is kAll.
  int64_t groups_;                  // How many groups this part has.
  PhiloxKey cut_key_;
  PhiloxKey swap_key_;
  int32_t class_id_;
  int32_t separator_id_;
  std::vector<bool> continues_word_;  // Whether each id is a later piece of a word.
};

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_CORPUS_DATASET_H_
