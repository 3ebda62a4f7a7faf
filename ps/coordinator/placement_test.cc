#include "ps/coordinator/placement.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

namespace shoal::ps {
namespace {

using ::testing::ElementsAre;

constexpr uint64_t kLiveTerm = 4;
constexpr PeerId kNew = 20;

// Server 10 + slot.
Candidate Survivor(int slot, int64_t version, bool summed = false, uint64_t term = kLiveTerm) {
  return {static_cast<PeerId>(10 + slot),
          {.placed_term = term,
           .slot = slot,
           .copies = {{version, summed}, {version, summed}},
           .last_commit = {{version}},
           .shards = 3}};
}

std::optional<Placement> Place(const std::vector<Candidate>& candidates) {
  return PlaceOnSurvivors(2, candidates, {kLiveTerm, 3}, {});
}

TEST(Placement, AReplacementIsFilledByItsNeighbours) {
  const auto placement = Place({{kNew}, Survivor(1, 7), Survivor(2, 7)});
  EXPECT_EQ(placement->start.position.step, 7);
  EXPECT_THAT(placement->slots, ElementsAre(kNew, 11, 12));
  EXPECT_THAT(placement->sources,
              ElementsAre(ElementsAre(11, 12), ElementsAre(11, 11), ElementsAre(12, 12)));
}

TEST(Placement, FinishesACommitThatOneSurvivorAppliedIfTheOthersCan) {
  EXPECT_EQ(Place({Survivor(1, 8), Survivor(2, 7, true)})->start.position.step, 8);
  EXPECT_EQ(Place({Survivor(0, 7), Survivor(1, 8), Survivor(2, 7)})->start.position.step, 7);
}

TEST(Placement, FailsWithoutACopyOfEachShardFromTheLiveTerm) {
  EXPECT_FALSE(Place({{kNew}, Survivor(1, 7)}));
  EXPECT_FALSE(Place({Survivor(1, 7), Survivor(2, 7, false, kLiveTerm - 1)}));
}

// Server 10 + slot, in the middle of a move from three shards to `shards`.
Candidate Mover(int slot, int shards, int64_t new_version) {
  Candidate server = Survivor(slot, new_version, /*summed=*/false, kLiveTerm + 1);
  server.report.shards = shards;
  server.report.last_commit = {{7}};
  if (slot < 3) server.report.former = {kLiveTerm, slot, 3, {{7}, {7}}};
  return server;
}

TEST(Placement, AnInterruptedMoveGoesBackToTheFormerCopies) {
  for (const int64_t new_version : {-1, 7}) {
    const auto placement =
        Place({Mover(1, 4, new_version), Mover(2, 4, new_version), Mover(3, 4, new_version)});
    EXPECT_THAT(placement->slots, ElementsAre(13, 11, 12));
    EXPECT_THAT(placement->from_former, ElementsAre(11, 12));
    EXPECT_THAT(placement->sources[0], ElementsAre(11, 12));
  }
}

TEST(Placement, CopiesOfDifferentCutsNeverMakeUpForEachOther) {
  // The old cut lacks shard 2, and the new one has it but lacks shards 0 and 1.
  EXPECT_FALSE(Place({Mover(1, 4, -1), Mover(3, 4, 7)}));
  const auto placement = Place({Mover(1, 4, 7), Mover(3, 4, 7)});
  EXPECT_THAT(placement->slots, ElementsAre(0, 11, 0, 13));
  EXPECT_TRUE(placement->from_former.empty());
}

TEST(Placement, ALeavingServerAloneHandsOverIfASpareCanTakeItsSlot) {
  std::vector<Candidate> servers = {Survivor(0, 7), Survivor(1, 7), Survivor(2, 7), {kNew}};
  servers[1].leaves = true;
  servers[1].may_fill_vacancy = false;
  const Placement moved = Redistribute(2, servers, *Place(servers), 3);
  EXPECT_THAT(moved.slots, ElementsAre(10, kNew, 12));
  EXPECT_THAT(moved.handing_over, ElementsAre(11));
  EXPECT_THAT(moved.holders, ElementsAre(10, 11, 12));
  EXPECT_THAT(moved.sources,
              ElementsAre(ElementsAre(10, 10), ElementsAre(0, 0), ElementsAre(12, 12)));
}

TEST(Placement, AnotherCutKeepsTheFirstServerTakesSparesLastAndSpreadsCopiesOverHosts) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const int before = 2 + trial % 5;
    const int after = 2 + static_cast<int>(random() % 7);
    if (after == before) continue;
    std::vector<Candidate> servers;
    for (int slot = 0; slot < std::max(before, after) + trial % 2; ++slot) {
      servers.push_back(Survivor(slot, 7, /*summed=*/false, slot < before ? kLiveTerm : 0));
      servers.back().report.shards = before;
      servers.back().host = std::to_string(random() % (1 + trial % 3));
    }
    std::swap(servers[0], servers[random() % before]);
    const Placement to =
        Redistribute(2, servers, *PlaceOnSurvivors(2, servers, {kLiveTerm, before}, {}), after);
    std::map<std::string, int> on_host;
    int most = 0;
    int old_servers = 0;
    for (const Candidate& server : servers) {
      if (to.SlotOf(server.id) < 0) continue;
      most = std::max(most, ++on_host[server.host]);
      old_servers += server.report.slot < before ? 1 : 0;
      if (trial % 3 == 0 && after > before && server.report.slot < before) {
        EXPECT_EQ(to.SlotOf(server.id), server.report.slot);
      }
    }
    EXPECT_EQ(std::set(to.slots.begin(), to.slots.end()).size(), after);
    EXPECT_EQ(to.SlotOf(0), -1);
    EXPECT_GE(to.SlotOf(servers[0].id), 0);
    EXPECT_EQ(old_servers, std::min(before, after));
    EXPECT_EQ(to.handing_over.size(), before);
    EXPECT_FALSE(2 * most <= after && CopiesShareAHost(2, servers, to)) << trial;
  }
}

