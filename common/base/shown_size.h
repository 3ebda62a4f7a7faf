#ifndef COMMON_BASE_SHOWN_SIZE_H_
#define COMMON_BASE_SHOWN_SIZE_H_

#include <string>

namespace shoal {

// Formats a number of bytes in binary units, as in "0.4 KiB" or "3.2 GiB".
std::string ShownSize(double bytes);

}  // namespace shoal

#endif  // COMMON_BASE_SHOWN_SIZE_H_
