#include "worker/io/hub/digest.h"

#include <openssl/evp.h>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace shoal::hub {
namespace {

std::string DigestHex(const EVP_MD* algorithm, std::string_view bytes) {
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned int size = 0;
  CHECK(EVP_Digest(bytes.data(), bytes.size(), digest, &size, algorithm, nullptr) == 1);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest), size});
}

}  // namespace

std::string Sha256Hex(std::string_view bytes) { return DigestHex(EVP_sha256(), bytes); }

std::string GitBlobHex(std::string_view bytes) {
  return DigestHex(EVP_sha1(), absl::StrCat("blob ", bytes.size(), std::string(1, '\0'), bytes));
}

}  // namespace shoal::hub
