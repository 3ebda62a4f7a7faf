#include "worker/io/tokenizer/piece_trie.h"

#include <algorithm>
#include <queue>
#include <utility>

namespace shoal {

PieceTrie::PieceTrie(const std::vector<std::string>& pieces) : labels_(1, '\0') {
  std::vector<std::pair<std::string_view, int32_t>> sorted;
  sorted.reserve(pieces.size());
  for (int32_t id = 0; id < std::ssize(pieces); ++id) sorted.emplace_back(pieces[id], id);
  std::ranges::sort(sorted);

  // A node has the sorted pieces from `begin` up to `end`, which share their first `depth` bytes.
  struct Node {
    size_t begin;
    size_t end;
    size_t depth;
  };
  std::queue<Node> waiting;
  for (waiting.push({0, sorted.size(), 0}); !waiting.empty(); waiting.pop()) {
    auto [at, end, depth] = waiting.front();
    first_children_.push_back(labels_.size());
    ids_.push_back(-1);
    for (; at < end && sorted[at].first.size() == depth; ++at) ids_.back() = sorted[at].second;
    while (at < end) {
      const size_t begin = at;
      labels_.push_back(sorted[begin].first[depth]);
      while (at < end && sorted[at].first[depth] == labels_.back()) ++at;
      waiting.push({begin, at, depth + 1});
    }
  }
  first_children_.push_back(labels_.size());
}

}  // namespace shoal
