#include "worker/io/tokenizer/unigram_reader.h"

#include <charconv>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/tokenizer/character_map.h"
#include "worker/io/tokenizer/special_tokens_reader.h"
#include "worker/io/tokenizer/unigram.h"

namespace shoal {
namespace {

// Longer pieces are refused, since the time for a word grows with the longest piece.
constexpr size_t kMaxPieceBytes = 2048;
// XLM-R's class takes the piece with this id for the unknown one, whatever the files say.
constexpr int kXlmUnknownId = 3;

// The JSON parser of the `tokenizers` library rounds a number's digits to a double, and only then
// scales them. That moves one score in seven by its last bit, which decides ties between pieces.
double AsLibraryParses(double score) {
  char text[32];
  const char* const end =
      std::to_chars(text, std::end(text), std::abs(score), std::chars_format::scientific).ptr;
  uint64_t digits = 0;
  int decimals = -1;
  const char* at = text;
  for (; *at != 'e'; ++at) {
    if (*at == '.') continue;
    digits = 10 * digits + (*at - '0');
    ++decimals;
  }
  int exponent = 0;
  std::from_chars(at + (at[1] == '+' ? 2 : 1), end, exponent);
  if (exponent >= decimals) return score;
  return std::copysign(static_cast<double>(digits) / std::pow(10.0, decimals - exponent), score);
}

absl::Status ReadPieces(const TokenizerSource& source, TokenizerSpec& spec) {
  const auto& [path, root] = source.tokenizer_json;
  const Json& pieces = Member(Member(root, "model"), "vocab");
  if (!pieces.is_array() || pieces.empty()) {
    return InputError(path, "has no Unigram vocabulary under model.vocab");
  }
  if (pieces.size() > TokenizerSpec::kMaxTokens) {
    return InputError(path, "has more than the limit of ", TokenizerSpec::kMaxTokens, " tokens");
  }
  for (const Json& piece : pieces) {
    if (!piece.is_array() || piece.size() != 2 || !piece[0].is_string() || !piece[1].is_number() ||
        piece[0].get_ref<const std::string&>().size() > kMaxPieceBytes) {
      return InputError(path, "model.vocab has ", ShowJson(piece), ", which is not a piece of ",
                        "at most ", kMaxPieceBytes, " bytes with its score");
    }
    spec.vocabulary.push_back(piece[0].get<std::string>());
    const auto score = piece[1].get<double>();
    // XLM-R's class reads scores exactly. A generic class has the library read them, and again
    // when it copies the tokenizer.
    spec.scores.push_back(source.has_own_class() ? score : AsLibraryParses(AsLibraryParses(score)));
  }
  return absl::OkStatus();
}

// Returns the steps of a normalizer or pre-tokenizer, which may be a Sequence with a list `key`.
Json StepsOf(const Json& stage, std::string_view key) {
  if (stage.is_null()) return Json::array();
  const Json& steps = Member(stage, key);
  return Member(stage, "type") == "Sequence" && steps.is_array() ? steps : Json::array({stage});
}

// Whether a step of a normalizer only tidies spaces, which XLM-R's class does in its own way.
bool OnlyTidiesSpaces(const Json& step) {
  const Json& type = Member(step, "type");
  return type == "Strip" ||
         (type == "Replace" && Member(Member(step, "pattern"), "Regex") == " {2,}");
}

// XLM-R's class would silently drop the steps that are refused here, and so tokenise text in
// another way than the file that the model may have been trained with.
absl::Status ReadNormalizer(const TokenizerSource& source, TokenizerSpec& spec) {
  const auto& [path, root] = source.tokenizer_json;
  for (const Json& step : StepsOf(Member(root, "normalizer"), "normalizers")) {
    if (source.has_own_class() && OnlyTidiesSpaces(step)) continue;
    if (Member(step, "type") != "Precompiled" || !spec.character_map.empty()) {
      return Unsupported(path, "a step of normalizer", Member(step, "type"),
                         "one \"Precompiled\" for Unigram");
    }
    const Json& map = Member(step, "precompiled_charsmap");
    if (!map.is_string() ||
        !absl::Base64Unescape(map.get_ref<const std::string&>(), &spec.character_map) ||
        !CharacterMap::IsValid(spec.character_map)) {
      return InputError(path, "the normalizer's precompiled_charsmap is damaged");
    }
  }
  return absl::OkStatus();
}

absl::Status ReadPreTokenizer(const TokenizerSource& source, TokenizerSpec& spec) {
  const auto& [path, root] = source.tokenizer_json;
  const Json& stage = Member(root, "pre_tokenizer");
  Json steps = StepsOf(stage, "pretokenizers");
  const bool splits = !steps.empty() && Member(steps.front(), "type") == "WhitespaceSplit";
  if (splits) steps.erase(steps.begin());
  // XLM-R's class splits at spaces whether or not the file does.
  if (steps.size() != 1 || Member(steps.front(), "type") != "Metaspace" ||
      (!splits && !source.has_own_class())) {
    return Unsupported(path, "pre_tokenizer", stage,
                       "\"WhitespaceSplit\" and then \"Metaspace\" for Unigram");
  }
  const Json& metaspace = steps.front();
  RETURN_IF_ERROR(Expect(path, metaspace, "replacement", kWordMark));
  RETURN_IF_ERROR(Expect(path, metaspace, "split", true));
  if (source.has_own_class()) {
    spec.add_prefix_space = Flag(source.settings.fields, "add_prefix_space").value_or(true);
    return absl::OkStatus();
  }
  spec.add_prefix_space = Member(metaspace, "prepend_scheme") != "never";
  if (spec.add_prefix_space) {
    RETURN_IF_ERROR(Expect(path, metaspace, "prepend_scheme", "always"));
    RETURN_IF_ERROR(Expect(path, metaspace, "add_prefix_space", true));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadUnigram(const TokenizerSource& source, TokenizerSpec& spec) {
  if (!source.has_tokenizer_json()) {
    return source.folder->Missing(
        "tokenizer.json, and Shoal does not read sentencepiece.bpe.model; in transformers, "
        "AutoTokenizer.from_pretrained and then save_pretrained write the one from the other");
  }
  const auto& [path, root] = source.tokenizer_json;
  const Json& model = Member(root, "model");
  RETURN_IF_ERROR(Expect(path, model, "byte_fallback", false));
  RETURN_IF_ERROR(ReadNormalizer(source, spec));
  RETURN_IF_ERROR(ReadPreTokenizer(source, spec));
  RETURN_IF_ERROR(ReadPieces(source, spec));
  RETURN_IF_ERROR(ReadSpecialTokens(source, spec));
  const Json& stated = Member(model, "unk_id");
  if (source.has_own_class() && stated != kXlmUnknownId) {
    return Unsupported(path, "model.unk_id", stated, "3 for XLMRobertaTokenizer, which assumes it");
  }
  if (stated != spec.AddedId(spec.unk_token)) {
    return InputError(path, "model.unk_id is ", ShowJson(stated), ", which is not the id of the ",
                      "unknown token, ", Quoted(spec.unk_token));
  }
  return absl::OkStatus();
}

}  // namespace shoal
