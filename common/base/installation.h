#ifndef COMMON_BASE_INSTALLATION_H_
#define COMMON_BASE_INSTALLATION_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

namespace shoal {

// Where a file that came with this program would be, such as "lib/libshoal_cuda.so". A build, the
// archive and the wheel all have the programs in bin/, beside lib/ and share/.
inline std::string InstalledPath(std::string_view relative) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() /
         relative;
}

}  // namespace shoal

#endif  // COMMON_BASE_INSTALLATION_H_
