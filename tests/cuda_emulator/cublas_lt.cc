// Stand-ins for cuBLASLt: D = alpha * op(A) * op(B) + beta * C + bias on column-major matrices. The
// heuristic lists three algorithms, as demanding as the preferences allow. By the emulator's
// made-up time the second is the fastest.
//
// The library promises neither an epilogue for every shape nor that an algorithm takes another
// shape than its own. So here a D with an odd number of rows has no epilogue, and an algorithm
// takes only shapes that are no larger than its own and have the same parity.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <new>
#include <vector>

#include "tests/cuda_emulator/guarded_buffer.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/memory.h"
#include "tests/cuda_emulator/numbers.h"
#include "tests/cuda_emulator/streams.h"

namespace emulator = shoal::emulator;

struct cublasLtContext {
  int gpu;
};

namespace {

constexpr uint32_t kWidestLoad = 16;
constexpr uint64_t kWantedWorkspaceBytes = 4096;
constexpr int kAlgorithms = 3;
constexpr int kFastestRank = 1;

struct Layout {
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t leading;

  size_t bytes() const { return ((columns - 1) * leading + rows) * emulator::BytesOf(type); }
};

struct Operation {
  bool tf32 = false;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
  int32_t transform_a = CUBLAS_OP_N;
  int32_t transform_b = CUBLAS_OP_N;
};

struct Preference {
  uint64_t workspace_bytes = 0;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};  // For A, B, C and D in turn.
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
};

