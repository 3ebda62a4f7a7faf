// Defines the functions of cuDNN that the plug-in calls, and forwards them to a library that is
// loaded at the first call. So a model without convolutions trains where cuDNN is not installed.
// There cudnnGetVersion returns 0, and the others fail.
#include <cudnn.h>
#include <dlfcn.h>

static_assert(CUDNN_MAJOR == 9, "the library's name and these signatures are those of cuDNN 9");

namespace {

// Returns null if the library or the function is missing. dlopen searches where the linker would
// have, which includes the plug-in's own run path.
void* FindSymbol(const char* name) {
  static void* const library = dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_LOCAL);
  return library == nullptr ? nullptr : dlsym(library, name);
}

template <typename Function>
Function* Find(const char* name) {
  return reinterpret_cast<Function*>(FindSymbol(name));
}

}  // namespace

#define FORWARD(name, ...)                                   \
  static auto* const function = Find<decltype(name)>(#name); \
  return function == nullptr ? CUDNN_STATUS_NOT_INITIALIZED : function(__VA_ARGS__)

size_t cudnnGetVersion() {
  static auto* const function = Find<decltype(cudnnGetVersion)>("cudnnGetVersion");
  return function == nullptr ? 0 : function();
}

const char* cudnnGetErrorString(cudnnStatus_t status) {
  static auto* const function = Find<decltype(cudnnGetErrorString)>("cudnnGetErrorString");
  return function == nullptr ? "cuDNN cannot be loaded" : function(status);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { FORWARD(cudnnCreate, handle); }

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { FORWARD(cudnnDestroy, handle); }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream_id) {
  FORWARD(cudnnSetStream, handle, stream_id);
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor_desc) {
  FORWARD(cudnnCreateTensorDescriptor, tensor_desc);
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor_desc,
                                         cudnnTensorFormat_t format, cudnnDataType_t data_type,
                                         int n, int c, int h, int w) {
  FORWARD(cudnnSetTensor4dDescriptor, tensor_desc, format, data_type, n, c, h, w);
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor_desc) {
  FORWARD(cudnnDestroyTensorDescriptor, tensor_desc);
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filter_desc) {
  FORWARD(cudnnCreateFilterDescriptor, filter_desc);
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter_desc,
                                         cudnnDataType_t data_type, cudnnTensorFormat_t format,
                                         int k, int c, int h, int w) {
  FORWARD(cudnnSetFilter4dDescriptor, filter_desc, data_type, format, k, c, h, w);
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter_desc) {
  FORWARD(cudnnDestroyFilterDescriptor, filter_desc);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* conv_desc) {
  FORWARD(cudnnCreateConvolutionDescriptor, conv_desc);
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t conv_desc) {
  FORWARD(cudnnDestroyConvolutionDescriptor, conv_desc);
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t conv_desc,
                                          cudnnMathType_t math_type) {
  FORWARD(cudnnSetConvolutionMathType, conv_desc, math_type);
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t conv_desc,
                                            int group_count) {
  FORWARD(cudnnSetConvolutionGroupCount, conv_desc, group_count);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t conv_desc, int pad_h,
                                              int pad_w, int u, int v, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute_type) {
  FORWARD(cudnnSetConvolution2dDescriptor, conv_desc, pad_h, pad_w, u, v, dilation_h, dilation_w,
          mode, compute_type);
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t src_desc, cudnnFilterDescriptor_t filter_desc,
    cudnnConvolutionDescriptor_t conv_desc, cudnnTensorDescriptor_t dest_desc,
    int requested_algo_count, int* returned_algo_count,
    cudnnConvolutionFwdAlgoPerf_t* perf_results) {
  FORWARD(cudnnGetConvolutionForwardAlgorithm_v7, handle, src_desc, filter_desc, conv_desc,
          dest_desc, requested_algo_count, returned_algo_count, perf_results);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x_desc, cudnnFilterDescriptor_t w_desc,
    cudnnConvolutionDescriptor_t conv_desc, cudnnTensorDescriptor_t y_desc,
    cudnnConvolutionFwdAlgo_t algo, size_t* size_in_bytes) {
  FORWARD(cudnnGetConvolutionForwardWorkspaceSize, handle, x_desc, w_desc, conv_desc, y_desc, algo,
          size_in_bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x_desc, const void* x,
                                      cudnnFilterDescriptor_t w_desc, const void* w,
                                      cudnnConvolutionDescriptor_t conv_desc,
                                      cudnnConvolutionFwdAlgo_t algo, void* work_space,
                                      size_t work_space_size_in_bytes, const void* beta,
                                      cudnnTensorDescriptor_t y_desc, void* y) {
  FORWARD(cudnnConvolutionForward, handle, alpha, x_desc, x, w_desc, w, conv_desc, algo, work_space,
          work_space_size_in_bytes, beta, y_desc, y);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t filter_desc, cudnnTensorDescriptor_t diff_desc,
    cudnnConvolutionDescriptor_t conv_desc, cudnnTensorDescriptor_t grad_desc,
    int requested_algo_count, int* returned_algo_count,
    cudnnConvolutionBwdDataAlgoPerf_t* perf_results) {
  FORWARD(cudnnGetConvolutionBackwardDataAlgorithm_v7, handle, filter_desc, diff_desc, conv_desc,
          grad_desc, requested_algo_count, returned_algo_count, perf_results);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w_desc, cudnnTensorDescriptor_t dy_desc,
    cudnnConvolutionDescriptor_t conv_desc, cudnnTensorDescriptor_t dx_desc,
    cudnnConvolutionBwdDataAlgo_t algo, size_t* size_in_bytes) {
  FORWARD(cudnnGetConvolutionBackwardDataWorkspaceSize, handle, w_desc, dy_desc, conv_desc, dx_desc,
          algo, size_in_bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t w_desc, const void* w,
                                           cudnnTensorDescriptor_t dy_desc, const void* dy,
                                           cudnnConvolutionDescriptor_t conv_desc,
                                           cudnnConvolutionBwdDataAlgo_t algo, void* work_space,
                                           size_t work_space_size_in_bytes, const void* beta,
                                           cudnnTensorDescriptor_t dx_desc, void* dx) {
  FORWARD(cudnnConvolutionBackwardData, handle, alpha, w_desc, w, dy_desc, dy, conv_desc, algo,
          work_space, work_space_size_in_bytes, beta, dx_desc, dx);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t src_desc, cudnnTensorDescriptor_t diff_desc,
    cudnnConvolutionDescriptor_t conv_desc, cudnnFilterDescriptor_t grad_desc,
    int requested_algo_count, int* returned_algo_count,
    cudnnConvolutionBwdFilterAlgoPerf_t* perf_results) {
  FORWARD(cudnnGetConvolutionBackwardFilterAlgorithm_v7, handle, src_desc, diff_desc, conv_desc,
          grad_desc, requested_algo_count, returned_algo_count, perf_results);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x_desc, cudnnTensorDescriptor_t dy_desc,
    cudnnConvolutionDescriptor_t conv_desc, cudnnFilterDescriptor_t grad_desc,
    cudnnConvolutionBwdFilterAlgo_t algo, size_t* size_in_bytes) {
  FORWARD(cudnnGetConvolutionBackwardFilterWorkspaceSize, handle, x_desc, dy_desc, conv_desc,
          grad_desc, algo, size_in_bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                             cudnnTensorDescriptor_t x_desc, const void* x,
                                             cudnnTensorDescriptor_t dy_desc, const void* dy,
                                             cudnnConvolutionDescriptor_t conv_desc,
                                             cudnnConvolutionBwdFilterAlgo_t algo, void* work_space,
                                             size_t work_space_size_in_bytes, const void* beta,
                                             cudnnFilterDescriptor_t dw_desc, void* dw) {
  FORWARD(cudnnConvolutionBackwardFilter, handle, alpha, x_desc, x, dy_desc, dy, conv_desc, algo,
          work_space, work_space_size_in_bytes, beta, dw_desc, dw);
}
