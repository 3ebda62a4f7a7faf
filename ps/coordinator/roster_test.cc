#include "ps/coordinator/roster.h"

#include <gtest/gtest.h>

namespace shoal::ps {
namespace {

TEST(Roster, PrefersTheCollectorsThatTrainAwaitsAndThenThoseNearTheOutput) {
  const Lease lease{.kind = LeaseKind::kCollect, .step = 6};
  Roster roster(9);
  roster.Add(9, {.hello = {.role = Role::kServer, .host = "first"}});
  roster.Add(1, {.hello = {.host = "far", .name = "worker-0"}, .collected = lease});
  roster.Add(2, {.hello = {.host = "first"}, .collected = lease});
  roster.Add(3, {.hello = {.host = "far", .supervised = true}, .collected = lease});
  roster.Add(4, {.hello = {.host = "first", .supervised = true}});
  EXPECT_EQ(roster.Collectors(lease), (std::vector<PeerId>{3, 2, 1}));
}

TEST(Roster, AServerThatNamesAStrangerOrAServerAsItsWorkerFillsNoVacancy) {
  Roster roster(2);
  roster.Add(2, {{.role = Role::kServer}});
  roster.Add(3, {.hardware = "a GPU"});
  for (const PeerId host : {kCoordinator, PeerId{2}, PeerId{3}, PeerId{99}}) {
    EXPECT_EQ(roster.MayFillVacancy({{.role = Role::kServer, .hosted_by = host}}), host == 3);
  }
}

}  // namespace
}  // namespace shoal::ps