TEST(Placement, AFreshStartFillsBackupsFromPrimariesOrAllFromTheCheckpoint) {
  const std::vector<Candidate> servers = {{5}, {6}, {7}, {8}};
  const Placement initial = PlaceAfresh(3, 2, servers, std::nullopt);
  EXPECT_THAT(initial.sources[0], ElementsAre(0, 7));
  EXPECT_EQ(initial.SlotOf(8), -1);
  EXPECT_THAT(PlaceAfresh(3, 2, servers, Commit{{9}}).sources[0],
              ElementsAre(kCoordinator, kCoordinator));
}

TEST(Placement, CopiesGoToDifferentHostsWheneverThatCanBeDone) {
  std::mt19937 random(1);
  int possible = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const int shards = 2 + trial % 11;
    std::vector<Candidate> servers;
    std::map<std::string, int> on_host;
    int most = 0;
    for (PeerId id = 2; std::ssize(servers) < shards; ++id) {
      servers.push_back({id, {}, std::to_string(random() % (2 + trial % 4))});
      most = std::max(most, ++on_host[servers.back().host]);
    }
    const bool can = 2 * int64_t{most} <= shards;
    possible += can ? 1 : 0;
    EXPECT_EQ(CopiesShareAHost(2, servers, PlaceAfresh(shards, 2, servers, std::nullopt)),
              !can && on_host.size() > 1)
        << trial;
  }
  EXPECT_GT(possible, 500);
}

TEST(Placement, TheSpareThatReplacesAServerIsNotOnANeighboursHost) {
  std::vector<Candidate> servers = {Survivor(1, 7), Survivor(2, 7), {kNew, {}, "b"}, {21, {}, "a"}};
  servers[0].host = "b";
  servers[1].host = "c";
  EXPECT_THAT(Place(servers)->slots, ElementsAre(21, 11, 12));
}

TEST(Placement, VacanciesGoToHostedServersOfAdmittedWorkersButSurvivorsStay) {
  const Candidate unadmitted = {.id = 21, .hosted = true, .may_fill_vacancy = false};
  const Candidate hosted = {.id = 22, .hosted = true};
  EXPECT_THAT(PlaceAfresh(2, 1, {{kNew}, unadmitted, hosted}, std::nullopt).slots,
              ElementsAre(22, kNew));
  std::vector<Candidate> servers = {{kNew}, Survivor(1, 7), Survivor(2, 7), unadmitted};
  EXPECT_TRUE(FillsVacancyOnHost(servers, *Place(servers)));
  servers.insert(servers.end(), {hosted, {.id = 23, .hosted = true}});
  EXPECT_THAT(Place(servers)->slots, ElementsAre(22, 11, 12));
  EXPECT_FALSE(FillsVacancyOnHost(servers, *Place(servers)));
}

TEST(Placement, DifferentHostsCountForMoreThanHostedServers) {
  const std::vector<Candidate> two = {{5, {}, "b"}, {6, {}, "a", true}, {7, {}, "a", true}};
  EXPECT_THAT(PlaceAfresh(2, 2, two, std::nullopt).slots, ElementsAre(6, 5));
  const std::vector<Candidate> four = {
      {5, {}, "a"}, {6, {}, "a"}, {7, {}, "b", true}, {8, {}, "c", true}};
  EXPECT_FALSE(CopiesShareAHost(2, four, PlaceAfresh(4, 2, four, std::nullopt)));
}

}  // namespace
}  // namespace shoal::ps
