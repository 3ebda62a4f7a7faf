// What libFuzzer calls.
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "common/base/files.h"
#include "tests/fuzz/parsers.h"

namespace shoal::fuzz {

// libFuzzer leaves flags with two dashes alone. --seeds=FOLDER writes the seeds there.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  for (std::string_view folder : absl::MakeSpan(*arguments, *count)) {
    if (!absl::ConsumePrefix(&folder, "--seeds=")) continue;
    for (char first_byte = 0; const Parser& parser : Parsers()) {
      for (int number = 0; const std::string& seed : parser.seeds) {
        CHECK_OK(WriteFileAtomically(absl::StrCat(folder, "/", parser.name, "-", number++),
                                     first_byte + seed, /*sync=*/false));
      }
      ++first_byte;
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view input(reinterpret_cast<const char*>(data), size);
  const Parser& parser = Parsers()[TakeByte(input) % Parsers().size()];
  parser.parse(input).IgnoreError();
  return 0;
}

}  // namespace shoal::fuzz
