#include "worker/backend/cuda/attention.h"

#include <algorithm>

#include "common/base/status_macros.h"
#include "worker/backend/cuda/errors.h"
#include "worker/backend/cuda/kernels/kernels.h"

namespace shoal::cuda {
namespace {

int64_t ContextSize(AttentionShape shape) {
  return int64_t{shape.tokens} * shape.heads * shape.head_size;
}

}  // namespace

absl::Status Attention::Forward(AttentionShape shape, ConstValues qkv, Dropout dropout,
                                AttentionState state) {
  if (kernels::CanFuseAttention(shape, {qkv, state.context})) {
    return ToStatus(kernels::FusedAttentionForward(stream_.handle(), shape, qkv, dropout, state),
                    "FusedAttentionForward");
  }
  const int64_t count = ContextSize(shape);
  ASSIGN_OR_RETURN(qkv, qkv_.Readable(3 * count, qkv, Dtype::kFp32));
  ASSIGN_OR_RETURN(const Values context, context_.Writable(count, state.context, Dtype::kFp32));
  RETURN_IF_ERROR(ToStatus(kernels::PlainAttentionForward(stream_.handle(), shape, qkv.floats(),
                                                          dropout, {context, state.log_sum_exp}),
                           "PlainAttentionForward"));
  return ConvertIfApart(stream_, count, context, state.context);
}

absl::Status Attention::Backward(AttentionShape shape, ConstValues qkv, Dropout dropout,
                                 AttentionState state, ConstValues d_context, Values d_qkv,
                                 float* d_bias) {
  if (kernels::CanFuseAttention(shape, {qkv, state.context, d_context, d_qkv})) {
    ASSIGN_OR_RETURN(float* scratch, scratch_.Reserve(kernels::FusedAttentionScratch(shape)));
    return ToStatus(kernels::FusedAttentionBackward(stream_.handle(), shape, qkv, dropout, state,
                                                    d_context, scratch, d_qkv, d_bias),
                    "FusedAttentionBackward");
  }
  const int64_t count = ContextSize(shape);
  ASSIGN_OR_RETURN(qkv, qkv_.Readable(3 * count, qkv, Dtype::kFp32));
  ASSIGN_OR_RETURN(d_context, d_context_.Readable(count, d_context, Dtype::kFp32));
  ASSIGN_OR_RETURN(const Values context, context_.Writable(count, state.context, Dtype::kFp32));
  RETURN_IF_ERROR(ConvertIfApart(stream_, count, state.context, context));
  ASSIGN_OR_RETURN(const Values result, d_qkv_.Writable(3 * count, d_qkv, Dtype::kFp32));
  const int columns = 3 * shape.heads * shape.head_size;
  ASSIGN_OR_RETURN(float* scratch,
                   scratch_.Reserve(std::max(int64_t{shape.tokens} * shape.heads,
                                             kernels::ColumnSumScratch(shape.tokens, columns))));
  RETURN_IF_ERROR(
      ToStatus(kernels::PlainAttentionBackward(stream_.handle(), shape, qkv.floats(), dropout,
                                               {context, state.log_sum_exp}, d_context.floats(),
                                               scratch, result.floats()),
               "PlainAttentionBackward"));
  if (d_bias != nullptr) {
    RETURN_IF_ERROR(ToStatus(kernels::AddColumnSums(stream_.handle(), shape.tokens, columns,
                                                    columns, result, scratch, d_bias),
                             "AddColumnSums"));
  }
  return ConvertIfApart(stream_, 3 * count, result, d_qkv);
}

}  // namespace shoal::cuda
