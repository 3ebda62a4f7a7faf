#include "ps/checkpoint/disk_parts.h"

#include <atomic>
#include <chrono>
#include <new>
#include <optional>
#include <system_error>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/mutex.h"
#include "common/base/status_macros.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/chunk_queue.h"
#include "ps/checkpoint/part_files.h"

namespace shoal::ps {
namespace {

// What a node shares with a thread that may outlive its interest.
class FileWork {
 public:
  using Outcome = absl::StatusOr<PartReceipt>;

  explicit FileWork(std::function<void()> wake) : wake_(std::move(wake)) {}

  static std::shared_ptr<FileWork> Start(std::function<void()> wake,
                                         std::function<Outcome(FileWork&)> run) {
    auto work = std::make_shared<FileWork>(std::move(wake));
    try {
      std::thread([work, run = std::move(run)] {
        try {
          work->End(run(*work));
        } catch (const std::bad_alloc&) {
          work->End(absl::ResourceExhaustedError("out of memory"));
        }
      }).detach();
    } catch (const std::system_error& error) {
      work->End(absl::ResourceExhaustedError(absl::StrCat("no thread: ", error.what())));
    }
    return work;
  }

  // Asks the thread to end, and gives it a moment to do so.
  void Abandon() {
    constexpr std::chrono::milliseconds kLongestWait(200);
    queue.Close();
    queue.Take();
    const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
    const MutexLock lock(mutex_);
    wake_ = nullptr;
    while (!outcome_ && ended_.wait_until(mutex_, deadline) != std::cv_status::timeout) {
    }
  }

  void Wake() {
    const MutexLock lock(mutex_);
    if (wake_) wake_();
  }

  std::optional<Outcome> outcome() {
    const MutexLock lock(mutex_);
    return outcome_;
  }

  ChunkQueue queue;
  std::atomic<bool> has_files = false;

 private:
  void End(Outcome outcome) {
    const MutexLock lock(mutex_);
    outcome_ = std::move(outcome);
    ended_.notify_all();
    if (wake_) wake_();
  }

  Mutex mutex_;
  CondVar ended_;
  std::function<void()> wake_ ABSL_GUARDED_BY(mutex_);
  std::optional<Outcome> outcome_ ABSL_GUARDED_BY(mutex_);
};

class DiskPartWriter : public PartWriter {
 public:
  explicit DiskPartWriter(std::shared_ptr<FileWork> work) : work_(std::move(work)) {}
  ~DiskPartWriter() override { work_->Abandon(); }

  bool WantsMore() override { return work_->has_files && !work_->queue.Full(); }
  void Add(int chunk, Payload state) override { work_->queue.Add({chunk, 0, std::move(state)}); }
  std::optional<absl::StatusOr<PartReceipt>> Outcome() override { return work_->outcome(); }

 private:
  std::shared_ptr<FileWork> work_;
};

class DiskPartReader : public PartReader {
 public:
  explicit DiskPartReader(std::shared_ptr<FileWork> work) : work_(std::move(work)) {}
  ~DiskPartReader() override { work_->Abandon(); }

  absl::StatusOr<std::vector<ChunkState>> Take() override {
    if (const auto outcome = work_->outcome()) RETURN_IF_ERROR(outcome->status());
    return work_->queue.Take();
  }

 private:
  std::shared_ptr<FileWork> work_;
};

FileWork::Outcome WritePart(const std::string& folder, const PartSpec& part, FileWork& work) {
  // The folder is never made here: only the coordinator's own proves that output_dir is shared.
  if (!IsDirectory(folder)) return absl::NotFoundError(folder + " is not there");
  ASSIGN_OR_RETURN(PartFiles files, PartFiles::Create(folder, part));
  work.has_files = true;
  work.Wake();
  while (!files.whole()) {
    if (!work.queue.AwaitChunks()) return absl::CancelledError("abandoned");
    const std::vector<ChunkState> states = work.queue.Take();
    work.Wake();
    RETURN_IF_ERROR(files.Write(states));
  }
  return files.Finish();
}

FileWork::Outcome ReadChunks(const std::string& folder, uint64_t fingerprint,
                             const std::vector<int>& chunks, FileWork& work) {
  ASSIGN_OR_RETURN(const Checkpoint checkpoint, Checkpoint::OpenIndex(folder));
  if (checkpoint.fingerprint() != fingerprint) {
    return absl::NotFoundError(folder + " is another checkpoint than the coordinator's");
  }
  for (const int chunk : chunks) {
    if (!work.queue.AwaitRoom()) return absl::CancelledError("abandoned");
    ASSIGN_OR_RETURN(Payload state, checkpoint.ReadState(chunk));
    work.queue.Add({chunk, checkpoint.index().commit.position.step, std::move(state)});
    work.Wake();
  }
  return PartReceipt();
}

}  // namespace

std::unique_ptr<PartWriter> DiskParts::Write(const std::string& output_dir, uint64_t token,
                                             PartSpec part) {
  return std::make_unique<DiskPartWriter>(FileWork::Start(
      wake_, std::bind_front(WritePart, PartsFolder(output_dir, token), std::move(part))));
}

std::unique_ptr<PartReader> DiskParts::Read(const std::string& output_dir, int64_t step,
                                            uint64_t fingerprint, std::vector<int> chunks) {
  return std::make_unique<DiskPartReader>(
      FileWork::Start(wake_, std::bind_front(ReadChunks, CheckpointPath(output_dir, step),
                                             fingerprint, std::move(chunks))));
}

}  // namespace shoal::ps
