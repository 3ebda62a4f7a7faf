#include "worker/io/files/dataset_splits.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace shoal {
namespace {

enum class Role { kNone, kTrain, kValidation, kTest };

constexpr std::pair<std::string_view, Role> kWords[] = {
    {"train", Role::kTrain},      {"training", Role::kTrain}, {"validation", Role::kValidation},
    {"valid", Role::kValidation}, {"val", Role::kValidation}, {"dev", Role::kValidation},
    {"eval", Role::kValidation},  {"test", Role::kTest},      {"testing", Role::kTest}};

constexpr std::string_view kBetweenWords = "-_. 0123456789";

// The last such word counts, because the data set's own name comes first.
Role RoleOf(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(name);
  Role role = Role::kNone;
  for (const std::string_view word : absl::StrSplit(lower, absl::ByAnyChar(kBetweenWords))) {
    for (const auto& [known, its_role] : kWords) {
      if (word == known) role = its_role;
    }
  }
  return role;
}

}  // namespace

bool NamesSplit(std::string_view name) { return RoleOf(name) != Role::kNone; }

std::optional<size_t> ObviousSplit(const std::vector<std::string>& splits, Purpose use) {
  if (splits.size() == 1 && (use == Purpose::kPredict || !NamesSplit(splits.front()))) return 0;
  // Files that name no split may belong to any.
  if (use == Purpose::kPredict || std::ranges::count(splits, std::string()) > 0) {
    return std::nullopt;
  }
  Role wanted = Role::kTrain;
  if (use != Purpose::kTrain) {
    wanted =
        std::ranges::count(splits, Role::kValidation, RoleOf) > 0 ? Role::kValidation : Role::kTest;
  }
  if (std::ranges::count(splits, wanted, RoleOf) != 1) return std::nullopt;
  const auto found = std::ranges::find(splits, wanted, RoleOf);
  // "train" beside "unsupervised" is a split, but "wiki-train" beside "books" may be only a part.
  const bool is_one_word = found->find_first_of(kBetweenWords) == std::string::npos;
  if (!is_one_word && !std::ranges::all_of(splits, NamesSplit)) return std::nullopt;
  return found - splits.begin();
}

ShardName ParseShardName(std::string_view file_name) {
  constexpr std::string_view kOf = "-of-";
  constexpr std::string_view kDigits = "0123456789";
  const size_t of = file_name.rfind(kOf);
  if (of != std::string_view::npos && of > 0 && absl::ascii_isdigit(file_name[of - 1])) {
    const std::string_view rest = file_name.substr(of + kOf.size());
    int64_t shards = 0;
    if (absl::SimpleAtoi(rest.substr(0, rest.find_first_not_of(kDigits)), &shards)) {
      // Only the shard's own number goes, so that "train_r1" and "train_r2" stay apart.
      const size_t dash = file_name.find_last_not_of(kDigits, of - 1);
      return {std::string(file_name.substr(0, dash == std::string_view::npos ? 0 : dash)), shards};
    }
  }
  const std::string_view stem = file_name.substr(0, file_name.rfind('.'));
  if (!NamesSplit(stem)) return {};
  return {std::string(stem.substr(0, stem.find_last_not_of(kBetweenWords) + 1))};
}

}  // namespace shoal
