#include "ps/checkpoint/bulk_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/base/files.h"
#include "common/base/folders.h"

namespace shoal::ps {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

std::string NewFolder() {
  std::string folder =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
  EXPECT_TRUE(CreateDirectories(folder).ok());
  return folder;
}

TEST(BulkFile, ReplacesTheOldContentOnlyWhenPublished) {
  const std::string folder = NewFolder();
  const std::string path = folder + "/file";
  ASSERT_TRUE(WriteFileAtomically(path, "old").ok());
  ASSERT_TRUE(BulkFile::Create(path)->WriteAt(0, "abandoned").ok());
  BulkFile spool = BulkFile::CreateSpool(path).value();
  ASSERT_TRUE(spool.WriteAt(0, "spooled").ok());
  EXPECT_THAT(ListFolder(folder).value(), ElementsAre("file"));
  EXPECT_EQ(ReadFile(path, 9).value(), "old");

  // The content is longer than what is written between two flushes.
  std::string content(33 << 20, 'a');
  content.back() = 'z';
  BulkFile file = BulkFile::Create(path).value();
  ASSERT_TRUE(file.WriteAt(1, content).ok());
  ASSERT_TRUE(file.WriteAt(0, "<").ok());
  ASSERT_TRUE(file.Publish().ok());
  EXPECT_THAT(ListFolder(folder).value(), ElementsAre("file"));
  EXPECT_TRUE(ReadFile(path, 64 << 20).value() == "<" + content);
}

TEST(BulkFile, AFolderWithALargeFileIsGoneAsSoonAsItIsRetired) {
  const std::string folder = NewFolder();
  ASSERT_TRUE(CreateDirectories(folder + "/step-1").ok());
  {
    BulkFile sparse = BulkFile::Create(folder + "/step-1/file").value();
    ASSERT_TRUE(sparse.WriteAt(1 << 30, "x").ok());
    ASSERT_TRUE(sparse.Publish().ok());
  }
  RetireFolder(folder + "/step-1");
  EXPECT_THAT(ListFolder(folder).value(), IsEmpty());
}

}  // namespace
}  // namespace shoal::ps
