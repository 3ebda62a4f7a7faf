#ifndef PS_SHARD_PART_SAVING_H_
#define PS_SHARD_PART_SAVING_H_

#include <memory>
#include <optional>
#include <string>

#include "common/config/config.h"
#include "ps/shard/part_archive.h"
#include "ps/shard/shard.h"

namespace shoal::ps {

// Writes a server's own part of each checkpoint for which the coordinator's orders ask.
class PartSaving {
 public:
  // Without an archive, the server is one that does not see output_dir.
  explicit PartSaving(PartArchive* archive) : archive_(archive) {}

  void OnSetup(const Config& job, const ShardSetup& setup);
  // Begins the part that `order` asks for, and gives up any other.
  void OnOrder(const ShardOrder& order);
  void GiveUp();

  // Hands the writer what it wants of `primary`. Returns whether the report has changed.
  bool Continue(const Shard& primary);

  const std::optional<PartReport>& report() const { return report_; }

 private:
  void End(absl::StatusOr<PartReceipt> outcome);

  PartArchive* archive_;
  std::string output_dir_;
  PartSpec part_;
  Hold hold_;
  std::optional<PartReport> report_;
  std::unique_ptr<PartWriter> writer_;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_PART_SAVING_H_
