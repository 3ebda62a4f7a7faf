#include "ps/coordinator/model_difference.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace shoal::ps {
namespace {

bool Has(const ParameterList& list, const std::string& name) {
  return std::ranges::count(list.tensors(), name, &Parameter::name) > 0;
}

bool SameButForDecay(const Parameter& expected, Parameter found) {
  found.decays = expected.decays;
  return found == expected;
}

std::string Account(const Parameter& tensor, std::string_view fault) {
  return absl::StrCat("tensor ", tensor.name, ", which ", fault);
}

std::string Fault(const Parameter& expected, const Parameter& found) {
  if (found.name != expected.name) return "comes in another place";
  if (found.shape != expected.shape) {
    return absl::StrCat("has shape [", absl::StrJoin(found.shape, ", "), "] rather than [",
                        absl::StrJoin(expected.shape, ", "), "]");
  }
  if (found.frozen != expected.frozen) return found.frozen ? "is frozen" : "is not frozen";
  if (found.aliases != expected.aliases) return "is tied otherwise";
  return "is of another kind";
}

}  // namespace

std::optional<std::string> FirstDifference(const ParameterList& expected,
                                           const ParameterList& found) {
  const auto [ours, theirs] =
      std::ranges::mismatch(expected.tensors(), found.tensors(), SameButForDecay);
  const bool ours_left = ours != expected.tensors().end();
  const bool theirs_left = theirs != found.tensors().end();
  if (ours_left && (!theirs_left || !Has(found, ours->name))) return Account(*ours, "is missing");
  if (!theirs_left) return std::nullopt;
  if (!ours_left || !Has(expected, theirs->name)) return Account(*theirs, "is new");
  return Account(*ours, Fault(*ours, *theirs));
}

}  // namespace shoal::ps
