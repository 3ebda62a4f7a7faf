#include "common/base/files.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>

namespace shoal {
namespace {

using ::testing::HasSubstr;

std::string NewFolder(const std::string& name) {
  const std::string folder = testing::TempDir() + "/" + name;
  EXPECT_TRUE(CreateDirectories(folder).ok());
  return folder;
}

TEST(AtomicFile, ReplacesTheOldContentOnlyWhenPublished) {
  const std::string folder = NewFolder("atomic");
  const std::string path = folder + "/file";
  ASSERT_TRUE(WriteFileAtomically(path, "old").ok());
  {
    auto abandoned = AtomicFile::Create(path);
    ASSERT_TRUE(abandoned->Append("half").ok());
  }
  EXPECT_EQ(*ReadFile(path, 100), "old");
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder)), 1);

  auto file = AtomicFile::Create(path);
  ASSERT_TRUE(file->WriteAt(2, "cd").ok());
  ASSERT_TRUE(file->WriteAt(0, "ab").ok());
  ASSERT_TRUE(file->Append("e").ok());
  ASSERT_TRUE(file->Publish().ok());
  EXPECT_EQ(*ReadFile(path, 100), "abcde");
}

TEST(ReadFile, SaysWhyItCannot) {
  const std::string folder = NewFolder("read");
  ASSERT_TRUE(WriteFileAtomically(folder + "/file", "12345").ok());
  ASSERT_EQ(mkfifo((folder + "/pipe").c_str(), 0600), 0);
  EXPECT_THAT(ReadFile(folder + "/file", 4).status().message(), HasSubstr("the limit is 4"));
  EXPECT_THAT(ReadFile(folder + "/absent", 4).status().message(), HasSubstr("No such file"));
  EXPECT_THAT(ReadFile(folder, 4).status().message(), HasSubstr("it is a folder"));
  EXPECT_THAT(ReadFile(folder + "/pipe", 4).status().message(), HasSubstr("not a regular file"));
}

TEST(ReadFile, ReadsWhatTheFileHoldsWhateverItsStatedSize) {
  // The files of /proc state a size of 0, and cannot be mapped.
  EXPECT_THAT(*ReadFile("/proc/self/status", 1 << 20), HasSubstr("\nPid:"));
  EXPECT_THAT(ReadFile("/proc/self/status", 9).status().message(), HasSubstr("the limit is 9"));
}

TEST(Files, ALackOfRoomOrOfDescriptorsIsResourceExhausted) {
  EXPECT_TRUE(
      absl::IsResourceExhausted(FileDescriptor::Open("/dev/full", O_WRONLY)->WriteAt(0, "x")));

  const std::string path = NewFolder("limits") + "/file";
  ASSERT_TRUE(WriteFileAtomically(path, "old").ok());
  rlimit usual;
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit none = {0, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  const absl::StatusOr<std::string> read = ReadFile(path, 9);
  const absl::Status written = WriteFileAtomically(path, "new");
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  EXPECT_TRUE(absl::IsResourceExhausted(read.status())) << read.status();
  EXPECT_TRUE(absl::IsResourceExhausted(written)) << written;
}

}  // namespace
}  // namespace shoal
