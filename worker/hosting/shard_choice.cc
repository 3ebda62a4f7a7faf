#include "worker/hosting/shard_choice.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/status_macros.h"
#include "common/config/shard_policy.h"

namespace shoal::worker {
namespace {

std::string Mebibytes(size_t bytes) {
  return absl::StrFormat("%.1f MiB", static_cast<double>(bytes) / (1 << 20));
}

absl::Status CheckRoom(const GpuRoom& room, bool demanded) {
  if (room.stores > room.free) {
    return absl::ResourceExhaustedError(absl::StrCat("the state needs ", Mebibytes(room.stores),
                                                     " of a GPU that has ", Mebibytes(room.free),
                                                     " free"));
  }
  // The margin is wide because libraries take memory later, and no job that fits with its shard on
  // the host may run out of memory for a choice that nobody asked for.
  if (demanded || room.stores + room.workspace <= room.free / 2) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the state (", Mebibytes(room.stores), ") and a micro-batch (", Mebibytes(room.workspace),
      ") would take more than half of the ", Mebibytes(room.free), " that a GPU has free"));
}

absl::Status Explained(std::string_view what, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(what, ": ", status.message())};
}

// Starts the shard and returns the room for it, or says why the worker holds none.
absl::StatusOr<GpuRoom> TryToHost(const ShardCandidate& worker, bool demanded) {
  if (!worker.why_no_gpu.empty()) {
    return absl::FailedPreconditionError("this worker has no GPU, since " + worker.why_no_gpu);
  }
  if (!demanded && !worker.on_coordinators_machine) {
    return absl::FailedPreconditionError("the worker is not on the first server's machine");
  }
  // Only `shoal train` goes by cluster.workers.
  if (!demanded && !worker.supervised) {
    return absl::FailedPreconditionError(
        "this worker was started by hand, and so may not be the only one (see cluster.shards_on)");
  }
  ASSIGN_OR_RETURN(const GpuRoom room, worker.measure_room());
  RETURN_IF_ERROR(CheckRoom(room, demanded));
  RETURN_IF_ERROR(Explained("the GPU's updates fail their check", worker.compare_stores()));
  RETURN_IF_ERROR(Explained("the GPU's shard could not join", worker.join()));
  return room;
}

// The first worker's offer settles the two keys. Any of the supervisor's workers may be the first.
bool MayBeFirst(const Config& config, const ShardCandidate& worker) {
  return worker.supervised || config.cluster.device == DeviceKind::kAuto || !config.train.precision;
}

}  // namespace

std::string ShardChoice::Note() const {
  return absl::StrCat("Shards: ", on_gpu ? "gpu" : "cpu", ", because ", reason);
}

absl::StatusOr<ShardChoice> ChooseShards(const Config& config, const ShardCandidate& worker) {
  Config settled = config;
  settled.train.precision = worker.precision;
  if (const auto reason = WhyShardsStayOnHost(settled)) {
    return ShardChoice{.reason = std::string(*reason)};
  }
  const bool demanded = config.cluster.shards_on == ShardsOn::kGpu;
  const absl::StatusOr<GpuRoom> hosted = TryToHost(worker, demanded);
  if (hosted.ok()) {
    return ShardChoice{.on_gpu = true,
                       .reason = demanded ? "cluster.shards_on is gpu"
                                          : "the job has one worker, whose GPU has room",
                       .store_bytes = hosted->stores};
  }
  if (demanded && MayBeFirst(config, worker)) {
    return absl::InvalidArgumentError(absl::StrCat(config.Place("cluster.shards_on"),
                                                   " is gpu, but ", hosted.status().message(),
                                                   "; set it to auto or cpu"));
  }
  return ShardChoice{.reason = std::string(hosted.status().message())};
}

}  // namespace shoal::worker
