#include "common/config/file/config_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "common/base/files.h"
#include "common/config/file/run_config.h"
#include "common/config/file/testing/parsing.h"
#include "common/config/policy.h"
#include "common/config/shard_policy.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

TEST(ConfigFile, AnExternalModelNeedsNoDataAndRefusesKeysThatWouldDoNothing) {
  constexpr std::string_view kJob = "output_dir: /out\nmodel: {type: external}\n";
  const absl::StatusOr<Config> config = ParseConfig(kJob, "job.yaml", {"train.best_metric=loss"});
  ASSERT_TRUE(config.ok()) << config.status();
  EXPECT_EQ(LeaseGrain(*config), 8);
  EXPECT_TRUE(ParseConfig(ConfigYaml(*config), "copy").ok());
  for (const std::string key : {"data.train", "model.pretrained"}) {
    EXPECT_THAT(ParseConfig(kJob, "job.yaml", {key + "=x"}).status().message(),
                HasSubstr(key + " has no effect with model.type external"));
  }
  EXPECT_THAT(ParseConfig(kJob, "job.yaml", {}, Purpose::kPredict).status().message(),
              HasSubstr("job.yaml:2: model.type is external"));
}

TEST(ConfigFile, ReadsValuesOfEveryKind) {
  const Config config = Parsed(R"(  text: sentence
  labels: [no, "yes", 3]
model:
  config: {hidden_size: 32, hidden_act: gelu, layer_norm_eps: 1e-12, name: "7"}
train: {max_steps: 1e3, micro_batch_size: auto, epochs: 0.5}
optimizer:
  betas: [0.8, 0.9]
  no_decay: []
  groups: [{match: "classifier.*", lr_scale: 10, weight_decay: 0}]
  schedule: cosine
)");
  EXPECT_THAT(config.data.text, ElementsAre("sentence"));
  EXPECT_THAT(config.data.labels, ElementsAre("no", "yes", "3"));
  EXPECT_THAT(config.model.config,
              ElementsAre(Pair("hidden_act", "\"gelu\""), Pair("hidden_size", "32"),
                          Pair("layer_norm_eps", "1.0e-12"), Pair("name", "\"7\"")));
  EXPECT_EQ(config.train.max_steps, 1000);
  EXPECT_EQ(config.train.micro_batch_size, std::nullopt);
  EXPECT_EQ(config.train.epochs, 0.5);
  EXPECT_THAT(config.optimizer.betas, ElementsAre(0.8, 0.9));
  EXPECT_EQ(config.optimizer.no_decay, std::vector<std::string>());
  EXPECT_EQ(config.optimizer.groups.at(0).weight_decay, 0);
  EXPECT_EQ(config.optimizer.schedule, Schedule::kCosine);
  EXPECT_EQ(config.Place("optimizer.schedule"), "job.yaml:13: optimizer.schedule");
  EXPECT_EQ(ConfigYaml(*ParseConfig(ConfigYaml(config), "copy")), ConfigYaml(config));
}

TEST(ConfigFile, OverridesWinAndAnEmptyOneRestoresTheDefault) {
  const Config config =
      Parsed("seed: 3\ntrain: {max_steps: 5}\nmodel: {config: {a: 1, b: 2}}\n",
             {"seed=4", "seed=9", "train.max_steps=", "model.config.b=3", "output_dir=/a #b: c"});
  EXPECT_EQ(config.seed, 9);
  EXPECT_EQ(config.train.max_steps, std::nullopt);
  EXPECT_THAT(config.model.config, ElementsAre(Pair("a", "1"), Pair("b", "3")));
  EXPECT_EQ(config.output_dir, "/a #b: c");
}

TEST(ConfigFile, MakesPathsAbsoluteAndLeavesNames) {
  const Config config = Parsed("", {"output_dir=./runs/a/", "model.pretrained=google-bert/bert",
                                    "model.vocab=./absent.txt", "data.eval=fashion_mnist"});
  EXPECT_EQ(config.output_dir, std::filesystem::current_path() / "runs/a");
  EXPECT_EQ(config.model.pretrained, "google-bert/bert");
  EXPECT_EQ(config.model.vocab, std::filesystem::current_path() / "absent.txt");
  EXPECT_EQ(config.data.eval, "fashion_mnist");
}

