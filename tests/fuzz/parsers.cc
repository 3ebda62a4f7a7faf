#include "tests/fuzz/parsers.h"

#include <algorithm>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"

namespace shoal::fuzz {
namespace {
constexpr std::string_view kBetweenParts = "\n=====\n";
}  // namespace

absl::Status Parse(std::string_view name, std::string_view input) {
  const auto parser = std::ranges::find(Parsers(), name, &Parser::name);
  CHECK(parser != Parsers().end()) << name;
  return parser->parse(input);
}

uint8_t TakeByte(std::string_view& input) {
  if (input.empty()) return 0;
  const char first = input.front();
  input.remove_prefix(1);
  return first;
}

std::string Parts(std::initializer_list<std::string_view> parts) {
  return absl::StrJoin(parts, kBetweenParts);
}

std::string_view TakePart(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find(kBetweenParts));
  input.remove_prefix(std::min(input.size(), part.size() + kBetweenParts.size()));
  return part;
}

absl::Status BlamesInput(const absl::Status& status) {
  CHECK(status.ok() || absl::IsInvalidArgument(status)) << status;
  CHECK(std::ranges::none_of(status.message(), absl::ascii_iscntrl))
      << absl::CHexEscape(status.message());
  return status;
}

}  // namespace shoal::fuzz
