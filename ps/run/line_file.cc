#include "ps/run/line_file.h"

#include <fcntl.h>

#include <algorithm>

#include "common/base/status_macros.h"

namespace shoal::ps {
namespace {

constexpr int64_t kBlockBytes = 64 << 10;

std::string_view KeptPart(std::string_view text,
                          const std::function<bool(std::string_view)>& keep) {
  text = text.substr(0, text.rfind('\n') + 1);
  while (!text.empty()) {
    const size_t start = text.substr(0, text.size() - 1).rfind('\n') + 1;
    if (keep(text.substr(start))) break;
    text = text.substr(0, start);
  }
  return text;
}

}  // namespace

absl::StatusOr<LineFile> LineFile::Open(const std::string& path) {
  ASSIGN_OR_RETURN(FileDescriptor file, FileDescriptor::Open(path, O_RDWR | O_CREAT));
  ASSIGN_OR_RETURN(const int64_t size, file.Size());
  return LineFile(std::move(file), size);
}

absl::Status LineFile::Append(std::string_view lines) {
  unwritten_ += lines;
  if (absl::Status written = file_.WriteAt(size_, unwritten_); !written.ok()) {
    file_.Truncate(size_).IgnoreError();  // Readers are never shown half a line.
    return written;
  }
  size_ += std::ssize(unwritten_);
  unwritten_.clear();
  return absl::OkStatus();
}

absl::Status LineFile::DropFromEnd(const std::function<bool(std::string_view)>& keep) {
  unwritten_.resize(KeptPart(unwritten_, keep).size());
  if (!unwritten_.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(int64_t end, file_.Size());
  std::string tail;
  for (int64_t window = kBlockBytes; end > 0; window *= 2) {
    const int64_t begin = std::max<int64_t>(0, end - window);
    tail.resize(end - begin);
    RETURN_IF_ERROR(file_.ReadAt(begin, absl::MakeSpan(tail)));
    // The first line of the window may have begun before it.
    const size_t first = begin == 0 ? 0 : tail.find('\n') + 1;
    if (begin > 0 && first == 0) continue;
    const std::string_view kept = KeptPart(std::string_view(tail).substr(first), keep);
    end = begin + static_cast<int64_t>(first + kept.size());
    if (!kept.empty()) break;
  }
  RETURN_IF_ERROR(file_.Truncate(end));
  size_ = end;
  return absl::OkStatus();
}

absl::Status LineFile::ForEachLine(const std::function<void(std::string_view)>& visit) const {
  std::string rest;
  const auto visit_lines = [&] {
    size_t begin = 0;
    for (size_t end; (end = rest.find('\n', begin)) != std::string::npos; begin = end + 1) {
      visit(std::string_view(rest).substr(begin, end - begin));
    }
    rest.erase(0, begin);
  };
  ASSIGN_OR_RETURN(const int64_t size, file_.Size());
  for (int64_t offset = 0; offset < size; offset += kBlockBytes) {
    const size_t held = rest.size();
    rest.resize(held + std::min(kBlockBytes, size - offset));
    RETURN_IF_ERROR(file_.ReadAt(offset, absl::MakeSpan(rest).subspan(held)));
    visit_lines();
  }
  rest = unwritten_;
  visit_lines();
  return absl::OkStatus();
}

}  // namespace shoal::ps
