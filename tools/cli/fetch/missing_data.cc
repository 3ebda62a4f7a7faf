#include "tools/cli/fetch/missing_data.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "tools/cli/fetch/catalog.h"

namespace shoal::fetch {
namespace {

namespace fs = std::filesystem;

// The flag with which `shoal fetch`, if it is run here, writes into `folder`.
std::string IntoFlag(const fs::path& folder) {
  std::error_code error;
  if (folder == fs::current_path(error) / "data") return "";
  return absl::StrCat(" --into '", absl::StrReplaceAll(folder.string(), {{"'", R"('\'')"}}), "'");
}

absl::Status CheckFile(const Config& config, std::string_view key, const fs::path& path) {
  if (path.empty() || PathExists(path)) return absl::OkStatus();
  const auto catalog = Catalog();
  const auto data_set = catalog.find(path.parent_path().filename().string());
  if (data_set == catalog.end() ||
      std::ranges::count(data_set->second, path.filename().string(), &PublishedFile::name) == 0) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(Printable(absl::StrCat(
      config.Place(key), ": ", path.string(), " does not exist; download it with `shoal fetch ",
      data_set->first, IntoFlag(path.parent_path().parent_path()), "`",
      key == "data.eval" ? ", or evaluate on your own data with data.eval=FILE or with "
                           "data.eval= data.eval_fraction=0.1"
                         : "")));
}

}  // namespace

absl::Status CheckDataIsFetched(const Config& config) {
  const DataConfig& data = config.data;
  if (config.purpose == Purpose::kTrain || data.eval_fraction) {
    RETURN_IF_ERROR(CheckFile(config, "data.train", data.train));
  }
  RETURN_IF_ERROR(CheckFile(config, "data.eval", data.eval));
  return CheckFile(config, "data.labels", data.labels_file);
}

}  // namespace shoal::fetch
