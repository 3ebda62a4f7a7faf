// Messages about faults in a user's files and config.
#ifndef WORKER_IO_FILES_INPUT_ERROR_H_
#define WORKER_IO_FILES_INPUT_ERROR_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace shoal {

// Returns InvalidArgument with "place: parts". The place is a path, a FileLine or a Config::Place.
template <typename... Parts>
absl::Status InputError(std::string_view place, const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(Printable(place), ": ", parts...));
}

// Returns a place such as "train.tsv:1042".
inline std::string FileLine(std::string_view path, int64_t line) {
  return absl::StrCat(path, ":", line);
}

// The line, from 1, that holds byte `offset` of `text`.
inline int64_t LineAt(std::string_view text, size_t offset) {
  return 1 + std::ranges::count(text.substr(0, offset), '\n');
}

// Joins `items` as "a, b, c" or "a, b and 7 more". Long items are quoted and shortened.
inline std::string Listed(const std::vector<std::string>& items, size_t limit = 12) {
  std::string list;
  for (size_t i = 0; i < std::min(items.size(), limit); ++i) {
    const bool plain = !items[i].empty() && items[i].size() <= 80;
    absl::StrAppend(&list, i == 0 ? "" : ", ", plain ? Printable(items[i]) : Quoted(items[i]));
  }
  if (items.size() > limit) absl::StrAppend(&list, " and ", items.size() - limit, " more");
  return list;
}

}  // namespace shoal

#endif  // WORKER_IO_FILES_INPUT_ERROR_H_
