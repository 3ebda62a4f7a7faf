#include "common/base/process/home_folder.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "absl/strings/ascii.h"
#include "common/base/process/process.h"

namespace shoal {
namespace {

std::string HomeOf(const passwd* account) { return account == nullptr ? "" : account->pw_dir; }

std::string ExpandUser(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const size_t end = std::min(path.find('/'), path.size());
  const std::string user = path.substr(1, end - 1);
  const std::string home = user.empty() ? HomeFolder() : HomeOf(getpwnam(user.c_str()));
  return home.empty() ? path : home + path.substr(end);
}

// The length of the `$NAME` or `${NAME}` at the start of `text`, or 0 if there is none.
size_t ReferenceLength(std::string_view text) {
  if (!text.starts_with('$')) return 0;
  if (text.starts_with("${")) {
    const size_t closing = text.find('}');
    return closing == std::string_view::npos ? 0 : closing + 1;
  }
  size_t end = 1;
  while (end < text.size() && (absl::ascii_isalnum(text[end]) || text[end] == '_')) ++end;
  return end == 1 ? 0 : end;
}

std::string ExpandVariables(std::string_view text) {
  std::string expanded;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, std::max<size_t>(ReferenceLength(text), 1));
    text.remove_prefix(piece.size());
    const char* value = nullptr;
    if (piece.size() > 1) {
      const std::string name(piece[1] == '{' ? piece.substr(2, piece.size() - 3) : piece.substr(1));
      value = std::getenv(name.c_str());
    }
    expanded += value == nullptr ? piece : std::string_view(value);
  }
  return expanded;
}

}  // namespace

std::string HomeFolder() {
  const std::string home = EnvironmentVariable("HOME");
  return home.empty() ? HomeOf(getpwuid(getuid())) : home;
}

std::string ExpandPath(const std::string& path) { return ExpandVariables(ExpandUser(path)); }

}  // namespace shoal
