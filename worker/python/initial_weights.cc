#include "worker/python/initial_weights.h"

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/tables/temporary_file.h"

namespace shoal::python {

InitialWeights::InitialWeights(const ParameterList& parameters, absl::Span<float> weights) {
  for (const Parameter& tensor : parameters.tensors()) {
    if (tensor.frozen) continue;
    tensors_.emplace_back(reinterpret_cast<char*>(&weights[tensor.offset]),
                          tensor.size * sizeof(float));
  }
  file_ = Save();
}

absl::StatusOr<FileDescriptor> InitialWeights::Save() const {
  ASSIGN_OR_RETURN(FileDescriptor file, worker::OpenTemporaryFile());
  for (int64_t offset = 0; const absl::Span<char> tensor : tensors_) {
    RETURN_IF_ERROR(file.WriteAt(offset, {tensor.data(), tensor.size()}));
    offset += std::ssize(tensor);
  }
  return file;
}

absl::Status InitialWeights::Restore() const {
  if (!file_.ok() && !tensors_.empty()) {
    return absl::UnavailableError(absl::StrCat(
        "the job must start again from the initial weights, which this worker could not keep (",
        file_.status().message(), "); start it again"));
  }
  for (int64_t offset = 0; const absl::Span<char> tensor : tensors_) {
    RETURN_IF_ERROR(file_->ReadAt(offset, tensor));
    offset += std::ssize(tensor);
  }
  return absl::OkStatus();
}

}  // namespace shoal::python
