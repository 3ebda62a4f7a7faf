#include "common/protocol/transport/cluster_file.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/file_descriptor.h"
#include "common/base/files.h"
#include "common/base/json_depth.h"

namespace shoal {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array<std::string_view, 4> kStateNames = {"running", "finished", "stopped",
                                                         "failed"};
constexpr int64_t kMaxBytes = 16 << 20;

std::string PathIn(const std::string& run_dir) { return run_dir + "/cluster.json"; }

Json ToJson(const std::vector<ProcessEntry>& processes) {
  Json list = Json::array();
  for (const ProcessEntry& process : processes) {
    Json& entry = list.emplace_back(Json{{"pid", process.pid}, {"host", process.host}});
    if (!process.address.empty()) entry["address"] = process.address;
    if (!process.hardware.empty()) entry["hardware"] = process.hardware;
    if (!process.metrics.empty()) entry["metrics"] = process.metrics;
    if (!process.name.empty()) entry["name"] = process.name;
  }
  return list;
}

std::vector<ProcessEntry> FromJson(const Json& list) {
  std::vector<ProcessEntry> processes;
  for (const Json& entry : list) {
    processes.push_back({entry.at("pid"), entry.at("host"), entry.value("address", ""),
                         entry.value("hardware", ""), entry.value("metrics", ""),
                         entry.value("name", "")});
  }
  return processes;
}

}  // namespace

std::string_view JobStateName(JobState state) { return kStateNames[static_cast<int>(state)]; }

absl::Status WriteClusterFile(const std::string& run_dir, const ClusterFile& cluster) {
  Json json = {{"address", cluster.address},
               {"other_addresses", cluster.other_addresses},
               {"key_file", cluster.key_file.empty() ? Json() : Json(cluster.key_file)},
               {"job", absl::StrCat(absl::Hex(cluster.job))},
               {"state", JobStateName(cluster.state)},
               {"servers", ToJson(cluster.servers)},
               {"workers", ToJson(cluster.workers)}};
  if (!cluster.worker_failure.empty()) json["worker_failure"] = cluster.worker_failure;
  const std::string text = json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  // A sync would hold up the coordinator, and the file is of no use after a power cut.
  absl::Status replaced = WriteFileAtomically(PathIn(run_dir), text, /*sync=*/false);
  if (replaced.ok()) return replaced;
  // On a full disk the old file's blocks can still be written, and recovery depends on this file.
  const absl::StatusOr<FileDescriptor> old = FileDescriptor::Open(PathIn(run_dir), O_WRONLY);
  return old.ok() && old->WriteAt(0, text).ok() ? old->Truncate(std::ssize(text)) : replaced;
}

std::optional<ClusterFile> ReadClusterFile(const std::string& run_dir) {
  const absl::StatusOr<std::string> text = ReadFile(PathIn(run_dir), kMaxBytes);
  if (!text.ok()) return std::nullopt;
  try {
    const Json json = ParseOrderedJson(*text);
    const auto* state = std::ranges::find(kStateNames, json.at("state").get<std::string>());
    uint64_t job;
    if (state == kStateNames.end() || !absl::SimpleHexAtoi(json.value("job", "0"), &job)) {
      return std::nullopt;
    }
    const Json key_file = json.value("key_file", Json());
    return ClusterFile{json.at("address"),
                       job,
                       static_cast<JobState>(state - kStateNames.begin()),
                       FromJson(json.at("servers")),
                       FromJson(json.at("workers")),
                       json.value("other_addresses", std::vector<std::string>()),
                       key_file.is_null() ? "" : key_file.get<std::string>(),
                       json.value("worker_failure", "")};
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace shoal
