// What most files include of the libraries, for tools/lint to parse once. Nothing includes this.
#ifndef TOOLS_BUILD_COMMON_HEADERS_H_
#define TOOLS_BUILD_COMMON_HEADERS_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/log/check.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"

#endif  // TOOLS_BUILD_COMMON_HEADERS_H_
