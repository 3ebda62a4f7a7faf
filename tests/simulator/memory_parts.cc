#include "tests/simulator/memory_parts.h"

#include <array>
#include <map>
#include <optional>
#include <utility>

#include "common/base/status_macros.h"

namespace shoal::simulator {
namespace {

constexpr std::array kBlindShares = {0.0, 0.0, 0.4, 1.0};

class Writer : public ps::PartWriter {
 public:
  Writer(World& world, MemoryArchive& archive, uint64_t token, int shard, int chunks,
         int64_t fails_after, bool hangs)
      : world_(world),
        archive_(archive),
        token_(token),
        shard_(shard),
        chunks_(chunks),
        fails_after_(fails_after),
        hangs_(hangs),
        found_folder_(archive.HasFolder(token)),
        busy_until_(world.now() + world.random().Seconds(0, 0.02)) {}

  ~Writer() override {
    if (!ended_) world_.Count("part: is given up half written");
  }

  bool WantsMore() override { return found_folder_ && !failed() && world_.now() >= busy_until_; }

  void Add(int chunk, Payload state) override {
    if (!states_.emplace(chunk, std::move(state)).second) world_.Fail("a chunk is written twice");
    if (world_.random().Chance(0.1)) {
      busy_until_ = world_.now() + world_.random().Seconds(0.001, 0.3);
    }
  }

  std::optional<absl::StatusOr<PartReceipt>> Outcome() override {
    const bool waits = found_folder_ && (failed() ? hangs_ : std::ssize(states_) < chunks_);
    if (waits || world_.now() < busy_until_) return std::nullopt;
    ended_ = true;
    if (!found_folder_) return absl::NotFoundError("no such folder");
    if (failed()) {
      world_.Count("part: fails on its server");
      return absl::UnavailableError("input/output error");
    }
    archive_.PutPart(token_, shard_, std::move(states_));
    return PartReceipt();
  }

 private:
  bool failed() const { return std::ssize(states_) == fails_after_; }

  World& world_;
  MemoryArchive& archive_;
  uint64_t token_;
  int shard_;
  int chunks_;
  int64_t fails_after_;
  bool hangs_;
  bool found_folder_;
  absl::Duration busy_until_;
  bool ended_ = false;
  std::map<int, Payload> states_;
};

class Reader : public ps::PartReader {
 public:
  Reader(World& world, MemoryArchive& archive, int64_t step, uint64_t fingerprint,
         std::vector<int> chunks, int64_t fails_after, bool hangs)
      : world_(world),
        archive_(archive),
        step_(step),
        fingerprint_(fingerprint),
        chunks_(std::move(chunks)),
        fails_after_(fails_after),
        hangs_(hangs) {}

  absl::StatusOr<std::vector<ChunkState>> Take() override {
    std::vector<ChunkState> states;
    for (; next_ < std::ssize(chunks_) && world_.now() >= busy_until_; ++next_) {
      if (next_ == fails_after_) {
        if (hangs_) break;
        world_.Count("part: cannot be read by its server");
        return absl::UnavailableError("input/output error");
      }
      ASSIGN_OR_RETURN(Payload state, archive_.ReadPiece(step_, fingerprint_, chunks_[next_]));
      states.push_back({chunks_[next_], step_, std::move(state)});
      if (world_.random().Chance(0.1)) {
        busy_until_ = world_.now() + world_.random().Seconds(0.001, 0.1);
      }
    }
    return states;
  }

 private:
  World& world_;
  MemoryArchive& archive_;
  int64_t step_;
  uint64_t fingerprint_;
  std::vector<int> chunks_;
  int64_t fails_after_;
  bool hangs_;
  int64_t next_ = 0;
  absl::Duration busy_until_;
};

}  // namespace

MemoryParts::MemoryParts(World& world, const Scenario& scenario, MemoryArchive& archive)
    : world_(world),
      archive_(archive),
      blind_share_(kBlindShares[world.random().Between(0, std::ssize(kBlindShares) - 1)]),
      has_faults_(scenario.faults > 0) {
  if (blind_share_ == 0 && scenario.lossless()) archive.ForbidChunks();
}

int64_t MemoryParts::DrawFailure(int64_t chunks) {
  return has_faults_ && world_.random().Chance(0.05) ? world_.random().Between(0, chunks) : -1;
}

bool MemoryParts::DrawHang(int64_t fails_after) {
  if (fails_after < 0 || !world_.random().Chance(0.1) || std::exchange(has_hung_, true)) {
    return false;
  }
  world_.Count("part: hangs on its server");
  return true;
}

std::unique_ptr<ps::PartWriter> MemoryParts::Write(const std::string& /*output_dir*/,
                                                   uint64_t token, ps::PartSpec part) {
  const int chunks =
      ChunkRange{0, ChunkLayout(part.parameters).buckets().end}.CountOf(part.shard, part.shards);
  const int64_t fails_after = DrawFailure(chunks);
  return std::make_unique<Writer>(world_, archive_, token, part.shard, chunks, fails_after,
                                  DrawHang(fails_after));
}

std::unique_ptr<ps::PartReader> MemoryParts::Read(const std::string& /*output_dir*/, int64_t step,
                                                  uint64_t fingerprint, std::vector<int> chunks) {
  const int64_t fails_after = DrawFailure(std::ssize(chunks));
  return std::make_unique<Reader>(world_, archive_, step, fingerprint, std::move(chunks),
                                  fails_after, DrawHang(fails_after));
}

}  // namespace shoal::simulator
