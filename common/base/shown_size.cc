#include "common/base/shown_size.h"

#include <array>

#include "absl/strings/str_format.h"

namespace shoal {

std::string ShownSize(double bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB"};
  size_t unit = 0;
  bytes /= 1024;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return absl::StrFormat("%.1f %s", bytes, kUnits[unit]);
}

}  // namespace shoal
