#ifndef WORKER_IO_TOKENIZER_PIECE_TRIE_H_
#define WORKER_IO_TOKENIZER_PIECE_TRIE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shoal {

// Finds the pieces of a vocabulary with which a text begins.
class PieceTrie {
 public:
  // `pieces` are by id. Of equal pieces the last counts, and an empty one is never found.
  explicit PieceTrie(const std::vector<std::string>& pieces);

  // Calls `found` with the id and the length of each such piece, shortest first.
  template <typename Found>
  void ForEachPrefix(std::string_view text, const Found& found) const {
    size_t node = 0;
    for (size_t length = 1; length <= text.size(); ++length) {
      const std::string_view up_to_last_child(labels_.data(), first_children_[node + 1]);
      node = up_to_last_child.find(text[length - 1], first_children_[node]);
      if (node == std::string_view::npos) return;
      if (ids_[node] >= 0) found(ids_[node], length);
    }
  }

 private:
  // Nodes are numbered breadth first, so a node's children end where the next node's begin.
  std::vector<uint32_t> first_children_;
  std::string labels_;        // The byte that leads to each node.
  std::vector<int32_t> ids_;  // The piece that ends at each node, or -1.
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_PIECE_TRIE_H_