TEST(ConfigFile, UnknownKeysGiveLineAndNearestKey) {
  EXPECT_EQ(Error("train:\n  max_step: 3\n"),
            "job.yaml:5: unknown key \"train.max_step\"; the nearest is train.max_steps");
  EXPECT_THAT(Error("train: {lr: 1}"), HasSubstr("nearest is optimizer.lr"));
  EXPECT_THAT(Error("optimiser: {lr: 1}"), testing::EndsWith("nearest is optimizer"));
  EXPECT_THAT(Error("", {"train.batch_size=4"}), HasSubstr("train.global_batch_size"));
  EXPECT_THAT(Error("", {"optimizer.learning_rate=1"}), testing::EndsWith("optimizer.lr"));
}

TEST(ConfigFile, OnlyAKeyThatIsCloseIsSuggested) {
  const std::vector<std::pair<std::string, std::string>> close = {
      {"sede", "seed"},
      {"epoch", "train.epochs"},
      {"Output-Dir", "output_dir"},
      {"optimiser.type", "optimizer.type"},
      {"optimizer.warmup", "optimizer.warmup_steps"},
      {"train.num_epochs", "train.epochs"},
      {"train.eval_steps", "train.eval_every_steps"},
      {"train.steps", "train.max_steps"},
      {"data.text_column", "data.text"},
      {"data.test", "data.eval"},
      {"model.name", "model.pretrained"}};
  for (const auto& [typed, meant] : close) {
    EXPECT_THAT(Error("", {typed + "=1"}), testing::EndsWith("the nearest is " + meant));
  }
  for (const std::string typed :
       {"banana", "x", "train.logging_steps", "train.gradient_accumulation_steps", "data.mask",
        "train.report_to", "model.size", "data.eval_batch_size", "wandb.project", "a."}) {
    EXPECT_THAT(Error("", {typed + "=1"}), testing::EndsWith("configuration.md lists the keys"));
  }
  EXPECT_THAT(Error("training: {epochs: 1}"), testing::EndsWith("the nearest is train"));
  EXPECT_THAT(Error("logging: {level: 1}"), testing::EndsWith("lists the keys"));
}

TEST(ConfigFile, BadValuesNameTheirPlace) {
  EXPECT_THAT(Error("", {"cluster.wire=fp8"}), HasSubstr("one of auto, fp32, bf16, int8, not"));
  EXPECT_EQ(Error("cluster:\n  servers: 0\n"),
            "job.yaml:5: cluster.servers: expected a whole number from 1 to 512, not \"0\"");
  EXPECT_EQ(Error("", {"optimizer.schedule=step"}),
            "command line: optimizer.schedule: expected one of linear, constant, cosine, "
            "polynomial, inverse_sqrt, warmup_stable_decay, not \"step\"");
  EXPECT_THAT(Error("optimizer: {lr: .nan}"), HasSubstr("job.yaml:4: optimizer.lr: expected a"));
  EXPECT_THAT(Error("train: {max_steps: 1.5}"), HasSubstr("whole number"));
  EXPECT_THAT(Error("seed: 1\nseed: 2\n"),
              HasSubstr("job.yaml:5: seed was already set at job.yaml:4"));
  EXPECT_THAT(Error("train: [1\n"), HasSubstr("not valid YAML"));
  EXPECT_THAT(Error("train: 3\n"), HasSubstr("expected a section"));
  EXPECT_THAT(Error("", {"seed"}), HasSubstr("expected KEY=VALUE"));
  EXPECT_THAT(Error("optimizer: {warmup_steps: 1, warmup_ratio: 0.1}"), HasSubstr("both set"));
  EXPECT_THAT(Error("model: {config: {a: &a [*a]}}"),
              HasSubstr("job.yaml:4: an alias stands inside"));
}

TEST(ConfigFile, TakesOverridesAsTypedAndNamesWhatBreaksYaml) {
  const Config config = Parsed("", {"data.text=#1 String", "optimizer.no_decay=*.bias"});
  EXPECT_THAT(config.data.text, ElementsAre("#1 String"));
  EXPECT_THAT(*config.optimizer.no_decay, ElementsAre("*.bias"));
  EXPECT_EQ(ParseConfig("output_dir: /a\rdata:\r  train: /b\r", "mac")->data.train, "/b");
  EXPECT_THAT(Error("train:\n\tepochs: 1\n"),
              testing::AllOf(HasSubstr("job.yaml:5: not valid YAML"), HasSubstr("\\tepochs: 1")));
}

