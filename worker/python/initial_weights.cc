#include "worker/python/initial_weights.h"

#include <fcntl.h>
#include <unistd.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/protocol/transport/network.h"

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
  const std::string folder = EnvironmentVariable("TMPDIR");
  // Not every file system has O_TMPFILE.
  const std::string path = absl::StrCat(folder.empty() ? "/tmp" : folder, "/shoal-", RandomId());
  ASSIGN_OR_RETURN(FileDescriptor file,
                   FileDescriptor::Open(path, O_RDWR | O_CREAT | O_EXCL, "", 0600));
  unlink(path.c_str());
  for (int64_t offset = 0; const absl::Span<char> tensor : tensors_) {
    RETURN_IF_ERROR(file.WriteAt(offset, {tensor.data(), tensor.size()}));
    offset += std::ssize(tensor);
  }
  return file;
}

absl::Status InitialWeights::Restore() const {
  if (!file_.ok()) {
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
