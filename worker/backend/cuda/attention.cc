#include "worker/backend/cuda/attention.h"

#include "common/base/status_macros.h"
#include "worker/backend/cuda/errors.h"
#include "worker/backend/cuda/kernels/kernels.h"

namespace shoal {
namespace {

int64_t ContextSize(AttentionShape shape) {
  return int64_t{shape.tokens} * shape.heads * shape.head_size;
}

// Where a plain kernel is to write what belongs in `values`.
absl::StatusOr<float*> RoomFor(int64_t count, Values values, Scratch& scratch) {
  if (values.dtype() == Dtype::kFp32) return values.floats();
  return scratch.Reserve(count);
}

}  // namespace

absl::Status Attention::Forward(AttentionShape shape, ConstValues qkv, Dropout dropout,
                                AttentionState state) {
  if (kernels::CanFuseAttention(shape, {qkv, state.context})) {
    return ToStatus(kernels::FusedAttentionForward(stream_.handle(), shape, qkv, dropout, state),
                    "FusedAttentionForward");
  }
  const int64_t count = ContextSize(shape);
  ASSIGN_OR_RETURN(const float* wide_qkv, Widened(3 * count, qkv, qkv_));
  ASSIGN_OR_RETURN(float* context, RoomFor(count, state.context, context_));
  RETURN_IF_ERROR(ToStatus(kernels::PlainAttentionForward(stream_.handle(), shape, wide_qkv,
                                                          dropout, {context, state.log_sum_exp}),
                           "PlainAttentionForward"));
  return Copy(count, context, state.context);
}

absl::Status Attention::Backward(AttentionShape shape, ConstValues qkv, Dropout dropout,
                                 AttentionState state, ConstValues d_context, Values d_qkv) {
  ASSIGN_OR_RETURN(float* means, means_.Reserve(int64_t{shape.tokens} * shape.heads));
  if (kernels::CanFuseAttention(shape, {qkv, state.context, d_context, d_qkv})) {
    return ToStatus(kernels::FusedAttentionBackward(stream_.handle(), shape, qkv, dropout, state,
                                                    d_context, means, d_qkv),
                    "FusedAttentionBackward");
  }
  const int64_t count = ContextSize(shape);
  ASSIGN_OR_RETURN(const float* wide_qkv, Widened(3 * count, qkv, qkv_));
  ASSIGN_OR_RETURN(const float* wide_d_context, Widened(count, d_context, d_context_));
  ASSIGN_OR_RETURN(float* context, RoomFor(count, state.context, context_));
  RETURN_IF_ERROR(Copy(count, state.context, context));
  ASSIGN_OR_RETURN(float* result, RoomFor(3 * count, d_qkv, d_qkv_));
  RETURN_IF_ERROR(ToStatus(
      kernels::PlainAttentionBackward(stream_.handle(), shape, wide_qkv, dropout,
                                      {context, state.log_sum_exp}, wide_d_context, means, result),
      "PlainAttentionBackward"));
  return Copy(3 * count, result, d_qkv);
}

absl::StatusOr<const float*> Attention::Widened(int64_t count, ConstValues values,
                                                Scratch& scratch) {
  if (values.dtype() == Dtype::kFp32) return values.floats();
  ASSIGN_OR_RETURN(float* copy, scratch.Reserve(count));
  RETURN_IF_ERROR(Copy(count, values, copy));
  return copy;
}

absl::Status Attention::Copy(int64_t count, ConstValues from, Values to) {
  if (from.data() == to.data()) return absl::OkStatus();
  return ToStatus(kernels::Convert(stream_.handle(), count, from, to), "Convert");
}

}  // namespace shoal
