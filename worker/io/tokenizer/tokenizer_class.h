// Which of transformers' tokenizer classes a model's folder asks for.
#ifndef WORKER_IO_TOKENIZER_TOKENIZER_CLASS_H_
#define WORKER_IO_TOKENIZER_TOKENIZER_CLASS_H_

#include <string>

#include "absl/status/statusor.h"
#include "worker/io/files/json_file.h"

namespace shoal {

// A JSON file of a model's folder.
struct SettingsFile {
  std::string path;  // Empty if the folder has no such file.
  Json fields = Json::object();
};

struct TokenizerClass {
  // Where transformers finds how the tokenizer treats text.
  enum class Rules {
    kUnstated,       // The folder names no class, so transformers cannot open it.
    kSettings,       // BertTokenizer goes by tokenizer_config.json and by its own defaults.
    kTokenizerJson,  // The generic classes go by tokenizer.json alone.
  };

  Rules rules = Rules::kUnstated;
  bool has_token_types = true;
};

// The class that `settings` (tokenizer_config.json) names, else the one that `model` (config.json)
// names, else that of the model's type. Refuses code of the folder's own, and every class that is
// not known to be BERT's WordPiece or a generic one.
absl::StatusOr<TokenizerClass> ChooseTokenizerClass(const SettingsFile& settings,
                                                    const SettingsFile& model);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_TOKENIZER_CLASS_H_
