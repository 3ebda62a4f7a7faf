#ifndef WORKER_PYTHON_INITIAL_WEIGHTS_H_
#define WORKER_PYTHON_INITIAL_WEIGHTS_H_

#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/file_descriptor.h"
#include "common/tensors/parameters.h"

namespace shoal::python {

// A copy of the tensors that training will overwrite, in an unlinked file under $TMPDIR. A job that
// loses a shard before its first checkpoint starts again from these, which a script cannot be asked
// to make a second time.
class InitialWeights {
 public:
  // `weights` is the flat space, and must outlive the object. A failure shows only in Restore,
  // since few jobs come to need it.
  InitialWeights(const ParameterList& parameters, absl::Span<float> weights);

  absl::Status Restore() const;

 private:
  absl::StatusOr<FileDescriptor> Save() const;

  std::vector<absl::Span<char>> tensors_;
  absl::StatusOr<FileDescriptor> file_;
};

}  // namespace shoal::python

#endif  // WORKER_PYTHON_INITIAL_WEIGHTS_H_
