#include "tools/cli/bench/machine.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/base/process/process.h"

namespace shoal::bench {
namespace {

// The first value of each name in a file of "name: value" lines.
std::map<std::string, std::string> ReadFields(const std::string& path) {
  std::map<std::string, std::string> fields;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(':');
    if (colon == std::string::npos) continue;
    fields.emplace(absl::StripAsciiWhitespace(line.substr(0, colon)),
                   absl::StripAsciiWhitespace(line.substr(colon + 1)));
  }
  return fields;
}

// Proportional sizes divide each page among the processes that map it.
int64_t ProportionalMemory(pid_t pid) {
  auto fields = ReadFields(absl::StrCat("/proc/", pid, "/smaps_rollup"));
  const auto bytes = [&fields](const char* name) {
    return std::strtoll(fields[name].c_str(), nullptr, 10) * 1024;
  };
  // Before 5.3, Linux gives only the sum with mapped files.
  return fields.contains("Pss_Anon") ? bytes("Pss_Anon") + bytes("Pss_Shmem") : bytes("Pss");
}

}  // namespace

Machine ThisMachine() {
  utsname system = {};
  uname(&system);
  return {
      .cpu = ReadFields("/proc/cpuinfo").try_emplace("model name", system.machine).first->second,
      .cores = AvailableCores(),
      .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE),
      .system = absl::StrCat(system.sysname, " ", system.release)};
}

int64_t FamilyMemory(pid_t parent) {
  int64_t bytes = ProportionalMemory(parent);
  std::ifstream children(absl::StrCat("/proc/", parent, "/task/", parent, "/children"));
  for (pid_t child; children >> child;) bytes += ProportionalMemory(child);
  return bytes;
}

}  // namespace shoal::bench
