#ifndef TESTS_SIMULATOR_MEMORY_PARTS_H_
#define TESTS_SIMULATOR_MEMORY_PARTS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ps/shard/part_archive.h"
#include "tests/simulator/memory_archive.h"

namespace shoal::simulator {

// The servers' own way to the disk. All, some or none of a run's servers see it. Their reading and
// writing takes time, and in a run with faults it may fail or hang at any chunk.
class MemoryParts : public ps::PartArchive {
 public:
  // The references must outlive the object.
  MemoryParts(World& world, const Scenario& scenario, MemoryArchive& archive);

  // Returns null for a server that is to be blind.
  ps::PartArchive* ForNewServer() { return world_.random().Chance(blind_share_) ? nullptr : this; }

  std::unique_ptr<ps::PartWriter> Write(const std::string& output_dir, uint64_t token,
                                        ps::PartSpec part) override;
  std::unique_ptr<ps::PartReader> Read(const std::string& output_dir, int64_t step,
                                       uint64_t fingerprint, std::vector<int> chunks) override;

 private:
  // Returns after how many of `chunks` an access is to fail, or -1.
  int64_t DrawFailure(int64_t chunks);
  // Returns whether such a failure is to be a hang rather than an error.
  bool DrawHang(int64_t fails_after);

  World& world_;
  MemoryArchive& archive_;
  double blind_share_;
  bool has_faults_;
  bool has_hung_ = false;  // A hang takes long to be noticed, so a run has one at most.
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_MEMORY_PARTS_H_
