// The tables of a LiveJob, and the row blocks that its workers and its disk give. All blocks are
// about the same few ids.
#ifndef TESTS_FUZZ_LIVE_JOB_ROWS_H_
#define TESTS_FUZZ_LIVE_JOB_ROWS_H_

#include <vector>

#include "common/protocol/payload.h"
#include "common/tables/row_block.h"
#include "common/tensors/parameters.h"

namespace shoal::fuzz {

// Adds a table with a number of rows, one that admits and forgets ids, and a frozen one.
void GiveTables(ParameterList& parameters);

// A bucket in WeightsForm or StateForm, with records of zeros and no candidates.
Payload BucketBlock(const ParameterList& parameters, const RowForm& form, int bucket);

// Each shard's request for rows, and its part of a lease's gradient.
std::vector<Payload> IdBlocks(const ParameterList& parameters, int shards);
std::vector<Payload> GradientBlocks(const ParameterList& parameters, bool fixed_point, int shards);

}  // namespace shoal::fuzz

#endif  // TESTS_FUZZ_LIVE_JOB_ROWS_H_
