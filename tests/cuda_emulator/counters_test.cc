#include "tests/cuda_emulator/counters.h"

#include <unistd.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "gtest/gtest.h"
#include "tests/cuda_emulator/scoped_variable.h"

namespace shoal::emulator {
namespace {

TEST(EmulatorCounters, CountCopiesAndRunsOfQueriesInTheProcessAndInAFile) {
  const std::string folder = testing::TempDir();
  const ScopedVariable variable("SHOAL_EMULATED_COUNTERS", folder);
  cudaStream_t stream = nullptr;
  void* device = nullptr;
  void* host = nullptr;
  cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0);
  cudaMalloc(&device, 64);
  cudaHostAlloc(&host, 64, cudaHostAllocPortable);
  const Counters before = ReadCounters();

  cudaMemcpyAsync(device, host, 64, cudaMemcpyHostToDevice, stream);
  EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  EXPECT_EQ(cudaStreamQuery(stream), cudaSuccess);
  EXPECT_EQ(cudaStreamQuery(stream), cudaSuccess);
  EXPECT_EQ(ReadCounters().waits, before.waits + 1);
  cudaMemcpyAsync(host, device, 8, cudaMemcpyDeviceToHost, stream);
  cudaFree(device);
  cudaFreeHost(host);
  cudaStreamDestroy(stream);

  EXPECT_EQ(ReadFile(absl::StrCat(folder, "/", getpid(), ".json"), 1000).value(),
            absl::StrCat(R"({"bytes_to_devices": )", before.bytes_to_devices + 64,
                         R"(, "bytes_to_host": )", before.bytes_to_host + 8, R"(, "waits": )",
                         before.waits + 2, "}"));
}

}  // namespace
}  // namespace shoal::emulator
