#ifndef TESTS_SIMULATOR_RANDOM_H_
#define TESTS_SIMULATOR_RANDOM_H_

#include <cmath>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string_view>

#include "absl/time/time.h"

namespace shoal::simulator {

// SplitMix64's finaliser.
constexpr uint64_t Mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

// Hashes a whole number of 32-bit words. Unlike absl::Hash, it gives the same in every process.
inline uint64_t Digest(std::string_view bytes) {
  uint64_t digest = 0;
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint32_t)) {
    uint32_t word;
    std::memcpy(&word, bytes.data() + at, sizeof(word));
    digest += (word + uint64_t{1}) * (at * 0x9e3779b97f4a7c15 + 1);
  }
  return Mix(digest);
}

// The standard distributions differ between libraries, and a seed must mean the same everywhere.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(Mix(seed)) {}

  uint64_t Bits() { return Mix(state_ += 0x9e3779b97f4a7c15); }
  // Draws from `low` to `high`, both included.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(Bits() % (high - low + 1));
  }
  double Fraction() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }
  bool Chance(double probability) { return Fraction() < probability; }

  // Each order of magnitude is as likely as any other.
  double Spread(double low, double high) { return low * std::pow(high / low, Fraction()); }
  absl::Duration Seconds(double low, double high) { return absl::Seconds(Spread(low, high)); }

  template <typename T>
  T OneOf(std::initializer_list<T> values) {
    return values.begin()[Bits() % values.size()];
  }

 private:
  uint64_t state_;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_RANDOM_H_
