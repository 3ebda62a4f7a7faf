#ifndef WORKER_IO_SPILL_SPILL_STRINGS_H_
#define WORKER_IO_SPILL_SPILL_STRINGS_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "worker/io/spill/index_iterator.h"
#include "worker/io/spill/spill_array.h"

namespace shoal {

// A list of strings in SpillArrays. Adding one invalidates the views of the others.
class SpillStrings {
 public:
  SpillStrings() = default;
  SpillStrings(std::initializer_list<std::string_view> strings) {
    for (const std::string_view string : strings) push_back(string);
  }
  explicit SpillStrings(const std::vector<std::string>& strings) { append(strings); }

  int64_t size() const { return std::ssize(ends_); }
  bool empty() const { return ends_.empty(); }
  IndexIterator<SpillStrings> begin() const { return {this, 0}; }
  IndexIterator<SpillStrings> end() const { return {this, size()}; }

  std::string_view operator[](int64_t index) const {
    return {text_.data() + (index == 0 ? 0 : ends_[index - 1] + 1), text_.data() + ends_[index]};
  }

  std::vector<std::string> Copy(int64_t first, int64_t count) const {
    std::vector<std::string> strings(count);
    for (std::string& string : strings) string = (*this)[first++];
    return strings;
  }

  // Returns all the strings, with commas between them.
  std::string_view joined() const { return {text_.data(), text_.size()}; }

  void push_back(std::string_view string) {
    if (!empty()) text_.push_back(',');
    text_.append(string);
    ends_.push_back(std::ssize(text_));
  }

  void append(const std::vector<std::string>& strings) {
    for (const std::string& string : strings) push_back(string);
  }

  // Keeps the first `count` strings, of which there must be that many.
  void Truncate(int64_t count) {
    ends_.resize(count);
    text_.resize(empty() ? 0 : ends_.back());
  }

 private:
  SpillArray<char> text_;
  SpillArray<int64_t> ends_;
};

}  // namespace shoal

#endif  // WORKER_IO_SPILL_SPILL_STRINGS_H_
