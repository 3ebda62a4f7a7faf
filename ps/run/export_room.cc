#include "ps/run/export_room.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/base/shown_size.h"
#include "common/base/text.h"
#include "ps/run/model_layout.h"

namespace shoal::ps {
namespace {

// This stands for a size that is not stated, and keeps a file's offsets within int64.
constexpr double kLargestFileSystemBytes = 0x1p60;

struct DiskSpace {
  double total_bytes = kLargestFileSystemBytes;
  double free_bytes = kLargestFileSystemBytes;
};

DiskSpace SpaceAt(const std::string& folder) {
  struct statvfs info;
  if (statvfs(folder.c_str(), &info) != 0 || info.f_blocks == 0) return {};
  const auto bytes = [&info](fsblkcnt_t blocks) {
    return std::min(static_cast<double>(blocks) * static_cast<double>(info.f_frsize),
                    kLargestFileSystemBytes);
  };
  // Only root may use the blocks that a file system reserves.
  return {bytes(info.f_blocks), bytes(geteuid() == 0 ? info.f_bfree : info.f_bavail)};
}

}  // namespace

absl::Status CheckExportCanFit(const std::string& folder, const ParameterList& parameters,
                               int copies) {
  if (parameters.tables().empty()) return absl::OkStatus();
  const double needed = ExportBytes(parameters, ExportedRows(parameters));
  const double total = SpaceAt(folder).total_bytes;
  if (copies * needed <= total) return absl::OkStatus();
  std::string message =
      absl::StrCat("the model could never be exported: it takes at least ", ShownSize(needed),
                   copies > 1 ? absl::StrCat(", the run keeps ", copies, " copies of it") : "",
                   ", and the whole file system of ", Printable(folder), " has ", ShownSize(total));
  const TableSpec& largest = *std::ranges::max_element(
      parameters.tables(), {},
      [](const TableSpec& table) { return ExportBytes(table, table.rows.value_or(0)); });
  if (largest.rows) {
    absl::StrAppend(&message, ". An export has all ", Counted(*largest.rows, "row"), " of table ",
                    Quoted(largest.name),
                    "; with num_embeddings=None it would have only those that were trained");
  }
  return absl::InvalidArgumentError(message);
}

absl::Status CheckRoomWithSpools(const std::string& folder, const ParameterList& parameters,
                                 const std::vector<int64_t>& stored_rows, bool are_spooled) {
  if (parameters.tables().empty()) return absl::OkStatus();
  auto spooled = static_cast<double>(parameters.total_size() * sizeof(float));
  for (size_t table = 0; table < stored_rows.size(); ++table) {
    const size_t row_bytes = sizeof(int64_t) + parameters.tables()[table].width * sizeof(float);
    spooled += static_cast<double>(stored_rows[table]) * static_cast<double>(row_bytes);
  }
  const double exported = ExportBytes(parameters, ExportedRows(parameters, stored_rows));
  // The message counts what the spools take as free, which it is again once the export has failed.
  const double free = SpaceAt(folder).free_bytes + (are_spooled ? spooled : 0);
  if (exported + spooled <= free) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      Printable(folder), ": cannot write: the model takes ", ShownSize(exported),
      ", the temporary file in which its stored rows are collected takes ", ShownSize(spooled),
      " more until the export is done, and ", ShownSize(free), " are free"));
}

absl::Status CheckRoomForExport(const std::string& folder, const ParameterList& parameters,
                                const std::vector<int64_t>& exported_rows) {
  if (parameters.tables().empty()) return absl::OkStatus();
  const double needed = ExportBytes(parameters, exported_rows);
  const double free = SpaceAt(folder).free_bytes;
  if (needed <= free) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(Printable(folder), ": cannot write: the model takes at least ",
                   ShownSize(needed), ", and ", ShownSize(free), " are free"));
}

}  // namespace shoal::ps
