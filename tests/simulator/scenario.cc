#include "tests/simulator/scenario.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"

namespace shoal::simulator {
namespace {

void DrawJob(Random& random, Scenario& scenario) {
  Config& config = scenario.config;
  config.seed = random.Between(0, 1000);
  const int64_t chunks = random.Between(1, 5);
  scenario.parameters = 64 * chunks - random.OneOf({0, 3, 21});
  scenario.train_samples = random.Between(1, 32);
  config.train.global_batch_size = random.Between(1, 12);
  config.train.max_steps = random.Between(3, 20);
  if (random.Chance(0.5)) {
    scenario.eval_samples = random.Between(1, 9);
    if (random.Chance(0.7)) config.train.eval_every_steps = random.Between(1, 8);
  }
  scenario.eval_lease_rows = random.OneOf({1, 3, 1024});
  if (scenario.eval_samples > 0 && random.Chance(0.5)) config.train.best_metric = "loss";
  if (random.Chance(0.3)) config.optimizer.type = OptimizerType::kLamb;
  scenario.sparse = random.Chance(0.4);
  if (random.Chance(0.3)) scenario.frozen = random.Between(1, 150);
  if (random.Chance(0.3)) {
    // A job in which no step at all is finite fails, so step 3 always is.
    const uint64_t half = random.Bits();
    scenario.poisoned_steps = half & random.Bits() & ~uint64_t{1 << 3};
    config.train.max_skipped_steps = 100;
    config.train.max_skipped_fraction = 1;
  }
  if (random.Chance(0.7)) {
    config.checkpoint.every_steps = random.Between(1, 8);
  } else {
    config.checkpoint.every_seconds = random.OneOf({1, 300});
  }
  if (random.Chance(0.5)) {
    config.cluster.mode = Mode::kAsync;
    config.cluster.max_staleness = random.OneOf({0, 1, 2, 4});
    config.cluster.scale_lr_by_staleness = random.Chance(0.3);
  } else if (random.Chance(0.5)) {
    config.train.deterministic = true;
    config.train.micro_batch_size = random.Between(1, 4);
  }
}

void DrawCluster(Random& random, Scenario& scenario) {
  ClusterConfig& cluster = scenario.config.cluster;
  cluster.replicas = scenario.server_faults == ServerFaults::kOneAtATime ? 2 : random.Between(1, 2);
  cluster.servers = random.Between(cluster.replicas, 4);
  cluster.workers = random.Between(1, 4);
  cluster.worker_timeout_s = random.OneOf({1, 2});
  // Lost heartbeats alone must not fell a server where the job promises to lose no step.
  cluster.server_timeout_s = scenario.server_faults == ServerFaults::kAnything ? 1 : 2.5;
  cluster.max_lease_failures = 100;
  cluster.stuck_timeout_s = 12;
  if (random.Chance(0.4)) cluster.transport = Transport::kAuto;
  scenario.spares = random.OneOf({0, 0, 1, 2});
  scenario.seconds_per_sample = random.Spread(0.0005, 0.03);
  scenario.slowest_worker = random.OneOf({1, 2, 20});
  scenario.latency = random.Seconds(0.0001, 0.01);
  scenario.tick = absl::Milliseconds(random.OneOf({50, 125, 125}));
}

void DrawHosting(Random& random, Scenario& scenario) {
  ClusterConfig& cluster = scenario.config.cluster;
  scenario.hosting_share = random.OneOf({0.6, 1.0, 1.0});
  // The workers' servers are spares enough, and each adds to the time that a seed takes.
  scenario.spares = 0;
  cluster.workers = std::min<int64_t>(cluster.workers, 3);
  cluster.servers = cluster.replicas == 1 && random.Chance(0.8) ? 1 : random.Between(2, 3);
  const bool may_be_auto = cluster.servers == 1 && cluster.mode == Mode::kSync;
  if (may_be_auto && random.Chance(0.5)) {
    cluster.workers = 1;
  } else {
    cluster.shards_on = ShardsOn::kGpu;
  }
  // A hosted server is given up with its worker.
  cluster.worker_timeout_s = std::max(cluster.worker_timeout_s, cluster.server_timeout_s);
}

// Steps before the third may all be skipped, and a job must not end with those alone.
void DrawScriptAndEnd(Random& random, Scenario& scenario) {
  Config& config = scenario.config;
  if (!config.train.best_metric.empty() && random.Chance(0.3)) {
    scenario.patience_step = random.Between(3, 20);
  }
  if (!random.Chance(0.5)) return;
  config.model.type = ModelType::kExternal;
  config.data = {};
  config.train.micro_batch_size = random.Between(1, 4);
  scenario.sparse = false;
  if (random.Chance(0.5)) scenario.stop_step = random.Between(3, 20);
}

TableSpec DrawTable(Random& random, int64_t number) {
  TableSpec table{.name = absl::StrCat("table", number, ".weight")};
  table.width = random.OneOf({1, 2, 3, 17});
  table.init_std = random.OneOf({0.0, 0.1, 1.0});
  if (random.Chance(0.4)) {
    table.rows = random.Between(1, 12);
  } else {
    table.min_count = random.OneOf({1, 2, 4});
    table.expire_after_steps = random.OneOf({0, 1, 2, 4});
  }
  if (random.Chance(0.3)) table.padding_id = table.rows.value_or(0) - 1;
  table.frozen = random.Chance(0.15);
  return table;
}

void DrawTables(Random& random, Scenario& scenario) {
  for (int64_t left = random.Between(1, 3); left > 0; --left) {
    scenario.tables.push_back(DrawTable(random, left));
  }
  scenario.buckets = random.OneOf({1, 2, 3, 5, 8});
  scenario.given_rows = random.OneOf({0, 0, 2, 8});
  scenario.rests_tables = random.Chance(0.4);
  Config& config = scenario.config;
  if (random.Chance(0.8)) {
    config.tables.optimizer = random.OneOf({TableOptimizer::kSparseAdam, TableOptimizer::kAdagrad,
                                            TableOptimizer::kRowwiseAdagrad, TableOptimizer::kSgd});
  }
  if (random.Chance(0.5)) config.tables.lr = 0.1;
  const auto trained = std::ranges::find(scenario.tables, false, &TableSpec::frozen);
  // Fewer chunks make up for the time that buckets add to a seed.
  scenario.parameters = (scenario.parameters - 1) % 128 + 1;
  if (trained == scenario.tables.end()) return;
  if (random.Chance(0.3)) scenario.parameters = 0;
  if (random.Chance(0.2)) {
    config.optimizer.groups = {{.match = trained->name, .lr_scale = 2, .clamp = {{-0.3, 0.3}}}};
  }
}

// A chunk takes longer than a transfer waits before it inquires, and its queue many times that.
void DrawSlowLinks(Random& random, Scenario& scenario) {
  constexpr double kChunkBytes = 256;
  scenario.link_bytes_per_second = kChunkBytes / random.Spread(0.1, 1.5);
  scenario.faults = 0;
  if (random.Chance(0.7)) scenario.network = {};
  scenario.time_to_finish = absl::Hours(2);
  scenario.tick = absl::Milliseconds(250);
  scenario.config.train.max_steps = 3;
  ClusterConfig& cluster = scenario.config.cluster;
  cluster.worker_timeout_s = cluster.server_timeout_s = cluster.reconnect_timeout_s = 3600;
  cluster.transport = Transport::kTcp;
}

std::string DescribeTables(const Scenario& scenario) {
  if (scenario.tables.empty()) return "";
  constexpr std::array kOptimizerNames = {"sparse_adam", "adagrad", "rowwise_adagrad", "sgd"};
  const Config& config = scenario.config;
  std::string text = absl::StrCat(
      ", buckets ", scenario.buckets, ", given rows ", scenario.given_rows, ", ",
      kOptimizerNames[static_cast<int>(config.tables.OptimizerBeside(config.optimizer))]);
  for (const TableSpec& table : scenario.tables) {
    absl::StrAppend(&text, ", table (", table.rows ? absl::StrCat(*table.rows) : "any", " x ",
                    table.width, ", min_count ", table.min_count, ", expiry ",
                    table.expire_after_steps, table.frozen ? ", frozen)" : ")");
  }
  return text;
}

}  // namespace

Config ToyConfig() {
  Config config;
  config.output_dir = "/run";
  config.data.train = "/data";
  config.data.eval = "/eval";
  config.optimizer.lr = 0.01;
  config.cluster.transport = Transport::kTcp;
  return config;
}

Scenario Scenario::Draw(Random& random) {
  Scenario scenario{ToyConfig()};
  scenario.server_faults = random.OneOf({ServerFaults::kGraceful, ServerFaults::kOneAtATime,
                                         ServerFaults::kAnything, ServerFaults::kAnything});
  DrawJob(random, scenario);
  DrawScriptAndEnd(random, scenario);
  if (scenario.config.model.is_external() && random.Chance(0.72)) DrawTables(random, scenario);
  scenario.slow_files = random.Chance(scenario.tables.empty() ? 0.1 : 0.5);
  DrawCluster(random, scenario);
  // Seldom, because a model with such chunks is slow.
  if (scenario.config.cluster.staleness_bound() == 0 && random.Chance(0.02)) {
    scenario.in_place = true;
    scenario.parameters = 24 * 1024;
    scenario.frozen = 0;
    scenario.sparse = false;
    scenario.config.train.max_steps = 5;
    scenario.config.cluster.transport = Transport::kAuto;
  }
  if (!scenario.config.model.is_external() && !scenario.in_place && random.Chance(0.48)) {
    DrawHosting(random, scenario);
  }
  const bool harsh = scenario.server_faults == ServerFaults::kAnything;
  NetworkFaults& network = scenario.network;
  if (random.Chance(0.4)) network.loss = random.Spread(0.002, harsh ? 0.2 : 0.04);
  if (random.Chance(0.5)) network.duplication = random.Spread(0.01, 0.3);
  if (random.Chance(0.7)) network.lateness = random.Spread(0.01, 0.3);
  network.most_late_s = random.Spread(0.02, harsh ? 5 : 0.3);
  scenario.faults = static_cast<int>(random.Between(0, 12));
  if (random.Chance(0.7)) scenario.fault_kinds = random.Bits();
  if (!scenario.in_place && random.Chance(0.06)) {
    DrawSlowLinks(random, scenario);
  } else if (!scenario.in_place && random.Chance(0.3)) {
    scenario.link_bytes_per_second = random.Spread(1e5, 1e7);
  }
  // Under `auto`, no worker of an int8 job hosts a shard.
  const bool hosts_by_default =
      scenario.hosting_share > 0 && scenario.config.cluster.shards_on == ShardsOn::kAuto;
  if (!scenario.config.train.deterministic && !hosts_by_default && random.Chance(0.15)) {
    scenario.config.cluster.wire = WireFormat::kInt8;
  }
  // Hosted shards refuse a resize, which needs few seeds.
  if (random.Chance(scenario.hosting_share > 0 ? 0.1 : 0.6)) {
    scenario.resizes = static_cast<int>(random.Between(1, 4));
  }
  scenario.replaces_leavers = random.Chance(0.5);
  scenario.servers_are_apart =
      scenario.faults > 0 && scenario.config.cluster.replicas == 1 && random.Chance(0.05);
  // With faults, a worker with other data could outlive every worker that has the job's data.
  scenario.worker_with_other_data = scenario.config.model.is_external() && scenario.lossless();
  return scenario;
}

std::string Scenario::Description() const {
  constexpr std::array kServerFaultNames = {"graceful", "one at a time", "anything"};
  const ClusterConfig& cluster = config.cluster;
  return absl::StrCat(
      "servers ", cluster.servers, ", replicas ", cluster.replicas, ", spares ", spares,
      ", resizes ", resizes, servers_are_apart ? " (apart)" : "", ", workers ", cluster.workers,
      ", hosting ", hosting_share, cluster.shards_on == ShardsOn::kGpu ? " (gpu)" : "",
      ", staleness ", cluster.staleness_bound(),
      config.train.deterministic ? ", deterministic" : "",
      config.optimizer.type == OptimizerType::kLamb ? ", LAMB" : "", sparse ? ", sparse" : "",
      in_place ? ", in place" : "", cluster.transport == Transport::kAuto ? ", shared memory" : "",
      ", parameters ", parameters, " and ", frozen, " frozen", ", steps ", *config.train.max_steps,
      " of ", config.train.global_batch_size, " from ", train_samples, ", faults ", faults, " (",
      kServerFaultNames[static_cast<int>(server_faults)], "), loss ", network.loss,
      config.model.is_external() ? ", script" : "", ", link ", link_bytes_per_second,
      slow_files ? ", slow files" : "", in_int8() ? ", int8" : "", DescribeTables(*this));
}

}  // namespace shoal::simulator