TEST(ConfigFile, TheMicroBatchShapesTheResultOnlyIfDeterministic) {
  const std::string deterministic = "train: {deterministic: true}";
  EXPECT_EQ(Parsed(deterministic, {"cluster.workers=9"}).train.micro_batch_size, 8);
  const std::vector<std::string> smaller = {"train.micro_batch_size=2"};
  EXPECT_EQ(ResultDifferences(Parsed(""), Parsed("", smaller)).size(), 0);
  EXPECT_EQ(ResultDifferences(Parsed(deterministic), Parsed(deterministic, smaller)).size(), 1);
  EXPECT_THAT(Error(deterministic, {"cluster.mode=async"}), HasSubstr("needs sync mode"));
  EXPECT_THAT(Error(deterministic, {"cluster.wire=bf16"}), HasSubstr("needs exact sums"));
  EXPECT_THAT(Error(deterministic, {"cluster.wire=int8"}),
              HasSubstr(" is int8; set cluster.wire to auto, or train.deterministic to false"));
}

TEST(ConfigFile, TheLossScaleIsAPowerOfTwoAndShapesOnlyFp16) {
  EXPECT_THAT(Error("train: {loss_scale: 1000}"), HasSubstr("expected a power of two"));
  EXPECT_THAT(Error("train: {precision: int8}"), HasSubstr("fp32, tf32, bf16, fp16"));
  EXPECT_THAT(Error("train: {fp16: true}"), HasSubstr("train.precision"));
  const std::string job = "train: {precision: fp16}";
  const Config other = Parsed(job, {"train.loss_scale=2", "train.recompute_activations=true"});
  EXPECT_EQ(ResultDifferences(Parsed(job), other).size(), 1);
}

TEST(ConfigFile, AutoKeepsWhatAnEarlierRunResolved) {
  const Config earlier = Parsed("", {"train.precision=fp32", "cluster.wire=fp32"});
  EXPECT_THAT(ResultDifferences(earlier, WithResolvedKeysOf(earlier, Parsed(""))),
              testing::IsEmpty());
  const Config changed = WithResolvedKeysOf(earlier, Parsed("", {"train.precision=bf16"}));
  EXPECT_EQ(changed.train.precision, Precision::kBf16);
  EXPECT_EQ(changed.cluster.wire, std::nullopt);
  EXPECT_THAT(ResultDifferences(earlier, changed),
              ElementsAre(testing::Field(&ConfigDifference::key, "train.precision")));

  const Config narrow = Parsed("", {"train.precision=bf16", "cluster.wire=bf16"});
  EXPECT_EQ(WithResolvedKeysOf(narrow, Parsed("")).cluster.wire, WireFormat::kBf16);
  EXPECT_THAT(
      ResultDifferences(narrow, WithResolvedKeysOf(narrow, Parsed("", {"cluster.wire=fp32"}))),
      ElementsAre(testing::Field(&ConfigDifference::key, "cluster.wire")));
}

TEST(Policy, AJobBeginsInSharedMemoryOnLoopbackOrAsTheOnlyPairThatTrainStarts) {
  EXPECT_TRUE(BeginsInSharedMemory({.servers = 2, .workers = 3}, /*on_loopback=*/true, false));
  EXPECT_FALSE(BeginsInSharedMemory({.transport = Transport::kTcp}, true, true));
  EXPECT_TRUE(BeginsInSharedMemory({}, false, /*supervised=*/true));
  EXPECT_FALSE(BeginsInSharedMemory({}, false, false));
  EXPECT_FALSE(BeginsInSharedMemory({.workers = 0}, false, true));
  EXPECT_FALSE(BeginsInSharedMemory({.servers = 2}, false, true));
}

TEST(Policy, ABf16WireKeepsShardsOnTheHostUnlessTheyAreAskedFor) {
  const auto reason = [](const std::vector<std::string>& overrides) {
    return WhyShardsStayOnHost(Parsed("", overrides));
  };
  EXPECT_EQ(reason({"cluster.wire=bf16"}), "cluster.wire is bf16");
  EXPECT_EQ(reason({"cluster.wire=int8"}), "cluster.wire is int8");
  EXPECT_EQ(reason({"train.precision=bf16"}), "cluster.wire is bf16");
  EXPECT_EQ(reason({"train.precision=bf16", "cluster.wire=fp32"}), std::nullopt);
  EXPECT_EQ(reason({"cluster.wire=bf16", "cluster.shards_on=gpu"}), std::nullopt);
}

