#ifndef WORKER_IO_FILES_MODEL_FOLDER_H_
#define WORKER_IO_FILES_MODEL_FOLDER_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/files.h"
#include "worker/io/files/input_error.h"

namespace shoal {

// The files of a Hugging Face model, on this machine or on a hub. Not thread-safe.
class ModelFolder {
 public:
  virtual ~ModelFolder() = default;

  // Describes the model for messages: its path or hub name, and any notes on how it was found.
  virtual std::string Description() const = 0;

  // The hub's commit; empty for a folder on this machine.
  virtual std::string commit() const { return ""; }

  // The local path of `file`, which is fetched if need be; nothing if the model lacks it.
  virtual absl::StatusOr<std::optional<std::string>> Find(const std::string& file) = 0;

  // The error to give when Find did not find `what`, which is needed.
  virtual absl::Status Missing(std::string_view what) const {
    return InputError(Description(), "has no ", what);
  }
};

class LocalFolder final : public ModelFolder {
 public:
  explicit LocalFolder(std::string path) : path_(std::move(path)) {}

  std::string Description() const override { return Printable(path_); }

  absl::StatusOr<std::optional<std::string>> Find(const std::string& file) override {
    std::string path = path_ + (path_.ends_with('/') ? "" : "/") + file;
    if (!PathExists(path)) return std::nullopt;
    return path;
  }

 private:
  std::string path_;
};

}  // namespace shoal

#endif  // WORKER_IO_FILES_MODEL_FOLDER_H_
