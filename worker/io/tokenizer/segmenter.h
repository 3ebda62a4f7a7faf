#ifndef WORKER_IO_TOKENIZER_SEGMENTER_H_
#define WORKER_IO_TOKENIZER_SEGMENTER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shoal {

// Collects the tokens of a text.
struct TokenSink {
  struct Source {
    std::string_view text;  // The text is never empty.
    bool is_added_token = false;
  };

  std::vector<int32_t>& ids;
  std::vector<Source>* sources = nullptr;  // If they are wanted, there is one for each id.

  void Add(int32_t id, std::string_view text, bool is_added_token = false) {
    ids.push_back(id);
    if (sources != nullptr) sources->push_back({text, is_added_token});
  }

  // Drops all but the first `count` tokens.
  void Keep(size_t count) {
    ids.resize(count);
    if (sources != nullptr) sources->resize(count);
  }
};

// The steps in which the kinds of tokenizer differ. A segmenter takes any bytes, and is immutable.
class Segmenter {
 public:
  virtual ~Segmenter() = default;

  // Returns the normalised text. `origins`, if given, is set to the character of `text` that each
  // byte of the result came from.
  virtual std::string Normalize(std::string_view text,
                                std::vector<std::string_view>* origins) const = 0;

  // Appends the tokens of normalised text, each with the part of `text` that it stands for. A
  // prefix space stands for the first byte after it.
  virtual void Append(std::string_view text, TokenSink& sink) const = 0;
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_SEGMENTER_H_