TEST(ConfigFile, ShardsOnGpuNeedsBuiltInWorkersWithGpusUnlessNothingIsTrained) {
  const std::vector<std::string> on_cpu = {"cluster.shards_on=gpu", "cluster.device=cpu"};
  EXPECT_THAT(Error("", on_cpu), HasSubstr("cluster.device is cpu; set cluster.shards_on to auto"));
  EXPECT_TRUE(ParseConfig(kMinimal, "job.yaml", on_cpu, Purpose::kPredict).ok());
  EXPECT_THAT(ParseConfig("output_dir: /out\nmodel: {type: external}\n", "job.yaml", {on_cpu[0]})
                  .status()
                  .message(),
              HasSubstr("a script's process cannot hold a shard"));
}

TEST(ConfigFile, AnyTextSurvivesWritingAndReading) {
  std::mt19937 random(1);
  const std::vector<std::string> pieces = {"a",  " ",  "#", ": ", "\"", "\\",
                                           "\n", "\t", "é", "'",  "[",  "~"};
  for (int trial = 0; trial < 200; ++trial) {
    Config config = Parsed("");
    config.data.label = {""};
    for (int i = 0; i <= trial % 6; ++i) config.data.label[0] += pieces[random() % pieces.size()];
    config.optimizer.lr = std::ldexp(std::generate_canonical<double, 53>(random), -(trial % 40));
    const auto copy = ParseConfig(ConfigYaml(config), "copy");
    ASSERT_TRUE(copy.ok()) << copy.status();
    EXPECT_EQ(copy->data.label, config.data.label);
    EXPECT_EQ(copy->optimizer.lr, config.optimizer.lr);
  }
}

TEST(ConfigFile, OnlyKeysThatShapeTheResultAreDifferences) {
  const auto differences =
      ResultDifferences(Parsed(""), Parsed("", {"cluster.servers=3", "train.max_steps=7"}));
  ASSERT_EQ(differences.size(), 1);
  EXPECT_EQ(differences[0].key, "train.max_steps");
  EXPECT_EQ(differences[0].before, "unset");
  EXPECT_EQ(differences[0].after, "7");
}

absl::StatusOr<Config> Loaded(std::string_view bytes) {
  const std::string path = testing::TempDir() + "saved.yaml";
  EXPECT_EQ(WriteFileAtomically(path, bytes, /*sync=*/false), absl::OkStatus());
  return LoadConfig(path);
}

TEST(ConfigFile, ARunsFolderIsItsOutputDirWhereverItWasBegun) {
  const std::string run = std::filesystem::path(testing::TempDir()) / "moved $HOME";
  const std::string file = run + "/config.yaml";
  const std::string yaml = ConfigYaml(Parsed("seed: 5", {"data.eval=/dev.tsv"}));
  ASSERT_EQ(CreateDirectories(run), absl::OkStatus());
  ASSERT_EQ(WriteFileAtomically(file, yaml, /*sync=*/false), absl::OkStatus());
  EXPECT_THAT(LoadConfig(run).status().message(), HasSubstr("without a config.yaml that Shoal"));

  const std::string stored = std::string(kRunConfigHeading) + "\n" + yaml;
  ASSERT_EQ(WriteFileAtomically(file, stored, /*sync=*/false), absl::OkStatus());
  for (const std::string& name : {run, run + "/", run + "/."}) {
    EXPECT_EQ(LoadConfig(name).value().output_dir, run);
  }
  EXPECT_EQ(LoadConfig(run).value().seed, 5);
  EXPECT_EQ(LoadConfig(run, {"output_dir=/new"}).value().output_dir, "/new");
  // The file stands for its folder only for scoring, and only beside a run.
  EXPECT_EQ(LoadConfig(file, {}, Purpose::kEvaluate).value().output_dir, "/out");
  ASSERT_EQ(WriteFileAtomically(run + "/.job.json", "", /*sync=*/false), absl::OkStatus());
  EXPECT_EQ(LoadConfig(file, {}, Purpose::kEvaluate).value().output_dir, run);
  EXPECT_EQ(LoadConfig(file).value().output_dir, "/out");
}

TEST(ConfigFile, ReadsFilesAsEditorsSaveThem) {
  const std::string clean = "output_dir: /café\ndata:\n  train: /t\n";
  std::string utf16 = "\xFF\xFE";
  const std::string windows = "output_dir: /caf\xE9\r\ndata:\r\n  train: /t\r\n";
  for (const char c : windows) utf16 += {c, '\0'};
  for (const std::string& bytes :
       {"\xEF\xBB\xBF" + clean, utf16, "---\n" + clean + "\t\n\t# note\n...\n",
        std::string("output_dir:\t/café\ndata:\n\ttrain: /t\n"),
        std::string("output_dir:\u00A0/café\ndata:\n\u00A0 \u00A0train: \u00A0/t")}) {
    const absl::StatusOr<Config> config = Loaded(bytes);
    ASSERT_TRUE(config.ok()) << config.status();
    EXPECT_EQ(ConfigYaml(*config), ConfigYaml(Loaded(clean).value())) << bytes;
  }
  EXPECT_THAT(Loaded(clean + "# \xE9\n").status().message(), HasSubstr("yaml:4: byte \\xe9"));
}

