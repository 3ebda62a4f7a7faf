// Lets tests compare Shoal's tokenizer with others.
//
//   tokenize TOKENIZER MAX_LENGTH [EXPORT_FOLDER]
//
// TOKENIZER is a vocab.txt or a model's folder. Each line of standard input is a JSON list of one
// or two texts, and gives a line of output: [ids, how many of them have token type 0, offsets]. The
// offsets are those of a single text's tokens in characters, as one flat list; a pair has none.
#include <exception>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "worker/io/files/json_file.h"
#include "worker/io/files/utf8.h"
#include "worker/io/tokenizer/spec_reader.h"
#include "worker/io/tokenizer/spec_writer.h"
#include "worker/io/tokenizer/tokenizer.h"

namespace shoal {
namespace {

std::vector<int> CharacterOffsets(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<int> characters_before = {0};
  for (const char byte : text) {
    characters_before.push_back(characters_before.back() + (IsContinuationByte(byte) ? 0 : 1));
  }
  const TokensWithOffsets tokens = tokenizer.TokenizeWithOffsets(text);
  std::vector<int> offsets;
  for (const auto [begin, end] : tokens.offsets) {
    offsets.insert(offsets.end(), {characters_before[begin], characters_before[end]});
  }
  return offsets;
}

absl::Status Run(const std::vector<std::string>& arguments) {
  int max_length;
  if (arguments.size() < 2 || !absl::SimpleAtoi(arguments[1], &max_length) || max_length < 4) {
    return absl::InvalidArgumentError("usage: tokenize TOKENIZER MAX_LENGTH [EXPORT_FOLDER]");
  }
  LocalFolder folder(arguments[0]);
  ASSIGN_OR_RETURN(const LoadedTokenizer loaded,
                   IsDirectory(arguments[0]) ? ReadTokenizer(folder, std::nullopt)
                                             : ReadTokenizerFile(arguments[0], std::nullopt));
  if (arguments.size() > 2) {
    for (const auto& [name, content] : TokenizerFiles(loaded.spec, max_length)) {
      RETURN_IF_ERROR(WriteFileAtomically(absl::StrCat(arguments[2], "/", name), content));
    }
  }
  const Tokenizer tokenizer(loaded.spec);
  for (std::string line; std::getline(std::cin, line);) {
    ASSIGN_OR_RETURN(const Json list, ParseJson(line, "standard input"));
    std::vector<std::string_view> texts;
    for (const Json& text : list) {
      if (const auto* string = text.get_ptr<const std::string*>()) texts.emplace_back(*string);
    }
    if (texts.empty() || texts.size() > 2) return absl::InvalidArgumentError("give 1 or 2 texts");
    const Encoding encoding = tokenizer.Encode(
        texts[0], texts.size() == 2 ? std::optional(texts[1]) : std::nullopt, max_length);
    std::cout << "[[" << absl::StrJoin(encoding.ids, ",") << "]," << encoding.first_length << ",[";
    if (texts.size() == 1) std::cout << absl::StrJoin(CharacterOffsets(tokenizer, texts[0]), ",");
    std::cout << "]]\n";
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace shoal

int main(int argc, char** argv) try {
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  const absl::Status status = shoal::Run({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 2;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
