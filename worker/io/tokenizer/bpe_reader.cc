#include "worker/io/tokenizer/bpe_reader.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/text_file.h"
#include "worker/io/tokenizer/byte_level.h"
#include "worker/io/tokenizer/special_tokens_reader.h"

namespace shoal {
namespace {

absl::Status ReadVocabulary(const std::string& path, const Json& ids, TokenizerSpec& spec) {
  if (!ids.is_object()) return InputError(path, "has no BPE vocabulary under model.vocab");
  ASSIGN_OR_RETURN(spec.vocabulary, ReadTokenIds(path, ids));
  return absl::OkStatus();
}

// A merge is written as a list of two tokens, or as one text with a space between them.
absl::Status ReadMerges(const std::string& path, const Json& merges, TokenizerSpec& spec) {
  absl::flat_hash_map<std::string_view, int32_t> ids;
  for (int32_t id = 0; id < std::ssize(spec.vocabulary); ++id) ids[spec.vocabulary[id]] = id;
  const auto id_of = [&](std::string_view token) {
    const auto found = ids.find(token);
    return token.empty() || found == ids.end() ? -1 : found->second;
  };
  for (const Json& written : merges) {
    std::vector<std::string> parts;
    if (written.is_string()) {
      parts = absl::StrSplit(written.get_ref<const std::string&>(), ' ');
    } else {
      for (const Json& part : written) parts.push_back(Content(part));
    }
    Merge merge = {.left = -1};
    if (parts.size() == 2) merge = {id_of(parts[0]), id_of(parts[1]), id_of(parts[0] + parts[1])};
    if (std::min({merge.left, merge.right, merge.joined}) < 0) {
      return InputError(path, "the merge ", ShowJson(written),
                        " does not join two tokens of the vocabulary into a third");
    }
    spec.merges.push_back(merge);
  }
  return absl::OkStatus();
}

// Reads one of the older files, and keeps it for the export.
absl::StatusOr<std::string> KeepFile(ModelFolder& folder, const std::string& name,
                                     TokenizerSpec& spec) {
  ASSIGN_OR_RETURN(const std::optional<std::string> path, folder.Find(name));
  if (!path) return folder.Missing("tokenizer.json, nor both vocab.json and merges.txt");
  ASSIGN_OR_RETURN(TextFile file, ReadTextFile(*path, kMaxJsonFileBytes));
  spec.files[name] = std::move(file.text);
  return *path;
}

absl::Status ReadOlderFiles(const TokenizerSource& source, TokenizerSpec& spec) {
  ASSIGN_OR_RETURN(const std::string ids_path, KeepFile(*source.folder, "vocab.json", spec));
  ASSIGN_OR_RETURN(const std::string merges_path, KeepFile(*source.folder, "merges.txt", spec));
  ASSIGN_OR_RETURN(const Json ids, ReadJsonObject(ids_path));
  RETURN_IF_ERROR(ReadVocabulary(ids_path, ids, spec));
  Json merges = Json::array();
  for (const std::string_view line : SplitLines(spec.files["merges.txt"])) {
    if (!line.starts_with("#version")) merges.push_back(line);
  }
  return ReadMerges(merges_path, merges, spec);
}

bool HasEveryByte(const Json& ids) {
  for (int byte = 0; byte < 256; ++byte) {
    if (!ids.contains(SpellByte(byte))) return false;
  }
  return true;
}

// RoBERTa's class would silently drop the steps that are refused here, and so tokenise text in
// another way than the file that the model may have been trained with.
absl::Status ReadTokenizerJson(const SettingsFile& file, TokenizerSpec& spec) {
  const auto& [path, root] = file;
  const Json& model = Member(root, "model");
  const Json& splitter = Member(root, "pre_tokenizer");
  if (Member(splitter, "type") != "ByteLevel") {
    return Unsupported(path, "pre_tokenizer", splitter, "\"ByteLevel\" for BPE");
  }
  RETURN_IF_ERROR(Expect(path, splitter, "use_regex", true));
  RETURN_IF_ERROR(Expect(path, root, "normalizer", nullptr));
  RETURN_IF_ERROR(Expect(path, model, "dropout", 0));
  RETURN_IF_ERROR(Expect(path, model, "continuing_subword_prefix", ""));
  RETURN_IF_ERROR(Expect(path, model, "end_of_word_suffix", ""));
  RETURN_IF_ERROR(Expect(path, model, "byte_fallback", false));
  RETURN_IF_ERROR(Expect(path, model, "ignore_merges", false));
  RETURN_IF_ERROR(ReadVocabulary(path, Member(model, "vocab"), spec));
  if (const Json& unknown = Member(model, "unk_token");
      !unknown.is_null() && !HasEveryByte(Member(model, "vocab"))) {
    return Unsupported(path, "model.unk_token", unknown, "null where a byte has no token");
  }
  return ReadMerges(path, Member(model, "merges"), spec);
}

// `settings` have the keys of a RobertaProcessing.
OffsetTrimming TrimmingOf(const Json& settings, bool add_prefix_space_by_default) {
  if (!Flag(settings, "trim_offsets").value_or(true)) return OffsetTrimming::kNone;
  return Flag(settings, "add_prefix_space").value_or(add_prefix_space_by_default)
             ? OffsetTrimming::kAllButPrefixSpace
             : OffsetTrimming::kAllSpaces;
}

}  // namespace

absl::Status ReadByteLevelBpe(const TokenizerSource& source, TokenizerSpec& spec) {
  RETURN_IF_ERROR(source.has_tokenizer_json() ? ReadTokenizerJson(source.tokenizer_json, spec)
                                              : ReadOlderFiles(source, spec));
  if (source.has_own_class()) {
    spec.add_prefix_space = Flag(source.settings.fields, "add_prefix_space").value_or(false);
    spec.offset_trimming = TrimmingOf(source.settings.fields, false);
  } else {
    const Json& root = source.tokenizer_json.fields;
    spec.add_prefix_space = Flag(Member(root, "pre_tokenizer"), "add_prefix_space").value_or(true);
    const Json& processor = Member(root, "post_processor");
    if (Member(processor, "type") == "RobertaProcessing") {
      spec.offset_trimming = TrimmingOf(processor, true);
    }
  }
  return ReadSpecialTokens(source, spec);
}

}  // namespace shoal