TEST(ConfigFile, ReadsCommasInNumbersWhereTheyHaveOneMeaning) {
  const Config config = Parsed(
      "optimizer:\n  lr: 0,001\n  eps: 2,5e-6\ntrain:\n  global_batch_size: 65,536\n"
      "model:\n  config:\n    hidden_dropout_prob: 0,1\n",
      {"train.epochs=1,5"});
  EXPECT_EQ(config.optimizer.lr, 0.001);
  EXPECT_EQ(config.optimizer.eps, 2.5e-6);
  EXPECT_EQ(config.train.global_batch_size, 65536);
  EXPECT_EQ(config.train.epochs, 1.5);
  EXPECT_THAT(config.model.config, ElementsAre(Pair("hidden_dropout_prob", "0.1")));
  EXPECT_THAT(Error("train:\n  epochs: 1,500\n"), HasSubstr("may mark decimals or thousands"));
  EXPECT_THAT(Error("model: {config: {a: 0,1}}"), HasSubstr("job.yaml:4: inside { } a comma"));
  EXPECT_THAT(Error("optimizer: {groups: [{match: a, match: b}]}"), HasSubstr("is set twice"));
  EXPECT_THAT(Error("model: {config: {a: {b: 1, b: 2}}}"), HasSubstr("\"b\" is set twice"));
}

TEST(ConfigFile, RefusesValidYamlThatIsNotWhatWasMeant) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"train: {max_steps: 10.000}", "train.max_steps: expected a whole number without a point"},
      {"model: {config: {hidden_size:32}}", "\"hidden_size:32\" is not `key: value`"},
      {"model: {config: {hidden_size=32}}", "\"hidden_size=32\" is not `key: value`"},
      {"  cache_dir: /c\n    shuffle:false\n", "cache_dir: \"/c shuffle:false\" takes in the line"},
      {"  labels:\n  - a\n    - b\n", "job.yaml:5: \"a - b\" takes in the line below"},
      {"  cache_dir: \"/c\nseed: 3\n", "not valid YAML"},
      {"  labels: [“a”, “b”]", "labels: \"“a”\" has typographic quotes"},
      {"  labels: [a,\u00A0b]", "no-break"},
      {"  cache_dir: /c\u00A0# note", "no-break"},
      {"  cache_dir: /c // note", "a comment begins with #"},
      {"  cache_dir: !ENV CACHE", "cache_dir: YAML reads \"!ENV\" as a tag"},
      {"\x04\nseed: 3", "job.yaml:4: has the control character"},
  };
  for (const auto& [text, cause] : cases) EXPECT_THAT(Error(text), HasSubstr(cause)) << text;
  EXPECT_EQ(Parsed("  label: a long\n    name\n  id: !!str 7").data.label[0], "a long name");
  EXPECT_THAT(Parsed("  labels: ['“a”', C#, 'a // b']").data.labels, testing::SizeIs(3));
}

TEST(ConfigFile, RefusesPastedTextAtItsLine) {
  for (const std::string text : {"```\n", "\tshuffle: false\n", "  \tshuffle: false\n"}) {
    EXPECT_THAT(Error(text), testing::ContainsRegex("^job.yaml:[34]: ")) << text;
  }
}

TEST(ConfigFile, DoesNotCreateAFolderThatIsNamedAfterAVariable) {
  for (const std::string path : {"$HOME/run", "/a/${USER}", "run-$ID", "~user/run", R"("a\new")"}) {
    EXPECT_THAT(Loaded("data: {train: /t}\noutput_dir: " + path).status().message(),
                HasSubstr("saved.yaml:2: output_dir: "));
  }
  EXPECT_TRUE(Loaded("data: {train: /t}\noutput_dir: /costs-in-$/~1").ok());
}

TEST(ConfigFile, AnEmptySectionOnTheCommandLineRestoresItsDefaults) {
  const Config config =
      Parsed("model: {config: {a: 1}}\noptimizer: {lr: 1}", {"model.config={}", "optimizer="});
  EXPECT_THAT(config.model.config, testing::IsEmpty());
  EXPECT_EQ(config.optimizer.lr, OptimizerConfig().lr);
}

