#include "worker/tasks/holdout/key_filter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "absl/log/check.h"
#include "worker/io/files/fingerprint.h"

namespace shoal::holdout {
namespace {

constexpr int64_t kLeastBytesPerKey = 3;
constexpr int64_t kMaxProbes = 16;

}  // namespace

KeyFilter KeyFilter::Of(absl::Span<const uint64_t> keys) {
  const int64_t count = std::max<int64_t>(std::ssize(keys), 1);
  const uint64_t bytes =
      std::bit_ceil<uint64_t>(std::clamp(count * kLeastBytesPerKey, kMinBytes, kMaxBytes));
  const int64_t best_probes =
      std::llround(std::numbers::ln2 * 8 * static_cast<double>(bytes) / static_cast<double>(count));
  KeyFilter filter(std::string(bytes, '\0'), std::clamp<int64_t>(best_probes, 1, kMaxProbes));
  for (const uint64_t key : keys) {
    for (int probe = 0; probe < filter.probes_; ++probe) {
      const uint64_t bit = filter.BitOf(key, probe);
      filter.bits_[bit / 8] |= static_cast<char>(1 << (bit % 8));
    }
  }
  return filter;
}

std::optional<KeyFilter> KeyFilter::FromParts(std::string bits, int64_t probes) {
  if (std::ssize(bits) < kMinBytes || std::ssize(bits) > kMaxBytes ||
      !std::has_single_bit(bits.size()) || probes < 1 || probes > kMaxProbes) {
    return std::nullopt;
  }
  return KeyFilter(std::move(bits), static_cast<int>(probes));
}

bool KeyFilter::Contains(uint64_t key) const {
  for (int probe = 0; probe < probes_; ++probe) {
    const uint64_t bit = BitOf(key, probe);
    if ((static_cast<uint8_t>(bits_[bit / 8]) >> (bit % 8) & 1) == 0) return false;
  }
  return true;
}

double KeyFilter::FalseMatchRate() const {
  double ones = 0;
  for (const char byte : bits_) ones += std::popcount(static_cast<uint8_t>(byte));
  return std::pow(ones / 8 / static_cast<double>(bits_.size()), probes_);
}

void KeyFilter::Halve() {
  CHECK_GT(std::ssize(bits_), kMinBytes);
  const size_t half = bits_.size() / 2;
  for (size_t i = 0; i < half; ++i) bits_[i] |= bits_[half + i];
  bits_.resize(half);
}

uint64_t KeyFilter::BitOf(uint64_t key, int probe) const {
  return FingerprintOf(std::array<uint64_t, 2>{key, static_cast<uint64_t>(probe)}) &
         (8 * bits_.size() - 1);
}

}  // namespace shoal::holdout
