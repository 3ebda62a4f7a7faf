// Small configs for tests.
#ifndef COMMON_CONFIG_FILE_TESTING_PARSING_H_
#define COMMON_CONFIG_FILE_TESTING_PARSING_H_

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "common/config/file/config_file.h"

namespace shoal {

inline constexpr std::string_view kMinimal = "output_dir: /out\ndata:\n  train: /train.tsv\n";

// Returns the config that is kMinimal followed by `extra`, and expects it to be valid.
inline Config Parsed(std::string_view extra, const std::vector<std::string>& overrides = {}) {
  const auto config =
      ParseConfig(std::string(kMinimal) + std::string(extra), "job.yaml", overrides);
  EXPECT_TRUE(config.ok()) << config.status();
  return config.value_or(Config());
}

// Returns the message with which that config is refused, and expects a refusal.
inline std::string Error(std::string_view extra, const std::vector<std::string>& overrides = {}) {
  const absl::Status status =
      ParseConfig(std::string(kMinimal) + std::string(extra), "job.yaml", overrides).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  return std::string(status.message());
}

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_TESTING_PARSING_H_
