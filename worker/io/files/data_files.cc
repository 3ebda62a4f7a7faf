#include "worker/io/files/data_files.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/io/files/file_list.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/text_file.h"
#include "worker/io/files/unpack.h"

namespace shoal {

absl::Status ReadDataFiles(const Config& config, DataKey key, FileReader read,
                           std::vector<std::string>& notes) {
  const std::string place = key == DataKey::kTrain                ? config.Place("data.train")
                            : config.purpose == Purpose::kPredict ? "--input"
                                                                  : config.Place("data.eval");
  ASSIGN_OR_RETURN(const std::vector<std::string> paths,
                   ListDataFiles(DataPattern(config, key), place));
  std::map<std::string, std::vector<std::string>> by_format;
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(const TextFile file,
                     ReadTextFile(path, kMaxDataFileBytes, DataEncoding(config)));
    ASSIGN_OR_RETURN(std::string format, read(file.text, path));
    absl::StrAppend(&format, ", ", Printable(file.encoding));
    by_format[format].push_back(path);
  }
  for (const auto& [format, group] : by_format) {
    const int64_t more = std::ssize(group) - 1;
    notes.push_back(absl::StrCat(Printable(group.front()),
                                 more > 0 ? " and " + Counted(more, "more file") : "", ": ",
                                 format));
  }
  return absl::OkStatus();
}

}  // namespace shoal
