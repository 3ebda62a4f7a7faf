#include "tools/cli/log_echo.h"

#include <filesystem>
#include <fstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/text.h"

namespace shoal {
namespace {

constexpr size_t kMaxLineBytes = 4096;
// So that a flood cannot keep the caller from its work.
constexpr int kMaxBytesPerCall = 1 << 20;

}  // namespace

LogEcho::LogEcho(std::string path, std::string label)
    : path_(std::move(path)), label_(std::move(label)) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path_, error);
  if (!error) offset_ = static_cast<int64_t>(size);
}

std::string LogEcho::TakeLines() {
  std::ifstream log(path_, std::ios::binary);
  log.seekg(offset_);
  std::string lines;
  char next = 0;
  for (int taken = 0; taken < kMaxBytesPerCall && log.get(next); ++taken, ++offset_) {
    const bool returned = unfinished_.ends_with('\r');
    if (next == '\n') {
      if (returned) unfinished_.pop_back();
      absl::StrAppend(&lines, "[", label_, "] ",
                      Printable(absl::StrReplaceAll(unfinished_, {{"\t", "    "}})), "\n");
    }
    if (next == '\n' || returned) unfinished_.clear();
    if (next != '\n' && (next == '\r' || unfinished_.size() < kMaxLineBytes)) unfinished_ += next;
  }
  return lines;
}

}  // namespace shoal
