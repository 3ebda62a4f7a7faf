#include "ps/run/model_export.h"

#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/folders.h"
#include "common/base/status_macros.h"

namespace shoal::ps {

absl::StatusOr<std::unique_ptr<ModelExport>> ModelExport::Begin(Destination destination,
                                                                FolderLocator locate,
                                                                const Manifest& manifest,
                                                                int64_t seed) {
  ASSIGN_OR_RETURN(const std::string run_dir, locate());
  std::unique_ptr<ModelExport> model(new ModelExport());
  model->locate_ = std::move(locate);
  model->is_large_ = MayHaveLargeFiles(manifest.parameters);
  std::string folder = run_dir + "/model";
  if (destination == Destination::kStagedBest) {
    ASSIGN_OR_RETURN(folder, MakeStagingFolder(BestsFolder(run_dir)));
    model->staged_ = {folder, manifest.weights_file};
  } else {
    RemovePartialFiles(absl::StrCat(folder, "/", manifest.weights_file));
    for (const auto& [name, content] : manifest.export_files) {
      RemovePartialFiles(absl::StrCat(folder, "/", name));
    }
  }
  ASSIGN_OR_RETURN(model->writer_, ModelWriter::Create(folder, manifest, seed));
  model->folder_ = std::move(folder);
  return model;
}

ModelExport::~ModelExport() {
  completing_.Cancel();
  if (staged_.folder.empty()) return;
  // While the writer holds the weights open, their removal frees nothing and so takes no time. NFS
  // keeps the folder of an open file, which therefore takes a second try.
  std::error_code ignored;
  std::filesystem::remove_all(staged_.folder, ignored);
  writer_.reset();
  std::filesystem::remove_all(staged_.folder, ignored);
}

absl::Status ModelExport::Complete(const BestFolder* best) {
  const auto work = [this, best](const std::stop_token& stop) { return CompleteNow(best, stop); };
  return is_large_ ? completing_.Poll(folder_, work) : work({});
}

absl::Status ModelExport::CompleteNow(const BestFolder* best, const std::stop_token& stop) {
  RETURN_IF_ERROR(best != nullptr ? writer_->CopyFrom(best->weights, stop) : writer_->Finish(stop));
  if (best != nullptr) {
    ASSIGN_OR_RETURN(const std::string line, writer_->WeightsChecksumLine(stop));
    RETURN_IF_ERROR(best->checksums.CheckLine(writer_->weights_file(), line));
  } else if (!staged_.folder.empty()) {
    ASSIGN_OR_RETURN(staged_.weights_checksum_line, writer_->WeightsChecksumLine(stop));
  }
  RETURN_IF_ERROR(locate_().status());
  return writer_->Publish();
}

}  // namespace shoal::ps
