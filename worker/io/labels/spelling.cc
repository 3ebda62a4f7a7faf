#include "worker/io/labels/spelling.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace shoal {
namespace {

// Spreadsheets, pandas and NumPy add decimals to numbers: 1.0 is 1, and 0.20 is 0.2.
std::string WithoutZeroDecimals(std::string_view label) {
  // A name such as 1e5 stays.
  if (double value; label.find_first_of("eE") != std::string_view::npos &&
                    label.find_first_of(".+", 1) != std::string_view::npos &&
                    absl::SimpleAtod(label, &value) && std::abs(value) < 0x1p53 &&
                    value == std::trunc(value)) {
    return absl::StrCat(static_cast<int64_t>(value));
  }
  const size_t mark = label.find_first_of(".,");
  int64_t number;
  if (mark == std::string_view::npos || !absl::SimpleAtoi(label.substr(0, mark), &number)) {
    return std::string(label);
  }
  const std::string_view decimals = label.substr(mark + 1);
  // Other commas may separate thousands, or the labels of a list.
  const bool is_decimal = label[mark] == '.' ? std::ranges::all_of(decimals, absl::ascii_isdigit)
                                             : decimals == "0" || decimals == "00";
  if (!is_decimal) return std::string(label);
  const size_t last = label.find_last_not_of('0');
  return std::string(label.substr(0, last == mark ? mark : last + 1));
}

std::string InForm(uint8_t* (*form)(const uint8_t*), std::string text) {
  const std::unique_ptr<uint8_t, decltype(&std::free)> result(
      form(reinterpret_cast<const uint8_t*>(text.c_str())), std::free);
  if (result != nullptr) text = reinterpret_cast<const char*>(result.get());
  return text;
}

}  // namespace

std::string LabelKey(std::string_view label) {
  const std::string key(label);
  return std::ranges::all_of(key, absl::ascii_isascii) ? key : InForm(utf8proc_NFC, key);
}

std::string LooseLabelKey(std::string_view label) {
  std::string key = InForm(utf8proc_NFKC_Casefold, LabelKey(label));
  absl::RemoveExtraAsciiWhitespace(&key);
  if (key.size() > 1 && key.ends_with('.') && !key.ends_with("..")) key.pop_back();
  return key;
}

std::optional<std::string> NumberKey(std::string_view label) {
  const std::string plain = WithoutZeroDecimals(label);
  std::string_view digits = plain;
  const bool negative = absl::ConsumePrefix(&digits, "-");
  if (!negative) absl::ConsumePrefix(&digits, "+");
  if (digits.find_first_not_of("0123456789.") != std::string_view::npos ||
      std::ranges::count(digits, '.') > 1 || std::ranges::none_of(digits, absl::ascii_isdigit)) {
    return std::nullopt;
  }
  if (absl::StrContains(digits, '.')) {
    digits = absl::StripSuffix(digits.substr(0, digits.find_last_not_of('0') + 1), ".");
  }
  while (digits.starts_with('0')) digits.remove_prefix(1);
  return digits.empty() ? "0" : absl::StrCat(negative ? "-" : "", digits);
}

std::string ClassName(std::string_view label) {
  return WholeNumber(label) ? WithoutZeroDecimals(label) : LabelKey(label);
}

std::optional<int64_t> WholeNumber(std::string_view label) {
  int64_t number;
  if (absl::SimpleAtoi(WithoutZeroDecimals(label), &number)) return number;
  return std::nullopt;
}

}  // namespace shoal