struct Algorithm {
  std::array<int64_t, 3> shape;  // The m, n and k that it was chosen for.
  Preference needs;
  uint32_t bias_alignment;
  int32_t rank = 0;  // The place in the heuristic's list.
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

// A matrix as its transform presents it.
struct Operand {
  Operand(Layout layout, int32_t transform)
      : type(layout.type), rows(layout.rows), columns(layout.columns), column_step(layout.leading) {
    if (transform == CUBLAS_OP_N) return;
    std::swap(rows, columns);
    std::swap(row_step, column_step);
  }
  int64_t Index(int64_t row, int64_t column) const { return row * row_step + column * column_step; }
  // Returns the values row after row, or column after column.
  std::vector<float> Read(const void* data, bool by_rows, bool tf32) const {
    std::vector<float> values;
    values.reserve(rows * columns);
    for (int64_t i = 0; i < rows * columns; ++i) {
      const float value = emulator::Read(
          type, data, by_rows ? Index(i / columns, i % columns) : Index(i % rows, i / rows));
      values.push_back(tf32 ? emulator::CutToTf32(value) : value);
    }
    return values;
  }

  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t row_step = 1;
  int64_t column_step;
};

// The headers declare handles as pointers to opaque words; ours point to the structs above.
template <typename T, typename Handle>
T& As(Handle handle) {
  return *reinterpret_cast<T*>(handle);
}

template <typename T, typename Opaque>
cublasStatus_t Init(Opaque* handle, size_t bytes, T value) {
  static_assert(sizeof(T) <= sizeof(Opaque));
  if (bytes < sizeof(Opaque)) return CUBLAS_STATUS_ALLOC_FAILED;
  new (handle) T(value);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
cublasStatus_t Set(T& attribute, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(static_cast<void*>(&attribute), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

struct Problem {
  Problem(cublasLtMatmulDesc_t operation, const std::array<cublasLtMatrixLayout_t, 4>& layouts)
      : settings(As<Operation>(operation)),
        a(As<Layout>(layouts[0]), As<Operation>(operation).transform_a),
        b(As<Layout>(layouts[1]), As<Operation>(operation).transform_b),
        c(As<Layout>(layouts[2]), CUBLAS_OP_N),
        d(As<Layout>(layouts[3]), CUBLAS_OP_N),
        valid(a.columns == b.rows && a.rows == d.rows && b.columns == d.columns &&
              c.rows == d.rows && c.columns == d.columns &&
              std::ranges::all_of(layouts, [](cublasLtMatrixLayout_t layout) {
                return As<Layout>(layout).leading >= As<Layout>(layout).rows;
              })) {}

  std::array<int64_t, 3> shape() const { return {d.rows, d.columns, a.columns}; }
  bool has_bias() const { return settings.epilogue == CUBLASLT_EPILOGUE_BIAS; }

  // Follows the manual's table of types, and the rule at the top of this file.
  bool IsSupported() const {
    if (a.type != b.type || c.type != d.type || (d.type != a.type && d.type != CUDA_R_32F)) {
      return false;
    }
    if (a.type == CUDA_R_16BF && !emulator::HasAmpere()) return false;
    if (settings.tf32 && a.type != CUDA_R_32F) return false;
    return !has_bias() || (d.type == a.type && d.rows % 2 == 0);
  }

  cublasStatus_t Check(const Algorithm& algorithm) const {
    if (!valid) return CUBLAS_STATUS_INVALID_VALUE;
    const auto fits = [](int64_t extent, int64_t own) {
      return extent <= own && extent % 2 == own % 2;
    };
    return IsSupported() && std::ranges::equal(shape(), algorithm.shape, fits)
               ? CUBLAS_STATUS_SUCCESS
               : CUBLAS_STATUS_NOT_SUPPORTED;
  }

  Operation settings;
  Operand a;
  Operand b;
  Operand c;
  Operand d;
  bool valid;
};

Algorithm Unpack(const cublasLtMatmulAlgo_t* packed) {
  emulator::Require(packed != nullptr, "a product with no algorithm is not emulated");
  Algorithm algorithm = {};
  std::memcpy(static_cast<void*>(&algorithm), packed, sizeof(algorithm));
  return algorithm;
}

// Whether a fault refuses a call that has passed every query.
bool IsRefused(const Problem& problem, const Algorithm& algorithm) {
  return emulator::HasFault(emulator::kNoCublas) ||
         (algorithm.rank == 0 && emulator::HasFault(emulator::kCublasFirstChoice)) ||
         (problem.shape() != algorithm.shape && emulator::HasFault(emulator::kCublasOtherShape)) ||
         (problem.has_bias() && emulator::HasFault(emulator::kCublasEpilogue));
}

void Multiply(const Problem& problem, float alpha, const void* a, const void* b, float beta,
              const void* c, void* d) {
  const bool tf32 =
      (problem.settings.tf32 && emulator::HasAmpere()) || emulator::HasFault(emulator::kTf32);
  const std::vector<float> left = problem.a.Read(a, /*by_rows=*/true, tf32);
  const std::vector<float> right = problem.b.Read(b, /*by_rows=*/false, tf32);
  const cudaDataType type = problem.d.type;
  const auto [m, n, k] = problem.shape();
  const bool drops_term =
      problem.settings.transform_b == CUBLAS_OP_T && emulator::HasFault(emulator::kDroppedTerm);
  const int64_t terms = drops_term ? k - 1 : k;
  for (int64_t column = 0; column < n; ++column) {
    for (int64_t row = 0; row < m; ++row) {
      double sum = 0;
      for (int64_t i = 0; i < terms; ++i) sum += left[row * k + i] * right[column * k + i];
      sum *= alpha;
      // With a beta of zero, C is not read.
      if (beta != 0) sum += beta * emulator::Read(type, c, problem.c.Index(row, column));
      if (problem.has_bias()) sum += emulator::Read(type, problem.settings.bias, row);
      emulator::Write(static_cast<float>(sum), type, d, problem.d.Index(row, column));
    }
  }
}

}  // namespace

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

const char* cublasLtGetStatusString(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_EXECUTION_FAILED) return "the function failed to launch on the GPU";
  return status == CUBLAS_STATUS_INVALID_VALUE ? "an unsupported value or parameter was passed"
                                               : "the requested functionality is not supported";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new cublasLtContext{emulator::CurrentGpu()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  const auto lock = emulator::Lock();
  emulator::FinishAll(handle->gpu);
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t bytes,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t leading) {
  emulator::Require(type == CUDA_R_32F || type == CUDA_R_16BF || type == CUDA_R_16F,
                    "this type is not emulated");
  return Init(layout, bytes,
              Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t bytes,
                                               cublasComputeType_t compute, cudaDataType_t scale) {
  const bool tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  emulator::Require((tf32 || compute == CUBLAS_COMPUTE_32F) && scale == CUDA_R_32F,
                    "only sums in fp32 are emulated");
  return Init(operation, bytes, Operation{.tf32 = tf32});
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return Set(As<Operation>(operation).transform_a, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return Set(As<Operation>(operation).transform_b, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return Set(As<Operation>(operation).epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return Set(As<Operation>(operation).bias, value, bytes);
    default:
      emulator::Die("this attribute of a product is not emulated");
  }
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference,
                                                     size_t bytes) {
  return Init(preference, bytes, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  auto& preference = As<Preference>(handle);
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
    return Set(preference.workspace_bytes, value, bytes);
  }
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
    return Set(preference.reductions, value, bytes);
  }
  const size_t matrix = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  emulator::Require(matrix < preference.alignments.size(), "this preference is not emulated");
  return Set(preference.alignments[matrix], value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* found) {
  const Problem problem(operation, {a, b, c, d});
  if (wanted < 1 || !problem.valid) return CUBLAS_STATUS_INVALID_VALUE;
  ++emulator::algorithm_searches;
  *found = 0;
  if (!problem.IsSupported()) return CUBLAS_STATUS_NOT_SUPPORTED;
  const uintptr_t bias = reinterpret_cast<uintptr_t>(problem.settings.bias) | kWidestLoad;
  Algorithm algorithm = {problem.shape(), As<Preference>(preference),
                         uint32_t{1} << std::countr_zero(bias)};
  Preference& needs = algorithm.needs;
  emulator::Require(
      problem.d.type == CUDA_R_32F || needs.reductions == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
      "a split sum might be added in 16 bits");
  needs.workspace_bytes = std::min(needs.workspace_bytes, kWantedWorkspaceBytes);
  for (uint32_t& alignment : needs.alignments) alignment = std::min(alignment, kWidestLoad);
  *found = std::min(wanted, kAlgorithms);
  for (int rank = 0; rank < *found; ++rank) {
    algorithm.rank = rank;
    results[rank] = {.workspaceSize = needs.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
    std::memcpy(&results[rank].algo, &algorithm, sizeof(algorithm));
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                                       cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                       cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                       const cublasLtMatmulAlgo_t* chosen,
                                       cublasLtMatmulHeuristicResult_t* result) {
  const Algorithm algorithm = Unpack(chosen);
  result->workspaceSize = algorithm.needs.workspace_bytes;
  return Problem(operation, {a, b, c, d}).Check(algorithm);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  const auto lock = emulator::Lock();
  const int gpu = emulator::GpuOf(stream);
  emulator::Require(gpu == handle->gpu && gpu == emulator::CurrentGpu(),
                    "cublasLtMatmul's handle and stream are not both of the current GPU");
  const Algorithm algorithm = Unpack(chosen);
  const std::array layouts = {a_layout, b_layout, c_layout, d_layout};
  const Problem problem(operation, layouts);
  const size_t used_bytes = algorithm.needs.workspace_bytes;
  if (workspace_bytes < used_bytes) return CUBLAS_STATUS_INVALID_VALUE;
  if (problem.Check(algorithm) != CUBLAS_STATUS_SUCCESS) return problem.Check(algorithm);
  if (IsRefused(problem, algorithm)) return CUBLAS_STATUS_NOT_SUPPORTED;

  const std::array<const void*, 4> matrices = {a, b, c, d};
  for (size_t i = 0; i < matrices.size(); ++i) {
    emulator::RequireMemory(gpu, matrices[i], As<Layout>(layouts[i]).bytes(),
                            algorithm.needs.alignments[i], "a matrix of cublasLtMatmul");
  }
  if (problem.has_bias()) {
    emulator::RequireMemory(gpu, problem.settings.bias,
                            problem.d.rows * emulator::BytesOf(problem.d.type),
                            algorithm.bias_alignment, "the bias of cublasLtMatmul");
  } else {
    emulator::Require(problem.settings.epilogue == CUBLASLT_EPILOGUE_DEFAULT,
                      "this epilogue is not emulated");
  }
  if (workspace_bytes > 0) {
    emulator::RequireMemory(gpu, workspace, workspace_bytes, 256, "cublasLtMatmul's workspace");
  }
  const float product_scale = *static_cast<const float*>(alpha);
  const float c_scale = *static_cast<const float*>(beta);
  emulator::Enqueue(stream, "cublasLtMatmul", [=] {
    emulator::Poison({static_cast<std::byte*>(workspace), used_bytes});
    Multiply(problem, product_scale, a, b, c_scale, c, d);
  });
  if (algorithm.rank != kFastestRank) emulator::Enqueue(stream, "a slow algorithm's delay", [] {});
  ++emulator::queued_products;
  emulator::last_product_rank = algorithm.rank;
  return algorithm.rank == 0 && emulator::HasFault(emulator::kLateFailure)
             ? CUBLAS_STATUS_EXECUTION_FAILED
             : CUBLAS_STATUS_SUCCESS;
}
