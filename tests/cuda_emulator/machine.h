// The emulated machine. Its settings are in the environment, so that they reach a plug-in inside
// another process, and are read at each use, so that a test can change them:
//
//   SHOAL_EMULATED_GPUS   How many GPUs there are; 1 if unset.
//   SHOAL_EMULATED_MODEL  t4 for compute capability 7.5; 8.0 if unset.
//   SHOAL_EMULATED_MIB    The memory of each; 8192 if unset.
//   SHOAL_EMULATED_ORDER  The order in which blocks, warps and lanes run: forward or reverse. If
//                         unset, each launch draws one.
//   SHOAL_EMULATED_FAULT  One of the faults below.
//
// What NVIDIA's libraries refuse, the emulator refuses with their error code. What is undefined on
// hardware, or is not emulated, ends the process with a message.
#ifndef TESTS_CUDA_EMULATOR_MACHINE_H_
#define TESTS_CUDA_EMULATOR_MACHINE_H_

#include <atomic>
#include <cstddef>
#include <string_view>

#include "common/base/mutex.h"

namespace shoal::emulator {

inline constexpr std::string_view kNoDriver = "no_driver";
inline constexpr std::string_view kOldDriver = "old_driver";
inline constexpr std::string_view kOldGpu = "old_gpu";  // The first GPU only.
inline constexpr std::string_view kHang = "hang";       // No stream makes progress.
inline constexpr std::string_view kTf32 = "tf32";       // cuBLASLt rounds its operands to TF32.
// cuBLASLt leaves out the last term of each product whose B is transposed: a weight's gradient
// then lacks one token.
inline constexpr std::string_view kDroppedTerm = "dropped_term";
inline constexpr std::string_view kNoCublas = "no_cublas";  // Every product is refused.
inline constexpr std::string_view kNoCudnn = "no_cudnn";    // Every call of cuDNN fails.
// With each of the next six, some algorithms pass every query and are refused when called.
inline constexpr std::string_view kCublasFirstChoice = "cublas_first_choice";
// cuBLASLt's algorithms fail for any shape but the one that they were found for.
inline constexpr std::string_view kCublasOtherShape = "cublas_other_shape";
// Products that add a bias fail.
inline constexpr std::string_view kCublasEpilogue = "cublas_epilogue";
inline constexpr std::string_view kCudnnFirstChoice = "cudnn_first_choice";
// Convolutions of 16-bit images fail.
inline constexpr std::string_view kCudnn16Bits = "cudnn_16_bits";
// cuDNN refuses every convolution.
inline constexpr std::string_view kCudnnRefusal = "cudnn_refusal";
inline constexpr std::string_view kCudnnNoList = "cudnn_no_list";  // cuDNN lists no algorithms.
// The first choice of cuBLASLt and of cuDNN writes its result, and then reports a failure.
inline constexpr std::string_view kLateFailure = "late_failure";
inline constexpr std::string_view kNcclError = "nccl_error";  // A sum hangs, and NCCL says so.
inline constexpr std::string_view kNcclHang = "nccl_hang";    // A sum hangs silently.
inline constexpr std::string_view kNcclWrongSum = "nccl_wrong_sum";
inline constexpr std::string_view kNoPinning = "no_pinning";  // cudaHostRegister fails.
// The GPUs lack cudaHostRegisterReadOnly.
inline constexpr std::string_view kNoReadOnlyPinning = "no_read_only_pinning";
// From the launch that SHOAL_EMULATED_CRASH_AT counts, or the next if that is unset, the last GPU
// does nothing and its streams report an illegal address.
inline constexpr std::string_view kCrash = "crash";

bool HasFault(std::string_view fault);
int GpuCount();
// Whether the GPUs have compute capability 8.0, which brings bf16 and TF32.
bool HasAmpere();
size_t BytesOfGpu();
// Counts a launch on `gpu`, for kCrash and queued_kernels.
void NoteLaunch(int gpu);
bool HasCrashed(int gpu);
// Whether the next launch runs its threads in reverse. Call once for each launch.
bool NextOrderIsReverse();

// How often cuBLASLt or cuDNN has been asked to find an algorithm.
inline std::atomic<int> algorithm_searches = 0;
// How many products cuBLASLt has queued, and where the last one's algorithm stood in its list.
inline std::atomic<int> queued_products = 0;
inline std::atomic<int> last_product_rank = 0;
// How many kernels of ours, and how many convolutions of cuDNN, have been queued.
inline std::atomic<int> queued_kernels = 0;
inline std::atomic<int> queued_convolutions = 0;

// The calling thread's GPU, as cudaSetDevice sets it.
int& CurrentGpu();

// Guards all of the emulator's streams, memory and communicators. Every entry point that touches
// them holds it, so any thread may call those, but they may not call one another.
[[nodiscard]] MutexLock Lock();

[[noreturn]] void Die(std::string_view message);
inline void Require(bool condition, std::string_view message) {
  if (!condition) Die(message);
}

}  // namespace shoal::emulator

#endif  // TESTS_CUDA_EMULATOR_MACHINE_H_
