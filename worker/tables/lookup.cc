#include "worker/tables/lookup.h"

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace shoal::worker {
namespace {

template <typename... Parts>
absl::Status Refusal(const TableSpec& table, const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("table ", Printable(table.name), ": ", parts...));
}

}  // namespace

absl::Status CheckLookup(const Lookup& lookup, const TableSpec& table) {
  if (lookup.weights != nullptr && (!lookup.offsets || lookup.mean)) {
    return Refusal(table, "per_sample_weights need bags with mode=\"sum\"");
  }
  if (!lookup.offsets) return absl::OkStatus();
  const absl::Span<const int64_t> offsets = *lookup.offsets;
  if (offsets.empty() && !lookup.ids.empty()) {
    return Refusal(table, "offsets is empty, so no bag holds the ",
                   Counted(std::ssize(lookup.ids), "id"));
  }
  if (!offsets.empty() && offsets[0] != 0) {
    return Refusal(table, "offsets[0] is ", offsets[0], ", and must be 0");
  }
  for (size_t bag = 1; bag < offsets.size(); ++bag) {
    if (offsets[bag] < offsets[bag - 1]) {
      return Refusal(table, "offsets[", bag, "] is ", offsets[bag], ", which is less than the ",
                     offsets[bag - 1], " before it");
    }
    if (offsets[bag] > std::ssize(lookup.ids)) {
      return Refusal(table, "offsets[", bag, "] is ", offsets[bag], ", and the input has only ",
                     Counted(std::ssize(lookup.ids), "id"));
    }
  }
  return absl::OkStatus();
}

absl::Status IdOutOfRange(const TableSpec& table, int64_t id) {
  return Refusal(table, "id ", id, " is out of range; its ids are 0 to ", *table.rows - 1);
}

}  // namespace shoal::worker
