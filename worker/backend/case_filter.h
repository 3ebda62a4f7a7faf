#ifndef WORKER_BACKEND_CASE_FILTER_H_
#define WORKER_BACKEND_CASE_FILTER_H_

#include <fnmatch.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "common/tensors/precision.h"

namespace shoal {

// Selects the cases that `shoal doctor` checks or times.
struct CaseFilter {
  // A case is taken if a part of its name matches one of these, or if there are none. They have the
  // shell's wildcards, and ignore letter case.
  std::vector<std::string> patterns;
  std::optional<Precision> precision;

  bool Takes(const std::string& name) const {
    return patterns.empty() || std::ranges::any_of(patterns, [&](const std::string& pattern) {
             return fnmatch(("*" + pattern + "*").c_str(), name.c_str(), FNM_CASEFOLD) == 0;
           });
  }
};

}  // namespace shoal

#endif  // WORKER_BACKEND_CASE_FILTER_H_
