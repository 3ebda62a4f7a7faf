#include "tools/cli/bench/options.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace shoal::bench {
namespace {

constexpr int kMaxSteps = 9999;  // With the last of the warm-up, all that a trace may hold.
constexpr int kMaxScale = 1024;

// Bench sets these keys itself, so their points would all be the same.
constexpr std::array<std::string_view, 13> kReservedKeys = {"output_dir",
                                                            "data.eval",
                                                            "data.eval_fraction",
                                                            "train.epochs",
                                                            "train.max_steps",
                                                            "train.best_metric",
                                                            "train.best_is",
                                                            "train.patience",
                                                            "train.eval_every_steps",
                                                            "checkpoint.every_steps",
                                                            "checkpoint.every_seconds",
                                                            "trace.first_step",
                                                            "trace.steps"};

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status AddAxis(std::string_view flag, Axis axis, std::vector<Axis>& axes) {
  if (std::ranges::count(axes, axis.key, &Axis::key) > 0) {
    return Invalid(flag, ": ", Quoted(axis.key), " is swept twice");
  }
  for (const std::string& value : axis.values) {
    if (value.empty()) return Invalid(flag, ": a value is empty; write null for a key's default");
    if (std::ranges::count(axis.values, value) > 1) {
      return Invalid(flag, ": ", Quoted(value), " is listed twice");
    }
    if (int count;
        axis.scales() && !(absl::SimpleAtoi(value, &count) && 1 <= count && count <= kMaxScale)) {
      return Invalid(flag, ": ", axis.key, " takes whole numbers from 1 to ", kMaxScale, ", not ",
                     Quoted(value));
    }
  }
  axes.push_back(std::move(axis));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Axis>> ReadAxes(const Arguments& arguments,
                                           const std::vector<std::string>& configs) {
  std::vector<Axis> axes;
  if (configs.size() > 1) {
    RETURN_IF_ERROR(AddAxis("CONFIG", {std::string(kConfigAxis), configs}, axes));
  }
  for (const auto& [flag, text] : arguments.flags) {
    if (flag != "sweep") continue;
    const size_t equals = text.find('=');
    if (equals == std::string::npos) {
      return Invalid("--sweep: expected KEY=a,b,c, not ", Quoted(text));
    }
    const std::string key = text.substr(0, equals);
    if (key == kGpusAxis) return Invalid("--sweep: gpus is no key; use --gpus");
    if (key == kConfigAxis) return Invalid("--sweep: config is no key; name several CONFIGs");
    if (std::ranges::count(kReservedKeys, key) > 0 ||
        (key == "data.train" && arguments.Flag("synthetic"))) {
      return Invalid("--sweep: bench sets ", key, " itself; see shoal bench --help");
    }
    RETURN_IF_ERROR(AddAxis("--sweep", {key, SplitValues(text.substr(equals + 1))}, axes));
  }
  if (const auto gpus = arguments.Flag("gpus")) {
    RETURN_IF_ERROR(AddAxis("--gpus", {std::string(kGpusAxis), SplitValues(*gpus)}, axes));
  }
  auto plotted = std::ranges::find(axes, kGpusAxis, &Axis::key);
  if (plotted == axes.end()) plotted = std::ranges::find(axes, kWorkersAxis, &Axis::key);
  if (plotted == axes.end()) plotted = axes.begin();
  if (plotted != axes.end()) std::rotate(plotted, plotted + 1, axes.end());
  return axes;
}

absl::Status ReadScaling(const Arguments& arguments, Options& options) {
  if (const auto scaling = arguments.Flag("scaling")) {
    if (scaling != "strong" && scaling != "weak") {
      return Invalid("--scaling: expected strong or weak, not ", Quoted(*scaling));
    }
    if (!options.scales()) return Invalid("--scaling needs --gpus or --sweep cluster.workers=...");
    options.weak_scaling = scaling == "weak";
  }
  options.scale_lr = arguments.Flag("scale-lr").has_value();
  if (options.scale_lr && !options.weak_scaling) return Invalid("--scale-lr needs --scaling weak");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Options> ReadOptions(const Arguments& arguments) {
  const std::vector<std::string>& words = arguments.positional;
  const auto first_override =
      std::find_if(words.begin() + 1, words.end(), [](const std::string& word) {
        // A shipped config's name has no dot, and most keys that lack their value have one.
        const bool names_config = word.ends_with(".yaml") || word.ends_with(".yml") ||
                                  !absl::StrContains(word, '.') || IsDirectory(word);
        return absl::StrContains(word, '=') || !names_config;
      });
  Options options{.config_path = words[0],
                  .overrides = {first_override, words.end()},
                  .synthetic = arguments.Flag("synthetic").has_value(),
                  .output = arguments.Flag("output").value_or("")};
  if (arguments.Flag("output") == "") return Invalid("--output: expected a folder");
  ASSIGN_OR_RETURN(options.axes, ReadAxes(arguments, {words.begin(), first_override}));
  RETURN_IF_ERROR(ReadScaling(arguments, options));
  ASSIGN_OR_RETURN(options.steps, arguments.IntegerFlag("steps", options.steps, 1, kMaxSteps));
  ASSIGN_OR_RETURN(options.warm_up,
                   arguments.IntegerFlag("warm-up", options.warm_up, 1, 1'000'000));
  ASSIGN_OR_RETURN(options.repeats, arguments.IntegerFlag("repeats", options.repeats, 1, 1000));
  ASSIGN_OR_RETURN(options.timeout_s,
                   arguments.IntegerFlag("timeout", options.timeout_s, 1, 1'000'000));
  return options;
}

std::vector<std::string> SplitValues(std::string_view list) {
  std::vector<std::string> values(1);
  int depth = 0;
  char quote = 0;
  for (const char letter : list) {
    if (quote != 0) {
      if (letter == quote) quote = 0;
    } else if ((letter == '"' || letter == '\'') && (depth > 0 || values.back().empty())) {
      quote = letter;
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if (letter == ',' && depth <= 0) {
      values.emplace_back();
      continue;
    }
    values.back() += letter;
  }
  for (std::string& value : values) absl::StripAsciiWhitespace(&value);
  return values;
}

}  // namespace shoal::bench
