#include "common/base/monitor/metrics_server.h"

#include <prometheus/CivetServer.h>
#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>
#include <unistd.h>

#include <array>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/monitor/process_metrics.h"
#include "common/base/monitor/table_metrics.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace shoal {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

constexpr absl::Duration kHungAfter = absl::Minutes(1);
constexpr absl::Duration kClaimTimeout = absl::Seconds(30);

struct Description {
  ProcessMetric metric;
  std::string_view name;  // A counter's name ends in _total.
  std::string_view help;
};

constexpr auto kDescriptions = std::to_array<Description>({
    {ProcessMetric::kStep, "step", "The last step applied, or on a worker the last one computed."},
    {ProcessMetric::kLoss, "loss", "The mean loss of that step, or of the worker's part of it."},
    {ProcessMetric::kLearningRate, "learning_rate", "The learning rate of that step."},
    {ProcessMetric::kGradientNorm, "gradient_norm", "Its gradient's norm before clipping."},
    {ProcessMetric::kSamplesPerSecond, "samples_per_second",
     "The rate of that step, or of that part."},
    {ProcessMetric::kStaleness, "staleness", "Updates between its oldest read and its own."},
    {ProcessMetric::kWorkers, "workers", "Workers in the job."},
    {ProcessMetric::kServers, "servers", "Servers in the job, with spares."},
    {ProcessMetric::kSamples, "samples_total", "Samples applied, or on a worker computed."},
    {ProcessMetric::kSentBytes, "sent_bytes_total", "Bytes of messages sent through sockets."},
    {ProcessMetric::kReceivedBytes, "received_bytes_total",
     "Bytes of messages received through sockets."},
    {ProcessMetric::kSharedBytes, "shared_bytes_total",
     "Bytes passed either way in shared memory."},
    {ProcessMetric::kBadMessages, "bad_messages_total", "Messages dropped as malformed."},
    {ProcessMetric::kRefusedConnections, "refused_connections_total",
     "Connections refused at the handshake."},
});

MetricFamily Family(std::string_view name, std::string_view help) {
  return {absl::StrCat("shoal_", name), std::string(help),
          name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge};
}

prometheus::ClientMetric& AddValue(MetricFamily& family, double value) {
  prometheus::ClientMetric& metric = family.metric.emplace_back();
  metric.counter.value = metric.gauge.value = value;
  return metric;
}

// Adds the families PREFIXrows, PREFIXcandidates and PREFIXbytes, whose `label` names the entries.
void AddUsage(std::string_view prefix, const std::string& label,
              const std::vector<TableMetrics::Entry>& entries,
              std::vector<MetricFamily>& families) {
  if (entries.empty()) return;
  auto add = [&](std::string_view name, std::string_view help,
                 int64_t TableMetrics::Entry::* field) {
    MetricFamily& family = families.emplace_back(
        Family(absl::StrCat(prefix, name), absl::StrCat(help, ", for each ", label, ".")));
    for (const TableMetrics::Entry& entry : entries) {
      // A scraper refuses the whole page if a label is not UTF-8.
      AddValue(family, static_cast<double>(entry.*field)).label = {{label, Printable(entry.name)}};
    }
  };
  add("rows", "Stored rows", &TableMetrics::Entry::rows);
  add("candidates", "Ids that are counted and have no row yet", &TableMetrics::Entry::candidates);
  add("bytes", "The memory of rows and candidates", &TableMetrics::Entry::bytes);
}

class Metrics : public prometheus::Collectable {
 public:
  std::vector<MetricFamily> Collect() const override {
    const std::map<ProcessMetric, double> metrics = ReadProcessMetrics();
    std::vector<MetricFamily> families;
    for (const auto& [metric, name, help] : kDescriptions) {
      const auto found = metrics.find(metric);
      if (found == metrics.end() && !name.ends_with("_total")) continue;
      AddValue(families.emplace_back(Family(name, help)),
               found == metrics.end() ? 0 : found->second);
    }
    MetricFamily phases = Family("phase_seconds_total", "Time spent in each phase of a step.");
    for (const auto& [phase, seconds] : ReadPhaseSeconds()) {
      AddValue(phases, seconds).label = {{"phase", phase}};
    }
    if (!phases.metric.empty()) families.push_back(std::move(phases));
    const TableMetrics usage = ReadTableMetrics();
    AddUsage("table_", "table", usage.tables, families);
    AddUsage("shard_table_", "shard", usage.shards, families);
    return families;
  }
};

