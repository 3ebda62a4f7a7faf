#include "tests/simulator/prediction/miniature.h"

#include <algorithm>
#include <cmath>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/packing.h"

namespace shoal::simulator {

Miniature::Miniature(const PlannedJob& job) : wire_(job.wire), layers_(job.layers) {
  ParameterList planned;
  planned.Add("all", {job.parameters}, /*decays=*/true);
  const ChunkLayout layout(planned);
  const int64_t size = layout.trained().chunk_size;
  scale_ = static_cast<double>(size) / kChunkFloats;
  bytes_per_value_ = static_cast<double>(PackedBytes({job.wire}, size)) / static_cast<double>(size);
  for (int chunk = 0; chunk < layout.chunks(); ++chunk) {
    parameters_.Add(absl::StrCat(chunk), {(layout.Size(chunk) * kChunkFloats + size - 1) / size},
                    /*decays=*/true);
    // Statistics share no chunk with weights, so each tensor gets a chunk of its own.
    if (chunk % 2 == 1) parameters_.SetUpdateRule(chunk, UpdateRule::kAdd);
  }
  CHECK_EQ(ChunkLayout(parameters_).chunks(), layout.chunks());

  embedding_floats_ = job.embedding_parameters * kChunkFloats / size;
  // The rows in use are spread evenly over the embeddings.
  auto used_before = [&](int64_t offset) {
    return std::llround(job.embedding_share * static_cast<double>(offset));
  };
  for (int64_t begin = 0; begin < embedding_floats_; begin += kChunkFloats) {
    const int64_t end = std::min(begin + kChunkFloats, embedding_floats_);
    const int64_t used_end = begin + used_before(end) - used_before(begin);
    if (used_end < end) unused_.push_back({used_end, end});
  }
}

int64_t Miniature::LayerBegin(int64_t layer) const {
  return embedding_floats_ + (parameters_.total_size() - embedding_floats_) * layer / layers_;
}

double Miniature::ValuesOf(const Payload& payload) const {
  return scale_ * static_cast<double>(payload.As<float>().size());
}

int64_t Miniature::BytesOf(const Body& body) const {
  const double values = ValuesOf(*PayloadOf(body));
  const auto* weights = std::get_if<Weights>(&body);
  if (wire_ != WireFormat::kInt8 || weights == nullptr || !weights->packing.parts) {
    return std::llround(values * bytes_per_value_);
  }
  // In int8, a worker pulls parts of a chunk as floats, or else the change of the whole chunk.
  return std::llround(std::min(values * sizeof(float), chunk_size() * bytes_per_value_));
}

int64_t Miniature::Credit(int64_t planned_bytes) const {
  return std::llround(static_cast<double>(planned_bytes) * sizeof(float) /
                      (scale_ * bytes_per_value_));
}

}  // namespace shoal::simulator
