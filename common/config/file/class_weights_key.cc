#include "common/config/file/class_weights_key.h"

#include <string>
#include <vector>

#include "common/base/text.h"

namespace shoal::config_value {
namespace {

// Within these bounds, the ratio of any two weights fits fp32 with room for sums.
constexpr double kMinWeight = 1e-9;
constexpr double kMaxWeight = 1e9;

Kind<double> Weight() {
  const Kind<double> number = Number(0, kMaxWeight);
  return {[number](const YAML::Node& node) -> absl::StatusOr<double> {
            ASSIGN_OR_RETURN(const double weight, number.read(node));
            if (weight == 0) return 0.0;  // This drops the sign of -0.
            if (weight < kMinWeight) return Expected("0, or a number of at least 1e-9", node);
            return weight;
          },
          number.write};
}

absl::StatusOr<ClassWeights> Read(const YAML::Node& node) {
  if (absl::EqualsIgnoreCase(node.Scalar(), "balanced")) return ClassWeights{.balanced = true};
  if (!node.IsMap()) {
    return Expected("balanced, or classes with their weights, such as {spam: 10, ham: 1}", node);
  }
  RETURN_IF_ERROR(CheckKeysDiffer(node));
  const Kind<double> kind = Weight();
  ClassWeights weights;
  for (const auto& entry : node) {
    const std::string& name = entry.first.Scalar();
    if (name.empty()) return Expected("a class's name, in quotes if it is null or ~", entry.first);
    RETURN_IF_ERROR(CheckNameFits(name));
    if (entry.second.IsNull()) {
      return Invalid(Quoted(name), " has no weight; write `class: weight`, with a space after the ",
                     "colon and no comma in the number");
    }
    const absl::StatusOr<double> weight = kind.read(entry.second);
    if (!weight.ok()) return Invalid("class ", Quoted(name), ": ", weight.status().message());
    weights.by_class[name] = *weight;
  }
  return weights;
}

std::string Write(const ClassWeights& weights) {
  if (weights.balanced) return "balanced";
  if (weights.by_class.empty()) return "";
  const Kind<double> kind = Weight();
  std::vector<std::string> entries;
  entries.reserve(weights.by_class.size());
  for (const auto& [name, weight] : weights.by_class) {
    entries.push_back(absl::StrCat(Text().write(name), ": ", kind.write(weight)));
  }
  return absl::StrCat("{", absl::StrJoin(entries, ", "), "}");
}

}  // namespace

Kind<ClassWeights> WeightsOfClasses() { return {Read, Write}; }

}  // namespace shoal::config_value
