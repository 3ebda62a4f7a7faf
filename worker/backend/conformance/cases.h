// Cases for CompareDevices. Together they call every operation of Device, each in all its modes.
#ifndef WORKER_BACKEND_CONFORMANCE_CASES_H_
#define WORKER_BACKEND_CONFORMANCE_CASES_H_

#include <vector>

#include "models/device.h"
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

// Cases that run every operation once or twice, quickly enough for each start of a worker.
std::vector<Case> QuickCases();

// Cases that run every operation at the sizes where its kernels take another path.
std::vector<Case> ThoroughCases();

}  // namespace shoal::conformance

#endif  // WORKER_BACKEND_CONFORMANCE_CASES_H_
