#include "tools/cli/log_echo.h"

#include <gtest/gtest.h>

#include <fstream>

namespace shoal {
namespace {

TEST(LogEchoTest, ShowsWholeNewLinesAsText) {
  const std::string path = testing::TempDir() + "/echo.log";
  std::ofstream log(path);
  log << "of an earlier run\n" << std::flush;
  LogEcho echo(path, "worker-0");
  EXPECT_EQ(echo.TakeLines(), "");

  log << "one\r\n10%\r20%" << std::flush;
  EXPECT_EQ(echo.TakeLines(), "[worker-0] one\n");
  log << "\r100%\n\x1b[2J\n" << std::flush;
  const std::string lines = echo.TakeLines();
  EXPECT_TRUE(lines.starts_with("[worker-0] 100%\n[worker-0] ")) << lines;
  EXPECT_EQ(lines.find('\x1b'), std::string::npos);
}

TEST(LogEchoTest, WaitsForTheLogToAppear) {
  const std::string path = testing::TempDir() + "/late.log";
  LogEcho echo(path, "w");
  EXPECT_EQ(echo.TakeLines(), "");
  std::ofstream(path) << "here\n";
  EXPECT_EQ(echo.TakeLines(), "[w] here\n");
}

}  // namespace
}  // namespace shoal
