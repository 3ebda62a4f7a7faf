// Philox4x32-10 (Salmon et al. 2011), the source of all randomness in a job. It is a pure function
// of key and counter, so any process or GPU thread draws the same numbers and no state is stored.
#ifndef COMMON_BASE_PHILOX_H_
#define COMMON_BASE_PHILOX_H_

#include <array>
#include <cstdint>

namespace shoal {

using PhiloxKey = std::array<uint32_t, 2>;
using PhiloxBlock = std::array<uint32_t, 4>;

inline constexpr int kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxMultiplier0 = 0xD2511F53;
inline constexpr uint32_t kPhiloxMultiplier1 = 0xCD9E8D57;
inline constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9;
inline constexpr uint32_t kPhiloxKeyStep1 = 0xBB67AE85;

// Philox is constexpr so that CUDA kernels can call it too.
constexpr PhiloxBlock Philox(PhiloxKey key, PhiloxBlock counter) {
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t product0 = uint64_t{kPhiloxMultiplier0} * counter[0];
    const uint64_t product1 = uint64_t{kPhiloxMultiplier1} * counter[2];
    counter = {static_cast<uint32_t>(product1 >> 32) ^ counter[1] ^ key[0],
               static_cast<uint32_t>(product1),
               static_cast<uint32_t>(product0 >> 32) ^ counter[3] ^ key[1],
               static_cast<uint32_t>(product0)};
    key = {key[0] + kPhiloxKeyStep0, key[1] + kPhiloxKeyStep1};
  }
  return counter;
}

// What random numbers are for. Each purpose has its own key, so their counters cannot collide.
// The values are part of what a seed means: never renumber them.
enum class RandomPurpose : uint32_t {
  kInitialWeights = 1,
  kShuffle = 2,
  kDropout = 3,
  kHoldout = 4,
  kMaskedPositions = 5,
  kMaskedTokens = 6,
  kSentencePairs = 7,
  kNextSentence = 8,
  kAugmentation = 9,
  kExternalSeeds = 10,
  kInitialRows = 11,
  kGradientRounding = 12,
};

constexpr PhiloxKey KeyFor(uint64_t seed, RandomPurpose purpose) {
  const PhiloxBlock block = Philox({static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)},
                                   {static_cast<uint32_t>(purpose), 0, 0, 0});
  return {block[0], block[1]};
}

}  // namespace shoal

#endif  // COMMON_BASE_PHILOX_H_
