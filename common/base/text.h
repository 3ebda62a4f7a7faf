// Puts users' text into messages safely.
#ifndef COMMON_BASE_TEXT_H_
#define COMMON_BASE_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace shoal {

// Escapes control characters and bytes that are not UTF-8, so that `text` stays on one line and
// cannot steer a terminal.
std::string Printable(std::string_view text);

// Printable(text) in double quotes, shortened if it is long.
std::string Quoted(std::string_view text);

// Returns text such as "1 worker", "2 workers", "60,000 samples".
std::string Counted(int64_t count, std::string_view noun);

// Formats a duration, as in "0:07" or "1:02:03".
std::string Clock(double seconds);

}  // namespace shoal

#endif  // COMMON_BASE_TEXT_H_
