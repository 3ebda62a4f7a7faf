// Cases for CompareDevices. Together they call every operation of Device, each in all its modes.
#ifndef WORKER_BACKEND_CONFORMANCE_CASES_H_
#define WORKER_BACKEND_CONFORMANCE_CASES_H_

#include <vector>

#include "common/config/model_config.h"
#include "models/device.h"
#include "models/encoder/bert_config.h"
#include "worker/backend/conformance/comparison.h"

namespace shoal::conformance {

Case ZeroCase(int count);
// Indices repeat if `table_rows` is small.
Case RowsCase(int rows, int columns, int table_rows);
Case ScaleCase(int count);
Case ConvertCase(int count);
Case LinearCase(LinearShape shape);
Case ActivationCase(Activation activation, int count);
Case DropoutCase(int rows, int columns, float rate);
Case LayerNormCase(int rows, int columns, float rate);
Case AttentionCase(const std::vector<int>& lengths, int heads, int head_size, float rate);
Case PixelsCase(ImageShape shape);
Case ConvolutionCase(ConvolutionShape shape);
Case BatchNormCase(ImageShape shape, Clamp clamp, bool with_residual);
// Many windows hold ties.
Case PoolingCase(PoolShape shape);
Case CrossEntropyCase(int rows, int classes);
Case DecodeCase(int rows, int outputs);
Case SpanCrossEntropyCase(const std::vector<int>& lengths);
Case ValueLossCase(ValueLoss loss, int rows, int columns);
// Rows hold ties.
Case ArgMaxCase(int rows, int columns);

// Cases that run once or twice each operation that models of this `input` use, quickly enough for
// each start of a worker. kUnknown stands for all models.
std::vector<Case> QuickCases(Modality input = Modality::kUnknown);

// Cases that run every operation at the sizes where its kernels take another path.
std::vector<Case> ThoroughCases();

// Cases for a layer of `bert` over `samples` samples of `length` tokens, and for its widest product
// over `most_samples` too.
std::vector<Case> BertCases(const BertConfig& bert, int length, int samples, int most_samples);

}  // namespace shoal::conformance

#endif  // WORKER_BACKEND_CONFORMANCE_CASES_H_
