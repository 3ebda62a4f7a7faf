#include "worker/tasks/pretraining/corpus_dataset.h"

#include <array>
#include <limits>
#include <utility>

#include "common/base/status_macros.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/files/input_error.h"
#include "worker/tasks/pretraining/spec/pretraining_spec.h"

namespace shoal::pretraining {
namespace {

int FrameLength(bool paired) { return paired ? 3 : 2; }

uint32_t Draw(const PhiloxKey& key, int64_t pair, int64_t epoch) {
  return Philox(key, {static_cast<uint32_t>(pair), static_cast<uint32_t>(epoch),
                      static_cast<uint32_t>(epoch >> 32), 0})[0];
}

}  // namespace

absl::Status CorpusDataset::Check(const Config& config, const TokenizerSpec& tokenizer) {
  const std::string place =
      config.Place(config.model.vocab.empty() ? "model.pretrained" : "model.vocab");
  if (tokenizer.AddedId(tokenizer.mask_token) < 0) {
    return InputError(place, "the vocabulary has no ",
                      tokenizer.kind == TokenizerKind::kWordPiece ? "[MASK]" : "<mask>",
                      ", which pre-training needs");
  }
  if (PredictsNextSentence(config) && !tokenizer.has_token_types) {
    return InputError(config.Place("data.next_sentence"),
                      "needs token types, which the model's tokenizer does not give");
  }
  if (OrdinaryIds(tokenizer).empty()) {
    return InputError(place, "the vocabulary has only special tokens");
  }
  const int least = Packing::kMinRoom + FrameLength(PredictsNextSentence(config));
  if (config.data.max_length < least) {
    return InputError(config.Place("data.max_length"), config.data.max_length,
                      " leaves too little room for text to pre-train on; the least is ", least);
  }
  return absl::OkStatus();
}

absl::StatusOr<CorpusDataset> CorpusDataset::Create(const Config& config, std::string_view key,
                                                    const TokenizerSpec& tokenizer,
                                                    std::shared_ptr<const TokenFile> file,
                                                    Part part) {
  RETURN_IF_ERROR(Check(config, tokenizer));
  if (const int64_t ids = file->header().ids;
      PredictsNextSentence(config) && ids < Packing::kMinRoom) {
    return InputError(config.Place(key), "has ", Counted(ids, "token"),
                      "; data.next_sentence needs at least ", Packing::kMinRoom);
  }
  CorpusDataset dataset(config, tokenizer, std::move(file), part);
  if (dataset.size() > INT32_MAX) {
    return InputError(config.Place(key), "makes ", Counted(dataset.size(), "sample"),
                      " at this data.max_length; the limit is ", Counted(INT32_MAX, "sample"));
  }
  if (part != Part::kAll) {
    ASSIGN_OR_RETURN(
        const Holdout holdout,
        Holdout::Create(config, dataset.groups_, dataset.paired() ? "sample pair" : "sample"));
    dataset.holdout_ = holdout;
    dataset.groups_ =
        part == Part::kHeldOut ? holdout.held_out() : dataset.groups_ - holdout.held_out();
  }
  return dataset;
}

CorpusDataset::CorpusDataset(const Config& config, const TokenizerSpec& tokenizer,
                             std::shared_ptr<const TokenFile> file, Part part)
    : file_(std::move(file)),
      packing_(file_->header().ids,
               static_cast<int>(config.data.max_length) - FrameLength(PredictsNextSentence(config)),
               PredictsNextSentence(config)),
      masker_(tokenizer, config.task_settings.Of<Settings>().mask_probability, config.seed),
      part_(part),
      groups_(packing_.groups()),
      cut_key_(KeyFor(config.seed, RandomPurpose::kSentencePairs)),
      swap_key_(KeyFor(config.seed, RandomPurpose::kNextSentence)),
      class_id_(tokenizer.AddedId(tokenizer.cls_token)),
      separator_id_(tokenizer.AddedId(tokenizer.sep_token)),
      continues_word_(tokenizer.size()) {
  for (size_t id = 0; id < tokenizer.vocabulary.size(); ++id) {
    continues_word_[id] = tokenizer.vocabulary[id].starts_with("##");
  }
}

int CorpusDataset::Tokens(int32_t sample, int64_t /*epoch*/) const {
  return packing_.Length(WindowOf(sample)) + FrameLength(paired());
}

int CorpusDataset::Targets(int32_t sample, int64_t /*epoch*/) const {
  return masker_.Count(packing_.Length(WindowOf(sample)));
}

void CorpusDataset::Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const {
  batch.samples.assign(samples.begin(), samples.end());
  for (std::vector<int32_t>* field : {&batch.labels, &batch.target_tokens, &batch.next_sentence,
                                      &batch.token_ids, &batch.token_types}) {
    field->clear();
  }
  batch.values.clear();
  batch.pixels.clear();
  batch.offsets.assign(1, 0);
  for (const int32_t sample : samples) {
    const int32_t window = WindowOf(sample);
    const int64_t pair = window % packing_.groups();
    batch.failure = CheckWindow(window);
    if (batch.failure.ok() && paired()) batch.failure = CheckWindow(packing_.Partner(window));
    if (!batch.failure.ok()) return;
    const int second_length = paired() ? ChooseCut(pair, epoch) : 0;
    batch.token_ids.push_back(class_id_);
    AppendText(packing_.Begin(window), packing_.End(window) - second_length, 0, batch);
    if (paired()) {
      const bool swapped = Draw(swap_key_, pair, epoch) % 2 == 1;
      const int64_t end = packing_.End(swapped ? packing_.Partner(window) : window);
      AppendText(end - second_length, end, 1, batch);
      batch.next_sentence.push_back(swapped ? 1 : 0);
    }
    masker_.Apply(window, epoch, batch.offsets.back(), 1 + packing_.Length(window) - second_length,
                  batch);
    batch.offsets.push_back(static_cast<int32_t>(batch.token_ids.size()));
  }
}

uint64_t CorpusDataset::Fingerprint() const {
  return FingerprintOf(std::array{file_->header().fingerprint},
                       std::array<int64_t, 4>{packing_.windows(), packing_.group_size(), groups_,
                                              static_cast<int>(part_)});
}

int32_t CorpusDataset::WindowOf(int32_t sample) const {
  if (!holdout_) return sample;
  const int64_t index = sample % groups_;
  const int32_t group =
      part_ == Part::kHeldOut ? holdout_->EvalUnit(index) : holdout_->TrainUnit(index);
  return static_cast<int32_t>(group + sample / groups_ * packing_.groups());
}

absl::Status CorpusDataset::CheckWindow(int64_t window) const {
  return file_->Check(packing_.Begin(window), packing_.End(window));
}

// The cut does not depend on whether the pair swaps, so that it does not give the label away.
int CorpusDataset::ChooseCut(int64_t pair, int64_t epoch) const {
  const int64_t partner = packing_.Partner(pair);
  const int choices = std::min(packing_.Length(pair), packing_.Length(partner)) - 1;
  const int first = static_cast<int>(Draw(cut_key_, pair, epoch) % choices);
  int best = 0;
  int best_cost = std::numeric_limits<int>::max();
  for (int i = 0; i < choices && best_cost > 0; ++i) {
    const int length = 1 + (first + i) % choices;
    const int cost = CutCost(packing_.End(pair) - length) + CutCost(packing_.End(partner) - length);
    if (cost < best_cost) {
      best = length;
      best_cost = cost;
    }
  }
  return best;
}

int CorpusDataset::CutCost(int64_t index) const {
  const int32_t id = file_->At(index);
  // One cut between documents is worse than two inside words.
  if (id == separator_id_ || file_->At(index - 1) == separator_id_) return 3;
  return continues_word_[id] ? 1 : 0;
}

void CorpusDataset::AppendText(int64_t begin, int64_t end, int32_t type, Batch& batch) const {
  for (int64_t index = begin; index < end; ++index) batch.token_ids.push_back(file_->At(index));
  batch.token_ids.push_back(separator_id_);
  batch.token_types.resize(batch.token_ids.size(), type);
}

}  // namespace shoal::pretraining
