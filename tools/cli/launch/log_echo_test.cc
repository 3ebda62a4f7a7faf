#include "tools/cli/launch/log_echo.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

namespace shoal::cli {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string Traceback(const std::string& function, const std::string& exception) {
  return "Traceback (most recent call last):\n  File \"train.py\", line 7, in " + function +
         "\n    work()\n" + exception + "\n";
}

TEST(LogEchoTest, ShowsWholeLinesAsText) {
  LogEcho echo;
  EXPECT_EQ(echo.Add("a", "one\r\n10%\r20%"), "[a] one\n");
  const std::string lines = echo.Add("a", "\r100%\n\x1b[2J\n");
  EXPECT_THAT(lines, StartsWith("[a] 100%\n[a] "));
  EXPECT_EQ(lines.find('\x1b'), std::string::npos);
}

TEST(LogEchoTest, ShowsTheTracebackOfEachBugOnce) {
  LogEcho echo;
  const std::string chained = Traceback("load", "KeyError: 3") + "\nDuring handling:\n\n" +
                              Traceback("main", "ValueError: bad\nsecond line");
  EXPECT_THAT(echo.Add("a", chained), EndsWith("[a] ValueError: bad\n[a] second line\n"));
  EXPECT_EQ(echo.Add("b", chained + "starting\n"),
            "[b] the same error again; see logs/b.log\n[b] starting\n");
  EXPECT_EQ(echo.Add("a", Traceback("load", "KeyError: 4")), "[a] KeyError: 4; see logs/a.log\n");
  EXPECT_EQ(echo.Add("c", Traceback("wait", "shoal.Error: over")),
            "[c] shoal.Error: over; see logs/c.log\n");
  EXPECT_THAT(echo.Add("b", Traceback("evaluate", "KeyError: 3")), HasSubstr("in evaluate"));
}

TEST(LogEchoTest, ShowsASyntaxErrorAndARefusalOnce) {
  LogEcho echo;
  const std::string text = "  File \"t.py\", line 1\n    (\nSyntaxError: open\nerror: no\n";
  EXPECT_THAT(echo.Add("a", text), EndsWith("[a] SyntaxError: open\n[a] error: no\n"));
  EXPECT_EQ(echo.Add("b", text), "[b] the same error again; see logs/b.log\n");
}

TEST(LogEchoTest, ADumpOfStacksIsShownWhenFlushed) {
  LogEcho echo;
  EXPECT_EQ(echo.Add("a", "  File \"t.py\", line 1 in main\n"), "");
  EXPECT_EQ(echo.Flush("a"), "[a]   File \"t.py\", line 1 in main\n");
}

TEST(LogEchoTest, DoesNotDependOnHowTheOutputIsCut) {
  const std::string once = "x\ry\n" + Traceback("main", "OSError: gone") + "\nafter\n";
  const std::string text = once + once;
  const std::string whole = LogEcho().Add("a", text);
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    LogEcho echo;
    std::string lines;
    for (size_t at = 0; at < text.size();) {
      const std::string piece = text.substr(at, random() % 20);
      lines += echo.Add("a", piece);
      at += piece.size();
    }
    EXPECT_EQ(lines, whole) << seed;
  }
}

}  // namespace
}  // namespace shoal::cli