TEST(ConfigFile, ReadsTheClampOfAGroup) {
  const Config config = Parsed("optimizer: {groups: [{match: a, clamp: [0, 4.6]}]}");
  EXPECT_THAT(config.optimizer.groups.at(0).clamp.value(), ElementsAre(0, 4.6));
  EXPECT_EQ(ResultDifferences(config, Parsed("optimizer: {groups: [{match: a}]}")).size(), 1);
  const std::string open = ConfigYaml(Parsed("optimizer: {groups: {match: a, clamp: [-inf, 1]}}"));
  EXPECT_THAT(ParseConfig(open, "copy").value().optimizer.groups.at(0).clamp.value(),
              ElementsAre(-HUGE_VAL, 1));
  for (const std::string bounds : {"1", "[2, 1]", "[0, 4,6]", "[.nan, 1]", "[.inf, .inf]"}) {
    EXPECT_THAT(Error("optimizer: {groups: [{match: a, clamp: " + bounds + "}]}"),
                HasSubstr("optimizer.groups: \"clamp\": expected"));
  }
}

TEST(ConfigFile, RefusesWhatIsBeyondItsLimits) {
  std::string bomb = "a0: &a0 [x, x]\n";
  for (int level = 1; level < 80; ++level) {
    const std::string name = "a" + std::to_string(level);
    const std::string below = "*a" + std::to_string(level - 1);
    bomb.append(name).append(": &").append(name).append(" [").append(below).append(", ");
    bomb.append(below).append("]\n");
  }
  EXPECT_THAT(Error(bomb), HasSubstr("with its aliases expanded, the config is larger"));
  const std::string deep = std::string(5000, '[') + std::string(5000, ']');
  EXPECT_EQ(Error("seed: " + deep), "job.yaml:4: is nested more than 32 levels deep");
  EXPECT_THAT(Error("", {"seed=" + deep}), HasSubstr("nested more than 32"));
  EXPECT_THAT(ParseConfig(",", "comma").status().message(), HasSubstr("comma:1: "));
  EXPECT_THAT(Loaded(std::string((1 << 20) + 1, '#')).status().message(), HasSubstr("the limit"));
}

TEST(ConfigFile, NoiseIsReadOrRefusedInOneLine) {
  std::mt19937 random(2);
  const std::vector<std::string> pieces = {"seed", "model", "config", ": ", "\n", "  ",  "\t",
                                           ",",    "[",     "]",      "{",  "}",  "&a ", "*a",
                                           "- ",   "? ",    "1",      "\"", "|",  "---"};
  for (int trial = 0; trial < 2000; ++trial) {
    std::string noise(kMinimal);
    for (int i = 0; i <= trial % 12; ++i) noise += pieces[random() % pieces.size()];
    const absl::Status status = ParseConfig(noise, "job.yaml").status();
    ASSERT_TRUE(status.ok() || (status.message().starts_with("job.yaml") &&
                                status.message().find('\n') == std::string_view::npos))
        << status;
  }
}

TEST(ConfigFile, AJobThatDoesNotTrainIgnoresTheKeysOfTraining) {
  const std::string yaml =
      "output_dir: /o\ndata: {eval: /e}\ncluster: {mode: async}\ntrain: {max_steps: 9}\n";
  EXPECT_THAT(ParseConfig(yaml, "job").status().message(), HasSubstr("data.train is not set"));
  const Config config = ParseConfig(yaml, "job", {}, Purpose::kEvaluate).value();
  EXPECT_EQ(config.cluster.mode, Mode::kSync);
  EXPECT_TRUE(config.train.deterministic);
  EXPECT_EQ(config.train.max_steps, std::nullopt);
  EXPECT_THAT(config.model.freeze, ElementsAre("*"));
  EXPECT_EQ(ConfigYaml(*ParseConfig(ConfigYaml(config), "copy", {}, Purpose::kEvaluate)),
            ConfigYaml(config));
  EXPECT_THAT(ParseConfig(kMinimal, "job", {}, Purpose::kEvaluate).status().message(),
              HasSubstr("neither data.eval nor data.eval_fraction"));
  EXPECT_EQ(ParseConfig(yaml, "job", {"data.eval_fraction=0.5"}, Purpose::kPredict)
                .value()
                .data.eval_fraction,
            std::nullopt);
}

}  // namespace
}  // namespace shoal
