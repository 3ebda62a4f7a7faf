#include "common/config/file/settings.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/config_file.h"
#include "common/config/file/keys.h"
#include "common/config/file/script_settings.h"
#include "common/config/file/unknown_key.h"
#include "common/config/file/values.h"
#include "common/config/file/yaml_text.h"

namespace shoal {
namespace {

using config_value::Invalid;

bool IsSection(std::string_view name) {
  return name == kModelConfig || std::ranges::any_of(ConfigKeys(), [name](const ConfigKey& key) {
           return IsInside(key.name, name);
         });
}

// Inside { }, YAML reads whatever stands between two commas as a key, though it has no value.
absl::Status CheckKeyWithoutValue(const std::string& key, const std::string& origin) {
  if (absl::ascii_isdigit(key[0])) {
    return Invalid(origin, ": inside { } a comma ends a value, so ", Quoted(key),
                   " stands alone; write numbers with a decimal point and no commas");
  }
  if (key.find_first_of(":= ") == std::string::npos) return absl::OkStatus();
  return Invalid(origin, ": ", Quoted(key),
                 " is not `key: value`; write a colon and a space after the key");
}

// Walks one file, or one override, down to its keys.
class SettingCollector {
 public:
  explicit SettingCollector(std::string_view source) : source_(Printable(source)) {}

  absl::Status AddMapping(const std::string& prefix, const YAML::Node& mapping) {
    for (const auto& entry : mapping) {
      const std::string& key = entry.first.Scalar();
      const std::string origin = Origin(entry.first.Mark());
      if (entry.second.IsNull()) RETURN_IF_ERROR(CheckKeyWithoutValue(key, origin));
      RETURN_IF_ERROR(Add(prefix + key, entry.second, origin));
    }
    return absl::OkStatus();
  }

  absl::Status Add(const std::string& name, const YAML::Node& value, const std::string& origin) {
    if (IsSection(name)) {
      if (value.IsNull()) return absl::OkStatus();
      if (value.IsMap()) return AddMapping(name + ".", value);
      return Invalid(origin, ": ", name, ": ",
                     config_value::Expected("a section of `key: value` lines", value).message());
    }
    if (FindKey(name) == nullptr && !IsInside(name, kModelConfig)) {
      return Invalid(origin, ": ", DescribeUnknownKey(name, value.IsMap()));
    }
    const auto [earlier, added] = settings_.try_emplace(name, value, origin);
    if (added) return absl::OkStatus();
    return Invalid(origin, ": ", Printable(name), " was already set at ", earlier->second.origin);
  }

  std::string Origin(const YAML::Mark& mark) const {
    if (source_ == kCommandLine || source_ == kScriptConfig) return source_;
    return absl::StrCat(source_, ":", mark.line + 1);
  }

  Settings& settings() { return settings_; }

 private:
  std::string source_;
  Settings settings_;
};

}  // namespace

bool IsInside(std::string_view name, std::string_view section) {
  return name.starts_with(section) && name.substr(section.size()).starts_with('.');
}

absl::StatusOr<Settings> ReadFileSettings(std::string_view text, std::string_view source) {
  SettingCollector collector(source);
  const auto place = [&collector](const YAML::Mark& mark) { return collector.Origin(mark); };
  ASSIGN_OR_RETURN(const std::vector<YAML::Node> roots,
                   LoadYamlDocuments(WithPlainSpaces(text), place));
  for (const YAML::Node& root : roots) {
    if (root.IsNull()) continue;
    if (!root.IsMap()) {
      return Invalid(collector.Origin(root.Mark()), ": ",
                     config_value::Expected("`key: value` lines", root).message());
    }
    RETURN_IF_ERROR(collector.AddMapping("", root));
  }
  return std::move(collector.settings());
}

absl::Status ApplyOverride(const std::string& text, Settings& settings) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) {
    return Invalid(kCommandLine, ": expected KEY=VALUE, not ", Quoted(text));
  }
  const std::string name = text.substr(0, equals);
  const std::string value = text.substr(equals + 1);
  const ConfigKey* key = FindKey(name);
  // Outside brackets and quotes, YAML would take a column's # for a comment and a pattern's * for
  // an alias.
  const bool plain =
      value.find_first_of("[{\"'") != 0 && value.find_first_of("#*&!|>%@`") != std::string::npos;
  const bool verbatim =
      plain || (key != nullptr && key->verbatim && !value.empty() && value != "null");
  std::vector<YAML::Node> nodes;
  if (!verbatim) {
    const auto place = [&text](const YAML::Mark&) {
      return absl::StrCat(kCommandLine, ": ", Quoted(text));
    };
    ASSIGN_OR_RETURN(nodes, LoadYamlDocuments(value, place));
  }
  if (nodes.empty()) nodes.push_back(verbatim ? YAML::Node(value) : YAML::Node());
  if (nodes.size() > 1) {
    return Invalid(kCommandLine, ": ", Quoted(text), " has more than one value");
  }
  SettingCollector collector(kCommandLine);
  RETURN_IF_ERROR(collector.Add(name, nodes.front(), std::string(kCommandLine)));
  Settings& newer = collector.settings();
  if (newer.empty()) {
    std::erase_if(settings, [&name](const auto& entry) { return IsInside(entry.first, name); });
  }
  newer.merge(settings);  // Keeps what `newer` has.
  settings.swap(newer);
  return absl::OkStatus();
}

}  // namespace shoal
