// What the four fuzzers share. tests/fuzz/README.md says what each covers.
#ifndef TESTS_FUZZ_PARSERS_H_
#define TESTS_FUZZ_PARSERS_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace shoal::fuzz {

struct Parser {
  std::string_view name;
  // Gives `input` to the product, CHECKs what that promises of its result, and returns its verdict.
  absl::Status (*parse)(std::string_view input);
  std::vector<std::string> seeds;  // Inputs that it accepts.
};

// Each fuzzer defines this. An input's first byte picks one of them.
const std::vector<Parser>& Parsers();

// For tests. There must be a parser of that name.
absl::Status Parse(std::string_view name, std::string_view input);

// Removes the first byte of `input`. 0 if there is none.
uint8_t TakeByte(std::string_view& input);

// An input may hold several files or arguments. TakePart removes the first.
std::string Parts(std::initializer_list<std::string_view> parts);
std::string_view TakePart(std::string_view& input);

// CHECKs that a failure blames the user's input, in one line that cannot steer a terminal.
absl::Status BlamesInput(const absl::Status& status);

}  // namespace shoal::fuzz

#endif  // TESTS_FUZZ_PARSERS_H_
