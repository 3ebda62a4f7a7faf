#ifndef WORKER_IO_FILES_FINGERPRINT_H_
#define WORKER_IO_FILES_FINGERPRINT_H_

#include <xxhash.h>

#include <cstdint>

namespace shoal {

// Continues `hash`, which is the fingerprint of earlier containers.
template <typename... Containers>
uint64_t FingerprintAfter(uint64_t hash, const Containers&... containers) {
  ((hash =
        XXH3_64bits_withSeed(containers.data(), containers.size() * sizeof(containers[0]), hash)),
   ...);
  return hash;
}

// A hash of contiguous containers of integers, the same in every process.
template <typename... Containers>
uint64_t FingerprintOf(const Containers&... containers) {
  return FingerprintAfter(0, containers...);
}

}  // namespace shoal

#endif  // WORKER_IO_FILES_FINGERPRINT_H_
