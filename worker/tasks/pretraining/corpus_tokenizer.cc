#include "worker/tasks/pretraining/corpus_tokenizer.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>

#include "common/base/status_macros.h"

namespace shoal::pretraining {

CorpusTokenizer::CorpusTokenizer(const TokenizerSpec& spec, int threads, size_t chunk_bytes,
                                 Sink sink)
    : tokenizer_(spec),
      separator_id_(spec.AddedId(spec.sep_token)),
      unknown_id_(spec.AddedId(spec.unk_token)),
      // Two chunks a thread, so that no core idles while the oldest chunk is awaited.
      max_running_(2 * threads),
      chunk_bytes_(chunk_bytes),
      sink_(std::move(sink)) {}

absl::Status CorpusTokenizer::Add(std::string_view text) {
  if (tokenizer_.kind() == TokenizerKind::kByteLevelBpe) {
    line_joiner_.Append(text, text_);
  } else {
    text_.append(text);
  }
  if (text_.size() < chunk_bytes_) return absl::OkStatus();
  while (!running_.empty() &&
         (running_.size() == max_running_ ||
          running_.front().wait_for(std::chrono::seconds(0)) != std::future_status::timeout)) {
    RETURN_IF_ERROR(EmitOldestChunk());
  }
  StartChunk();
  return absl::OkStatus();
}

absl::Status CorpusTokenizer::Finish() {
  StartChunk();
  while (!running_.empty()) RETURN_IF_ERROR(EmitOldestChunk());
  return absl::OkStatus();
}

CorpusTokenizer::Chunk CorpusTokenizer::Tokenize(std::string_view text) const {
  Chunk chunk;
  chunk.ids.reserve(text.size() / 3);
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    tokenizer_.AppendIds(text.substr(0, end), chunk.ids);
    chunk.line_ends.push_back(chunk.ids.size());
    text.remove_prefix(end + 1);
  }
  tokenizer_.AppendIds(text, chunk.ids);
  chunk.unknown = std::ranges::count(chunk.ids, unknown_id_);
  return chunk;
}

void CorpusTokenizer::StartChunk() {
  // A thread costs far less than a chunk. If the system has none left, this one does the work.
  const auto text = std::make_shared<const std::string>(std::exchange(text_, {}));
  running_.push_back(std::async(std::launch::async | std::launch::deferred,
                                [this, text] { return Tokenize(*text); }));
}

absl::Status CorpusTokenizer::EmitOldestChunk() {
  const Chunk chunk = running_.front().get();
  running_.pop_front();
  unknown_ += chunk.unknown;
  const absl::Span<const int32_t> ids = chunk.ids;
  size_t begin = 0;
  for (const size_t end : chunk.line_ends) {
    RETURN_IF_ERROR(EmitText(ids.subspan(begin, end - begin)));
    if (!std::exchange(line_has_tokens_, false)) in_document_ = false;
    begin = end;
  }
  return EmitText(ids.subspan(begin));
}

absl::Status CorpusTokenizer::EmitText(absl::Span<const int32_t> ids) {
  if (ids.empty()) return absl::OkStatus();
  line_has_tokens_ = true;
  if (!std::exchange(in_document_, true) && documents_++ > 0) {
    RETURN_IF_ERROR(sink_({separator_id_}));
  }
  return sink_(ids);
}

}  // namespace shoal::pretraining