class Health : public prometheus::Collectable {
 public:
  std::vector<MetricFamily> Collect() const override {
    MetricFamily silence = Family("loop_silence_seconds", "Since the message loop last turned.");
    AddValue(silence, absl::ToDoubleSeconds(LoopWatchdog::LongestSilence()));
    return {silence};
  }
};

// prometheus-cpp gives a page no say in its status, and hides the functions that write one. But a
// request that counts as handled here is closed unanswered, which fails a probe as well.
int HangUpIfHung(mg_connection* /*connection*/) {
  return LoopWatchdog::LongestSilence() > kHungAfter ? 503 : 0;
}

CivetCallbacks MakeCallbacks() {
  CivetCallbacks callbacks;
  callbacks.begin_request = HangUpIfHung;
  return callbacks;
}

// CivetWeb takes [::] for IPv6 alone, and has a spelling of its own for both families.
std::string ListeningPorts(const Address& address) {
  return address.host == "::" ? absl::StrCat("+", address.port) : address.ToString();
}

struct Server final : MetricsServer {
  explicit Server(const Address& address)
      : exposer({"listening_ports", ListeningPorts(address), "num_threads", "4",
                 "request_timeout_ms", "2000"},
                &callbacks) {
    exposer.RegisterCollectable(metrics, "/metrics");
    exposer.RegisterCollectable(health, "/healthz");
  }

  int port() const override { return exposer.GetListeningPorts().at(0); }

  CivetCallbacks callbacks = MakeCallbacks();
  std::shared_ptr<Metrics> metrics = std::make_shared<Metrics>();
  std::shared_ptr<Health> health = std::make_shared<Health>();
  prometheus::Exposer exposer;
};

// Waits for the port only if a stand-in holds it.
absl::StatusOr<std::unique_ptr<MetricsServer>> ClaimPortAndStart(const Address& address) {
  const bool claimed = unlink(EnvironmentVariable(kMetricsClaimVariable).c_str()) == 0;
  const absl::Time deadline = absl::Now() + kClaimTimeout;
  for (;; absl::SleepFor(absl::Milliseconds(50))) {
    absl::StatusOr<std::unique_ptr<MetricsServer>> server = MetricsServer::Start(address);
    if (server.ok() || !claimed || absl::Now() > deadline) return server;
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(const Address& address) {
  try {
    return std::make_unique<Server>(address);
  } catch (const std::exception&) {
    return absl::UnavailableError(
        absl::StrCat("--metrics: cannot listen on ", address.ToString(),
                     "; the port is taken, or the address is not this machine's"));
  }
}

absl::StatusOr<Address> ParseMetricsAddress(const std::string& text) {
  absl::StatusOr<Address> address =
      Address::Parse(absl::StrContains(text, ':') ? text : "127.0.0.1:" + text);
  if (address.ok()) return address;
  return absl::InvalidArgumentError(
      absl::StrCat("--metrics: expected PORT or HOST:PORT, not ", Quoted(text)));
}

absl::StatusOr<std::string> ServeMetricsIfAsked(const Arguments& arguments) {
  const std::optional<std::string> flag = arguments.Flag("metrics");
  if (!flag) return "";
  ASSIGN_OR_RETURN(Address address, ParseMetricsAddress(*flag));
  ASSIGN_OR_RETURN(address, Resolve(address));
  ASSIGN_OR_RETURN(std::unique_ptr<MetricsServer> started, ClaimPortAndStart(address));
  // The server is never freed, because stopping it would hold up the exit.
  static const MetricsServer* const server = started.release();
  address.port = server->port();
  StartTimingPhases();
  if (address.IsWildcard()) address.host = HostName();
  Log(absl::StrCat("serving http://", address.ToString(), "/metrics and /healthz"));
  return address.ToString();
}

}  // namespace shoal
