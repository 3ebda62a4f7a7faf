#ifndef PS_RUN_MODEL_EXPORT_H_
#define PS_RUN_MODEL_EXPORT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/protocol/messages.h"
#include "ps/checkpoint/background.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/run/best_folder.h"
#include "ps/run/model_writer.h"

namespace shoal::ps {

// A model that is on its way into a run's folder. Destruction stops any work in the background, and
// removes whatever has not been published.
class ModelExport {
 public:
  enum class Destination { kModelFolder, kStagedBest };

  static absl::StatusOr<std::unique_ptr<ModelExport>> Begin(Destination destination,
                                                            FolderLocator locate,
                                                            const Manifest& manifest, int64_t seed);
  ~ModelExport();

  const std::string& folder() const { return folder_; }
  // Nothing may use the writer while Complete is under way.
  ModelWriter& writer() { return *writer_; }

  // Completes the model's folder, with the weights that the writer has been given, or with a copy
  // of `best`, which must outlive this. DataLoss says that `best` is damaged. A large model is
  // completed in the background, so call again for as long as the result is InProgress().
  absl::Status Complete(const BestFolder* best = nullptr);

  // What PublishBest needs of a completed kStagedBest.
  const StagedModel& staged() const { return staged_; }

 private:
  ModelExport() = default;

  absl::Status CompleteNow(const BestFolder* best, const std::stop_token& stop);

  FolderLocator locate_;
  std::string folder_;
  bool is_large_ = false;
  StagedModel staged_;  // The staged folder is empty unless the destination is kStagedBest.
  std::optional<ModelWriter> writer_;
  Background<absl::Status> completing_;
};

}  // namespace shoal::ps

#endif  // PS_RUN_MODEL_EXPORT_H_
