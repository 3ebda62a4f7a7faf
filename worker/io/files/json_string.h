#ifndef WORKER_IO_FILES_JSON_STRING_H_
#define WORKER_IO_FILES_JSON_STRING_H_

#include <string>
#include <string_view>

namespace shoal {

// `text` as a JSON string, with nothing in it that any reader takes for a line break. Bytes that
// are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

}  // namespace shoal

#endif  // WORKER_IO_FILES_JSON_STRING_H_
