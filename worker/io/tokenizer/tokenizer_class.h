// Which of transformers' tokenizer classes a model's folder asks for.
#ifndef WORKER_IO_TOKENIZER_TOKENIZER_CLASS_H_
#define WORKER_IO_TOKENIZER_TOKENIZER_CLASS_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "worker/io/tokenizer/settings_file.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal {

struct TokenizerClass {
  // Where transformers finds how the tokenizer treats text.
  enum class Rules {
    kUnstated,       // The folder names no class, so transformers cannot open it.
    kSettings,       // A model's own class goes by tokenizer_config.json and by its own defaults.
    kTokenizerJson,  // The generic classes go by tokenizer.json alone.
  };

  Rules rules = Rules::kUnstated;
  bool has_token_types = true;
  TokenizerKind kind = TokenizerKind::kWordPiece;
  std::string_view name;  // The name is empty if the class is unstated.
};

// The class that `settings` (tokenizer_config.json) names, else the one that `model` (config.json)
// names, else that of the model's type. Refuses code of the folder's own, and every class that
// Shoal does not know.
absl::StatusOr<TokenizerClass> ChooseTokenizerClass(const SettingsFile& settings,
                                                    const SettingsFile& model);

// The kind of tokenizer that a tokenizer.json describes. Any unknown kind counts as WordPiece,
// whose reader refuses it.
TokenizerKind KindOfTokenizerJson(const Json& root);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_TOKENIZER_CLASS_H_
