#ifndef WORKER_IO_TOKENIZER_TOKENIZER_SOURCE_H_
#define WORKER_IO_TOKENIZER_TOKENIZER_SOURCE_H_

#include <string>

#include "worker/io/files/model_folder.h"
#include "worker/io/tokenizer/settings_file.h"
#include "worker/io/tokenizer/tokenizer_class.h"

namespace shoal {

// What the reader of each kind of tokenizer begins with.
struct TokenizerSource {
  std::string description;        // Names the folder or the file in messages.
  ModelFolder* folder = nullptr;  // The folder is null for a file that is given alone.
  std::string vocab_txt;          // The path of a vocab.txt that is given alone.
  TokenizerClass tokenizer_class;
  SettingsFile tokenizer_json;
  SettingsFile settings;  // This is tokenizer_config.json.
  // transformers reads special_tokens_map.json and added_tokens.json only where the settings do not
  // list the added tokens.
  SettingsFile special_tokens;
  SettingsFile added_tokens;

  bool lists_added_tokens() const { return settings.fields.contains("added_tokens_decoder"); }
  bool has_tokenizer_json() const { return !tokenizer_json.path.empty(); }
  // Whether a model's own class builds the tokenizer, rather than tokenizer.json alone.
  bool has_own_class() const { return tokenizer_class.rules == TokenizerClass::Rules::kSettings; }
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_TOKENIZER_SOURCE_H_
