#include "worker/python/script_results.h"

#include <cmath>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/scoring/logged_names.h"

namespace shoal::python {
namespace {

constexpr int64_t kMaxCountPerSample = 1 << 24;

absl::StatusOr<Means> MeansIn(const Json& terms, const Lease& lease, std::string_view source,
                              int most_names) {
  Means means;
  for (const Json& term : terms) {
    const std::string name = term.at("name");
    means[name] += Mean{.sum = NumberIn(term.at("sum")), .count = term.at("count")};
    if (means[name].count > kMaxCountPerSample * lease.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat(source, " ", Quoted(name), " with a count above 2**24 for each sample"));
    }
  }
  if (std::ssize(means) <= most_names) return means;
  return absl::InvalidArgumentError(
      absl::StrCat(source, " ", Counted(std::ssize(means), "name"), "; the limit is ", most_names));
}

}  // namespace

double NumberIn(const Json& text) {
  double number = 0;
  return absl::SimpleAtod(text.get<std::string>(), &number) ? number : NAN;
}

absl::StatusOr<Means> LoggedMeansIn(const Json& terms, const Lease& lease) {
  ASSIGN_OR_RETURN(Means means, MeansIn(terms, lease, "job.log was given", kMaxLoggedNames));
  for (const auto& [name, mean] : means) {
    if (!ReservedLogName(name)) continue;
    return absl::InvalidArgumentError(absl::StrCat("job.log was given the name ", Quoted(name),
                                                   ", which metrics.jsonl has already; rename it"));
  }
  return means;
}

absl::StatusOr<Means> EvaluatedMeansIn(const Json& terms, const Lease& lease) {
  return MeansIn(terms, lease, "evaluate returned", kMaxEvaluationNames);
}

}  // namespace shoal::python
