#include "ps/checkpoint/background.h"

#include <gtest/gtest.h>

#include <future>

#include "ps/checkpoint/testing/table_model.h"

namespace shoal::ps {
namespace {

TEST(Background, WorkOnAnotherSubjectStopsTheWorkUnderWay) {
  int starts = 0;
  const auto wait_for_stop = [&starts](const std::stop_token& stop) {
    ++starts;
    std::promise<void> stopped;
    const std::stop_callback callback(stop, [&stopped] { stopped.set_value(); });
    stopped.get_future().wait();
    return absl::CancelledError("stopped");
  };
  const auto fail = [](const std::stop_token&) { return absl::DataLossError("damaged"); };
  Background<absl::Status> background;
  EXPECT_EQ(background.Poll("a", wait_for_stop), InProgress());
  EXPECT_EQ(background.Poll("a", wait_for_stop), InProgress());
  EXPECT_TRUE(background.IsAtWorkOn("a"));
  EXPECT_TRUE(absl::IsDataLoss(UntilWritten([&] { return background.Poll("b", fail); })));
  EXPECT_EQ(starts, 1);
  EXPECT_FALSE(background.IsAtWorkOn("a") || background.IsAtWorkOn("b"));
}

}  // namespace
}  // namespace shoal::ps
