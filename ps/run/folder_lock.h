#ifndef PS_RUN_FOLDER_LOCK_H_
#define PS_RUN_FOLDER_LOCK_H_

#include <atomic>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "common/base/file_descriptor.h"

namespace shoal::ps {

// One process's sole right to write into a folder. It holds where flock fails or is local to a
// machine: the holder has an empty file `.holder-*` in the folder, whose name identifies its
// process and whose time it renews four times a second. Whoever takes the folder over removes that
// file, from which the former holder learns that it must not write any more. Thread-safe.
class FolderLock {
 public:
  // Takes the folder at once from a process of this machine that has died, and from any other after
  // it has been silent for `silence`. AlreadyExists says that the holder is alive.
  static absl::StatusOr<std::unique_ptr<FolderLock>> Take(const std::string& path,
                                                          absl::Duration silence);
  ~FolderLock();

  // Where the folder is now, which differs from the given path if it has been moved. Aborted says
  // that it has been deleted or taken over. It needs neither disk space nor a descriptor.
  absl::StatusOr<std::string> Locate() const;

  // Whether Locate would succeed. It is cheaper on a network file system, and may lag there.
  bool IsHeld() const;
  // Whether the given path still leads to the folder.
  bool IsInPlace() const;

 private:
  FolderLock(std::string path, FileDescriptor folder, FileDescriptor kernel_lock, std::string name);

  void Renew() const;

  const std::string path_;
  const FileDescriptor folder_;
  const FileDescriptor kernel_lock_;
  const std::string name_;  // The name of the holder's file.
  mutable std::atomic<bool> lost_ = false;
  absl::Notification released_;
  std::thread renewer_;
};

}  // namespace shoal::ps

#endif  // PS_RUN_FOLDER_LOCK_H_
