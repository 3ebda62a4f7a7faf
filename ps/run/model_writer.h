#ifndef PS_RUN_MODEL_WRITER_H_
#define PS_RUN_MODEL_WRITER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/files.h"
#include "common/protocol/messages.h"
#include "common/tensors/parameters.h"
#include "ps/checkpoint/bucket_file.h"
#include "ps/checkpoint/bulk_file.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/checksums.h"
#include "ps/run/model_layout.h"
#include "ps/run/model_reader.h"

namespace shoal::ps {

// Writes a Hugging Face model folder piece by piece, so that the weights need not fit in memory.
// No file appears before all have been written. The weights come in one of three ways, and Publish
// follows. The methods that take `stop` may take minutes, and are Cancelled once it is requested.
class ModelWriter {
 public:
  // `seed` is the job's, from which the tables' initial rows follow. Fails at once if they could
  // never fit: see CheckExportCanFit.
  static absl::StatusOr<ModelWriter> Create(const std::string& folder, const Manifest& manifest,
                                            int64_t seed);

  // From servers: every range of the flat space and every bucket in WeightsForm, in any order, and
  // then Finish. The file's header depends on how many rows there are, so a model with tables waits
  // in spools until then.
  absl::Status Write(int64_t offset, absl::Span<const float> values);
  absl::Status WriteBucket(int bucket, const Payload& rows);
  absl::Status Finish(const std::stop_token& stop = {});

  // From a checkpoint or an export of the same model.
  absl::Status CopyFrom(const Checkpoint& source, const std::stop_token& stop = {});
  absl::Status CopyFrom(const ModelReader& source, const std::stop_token& stop = {});

  // These two need the weights to have come. The line is their file's in a kChecksumFile.
  const std::vector<int64_t>& exported_rows() const { return layout_->exported_rows(); }
  absl::StatusOr<std::string> WeightsChecksumLine(const std::stop_token& stop = {});

  const std::string& weights_file() const { return weights_file_; }

  absl::Status Publish();

 private:
  // Fills `values` with the range of the flat space that starts at `offset`.
  using FlatReader = std::function<absl::Status(int64_t offset, absl::Span<float> values)>;

  ModelWriter(std::string folder, const Manifest& manifest, int64_t seed, BulkFile weights);

  absl::StatusOr<BulkFile> CreateSpool() const;
  // Writes the weights file from its first byte to its last. `buckets` is null without tables.
  absl::Status WriteInOrder(const FlatReader& read_flat, const BucketFile* buckets,
                            const std::stop_token& stop);
  absl::Status AppendTensor(const Parameter& tensor, const FlatReader& read_flat,
                            const std::stop_token& stop);
  absl::Status Append(std::string_view bytes, const std::stop_token& stop);

  std::string folder_;
  std::string weights_file_;
  ParameterList parameters_;
  int64_t seed_;
  std::vector<AtomicFile> other_files_;
  BulkFile weights_;
  std::optional<ModelLayout> layout_;  // With tables it is known only once their rows have come.
  std::optional<BulkFile> flat_spool_;
  std::optional<BucketFile> bucket_spool_;
  int64_t appended_bytes_ = 0;  // The count stays 0 if Write fills the file out of order.
  Checksum appended_checksum_;
};

}  // namespace shoal::ps

#endif  // PS_RUN_MODEL_WRITER_H_
