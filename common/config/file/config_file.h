// Reads and writes a job's YAML. Every error is InvalidArgument and names the file, line and key.
#ifndef COMMON_CONFIG_FILE_CONFIG_FILE_H_
#define COMMON_CONFIG_FILE_CONFIG_FILE_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"

namespace shoal {

// The origin of an override.
inline constexpr std::string_view kCommandLine = "command line";

// Reads the file, the run's folder or the shipped config that is called `name`, and then
// `overrides`, each of which is KEY=VALUE. A run's folder is its own output_dir, wherever it now
// lies. The file may have any encoding that TextDecoder knows. For a purpose other than training,
// the keys that only training reads take the values that suit it.
absl::StatusOr<Config> LoadConfig(const std::string& name,
                                  const std::vector<std::string>& overrides = {},
                                  Purpose purpose = Purpose::kTrain);

// Does as LoadConfig, for text in UTF-8 that messages call `source`.
absl::StatusOr<Config> ParseConfig(std::string_view yaml, std::string_view source,
                                   const std::vector<std::string>& overrides = {},
                                   Purpose purpose = Purpose::kTrain);

// Reads a config that this or an earlier release stored with a run, with the meaning that it had
// there, even where a new config with those keys would be refused.
absl::StatusOr<Config> ParseStoredConfig(std::string_view yaml, std::string_view source);

absl::Status CheckKeyName(std::string_view name);

// Every key with its value, defaults included, except that the section `tables` is left out if none
// of it is set. ParseConfig gives `config` back, but for origins.
std::string ConfigYaml(const Config& config);

// `config`, with the precision and the wire that an `earlier` run of it had where it says `auto`.
// The wire stays `auto` if the precision or train.deterministic has changed.
Config WithResolvedKeysOf(const Config& earlier, Config config);

struct ConfigDifference {
  std::string key;
  std::string before;
  std::string after;
};

// The keys by which `after` would train another model than `before`.
std::vector<ConfigDifference> ResultDifferences(const Config& before, const Config& after);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_CONFIG_FILE_H_
