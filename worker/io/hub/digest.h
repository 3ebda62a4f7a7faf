#ifndef WORKER_IO_HUB_DIGEST_H_
#define WORKER_IO_HUB_DIGEST_H_

#include <string>
#include <string_view>

namespace shoal::hub {

// Returns the SHA-256 of `bytes` in lower-case hexadecimal.
std::string Sha256Hex(std::string_view bytes);

// The name that Git gives a file with this content, in lower-case hexadecimal.
std::string GitBlobHex(std::string_view bytes);

}  // namespace shoal::hub

#endif  // WORKER_IO_HUB_DIGEST_H_
