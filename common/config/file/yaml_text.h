// Parses text into YAML nodes of a bounded size.
#ifndef COMMON_CONFIG_FILE_YAML_TEXT_H_
#define COMMON_CONFIG_FILE_YAML_TEXT_H_

#include <yaml-cpp/yaml.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace shoal {

// Makes the repairs that the manual promises, and keeps every line's number: tabs that indent
// become spaces if no line is indented with spaces, as do no-break spaces around keys.
std::string WithPlainSpaces(std::string_view text);

// Refuses text that is not YAML, has a TypingMistake, is nested too deeply, or is too large once
// its aliases are expanded. Errors are InvalidArgument, and begin with the `place` of the fault.
absl::StatusOr<std::vector<YAML::Node>> LoadYamlDocuments(
    std::string_view text, const std::function<std::string(const YAML::Mark&)>& place);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_YAML_TEXT_H_
