#ifndef PS_CHECKPOINT_DISK_PARTS_H_
#define PS_CHECKPOINT_DISK_PARTS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ps/shard/part_archive.h"

namespace shoal::ps {

// A server's access to the checkpoints in output_dir. Each reader and writer has a thread, which is
// left behind if it hangs on a file system, so that the server goes on.
class DiskParts : public PartArchive {
 public:
  // The threads call `wake` when they have news, but never once their reader or writer is gone.
  explicit DiskParts(std::function<void()> wake) : wake_(std::move(wake)) {}

  std::unique_ptr<PartWriter> Write(const std::string& output_dir, uint64_t token,
                                    PartSpec part) override;
  std::unique_ptr<PartReader> Read(const std::string& output_dir, int64_t step,
                                   uint64_t fingerprint, std::vector<int> chunks) override;

 private:
  std::function<void()> wake_;
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_DISK_PARTS_H_
