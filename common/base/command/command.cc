#include "common/base/command/command.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <new>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "common/base/process/process.h"
#include "common/base/text.h"

namespace shoal {
namespace {

using Words = absl::Span<const std::string>;

absl::Status Misuse(const Command& command, std::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat(cause, "; see ", command.name, " --help"));
}

std::string LastWord(std::string_view name) {
  return std::string(name.substr(name.rfind(' ') + 1));
}

void Declare(const Command& command, CLI::App& app) {
  for (const FlagSpec& flag : command.flags) {
    const std::string name = absl::StrCat("--", flag.name);
    CLI::Option* option = flag.value.empty()
                              ? app.add_flag(name)->disable_flag_override()
                              : app.add_option(name)->type_name(std::string(flag.value));
    option->description(std::string(flag.help))->required(flag.required)->take_all();
  }
  app.set_help_flag("-h,--help", "show this text");
  app.set_version_flag("--version", absl::StrCat("shoal ", kVersion), "show the version");
  // Positional words are taken as extras, because a declared list would split `[a,b]`.
  app.allow_extras();
}

std::string Help(const Command& command, CLI::App& app) {
  CLI::Formatter formatter;
  formatter.column_width(command.subcommands.empty() ? 30 : 14);
  formatter.right_column_width(command.subcommands.empty() ? 70 : 86);
  formatter.long_option_alignment_ratio(command.subcommands.empty() ? 0.07F : 0.15F);
  for (const Command& subcommand : command.subcommands) {
    app.add_subcommand(LastWord(subcommand.name), std::string(subcommand.summary))
        ->group("COMMANDS");
  }
  app.footer(std::string(command.footer));
  return absl::StrCat("Usage: ", command.name, " ", command.usage, "\n",
                      formatter.make_subcommands(&app, CLI::AppFormatMode::Normal),
                      formatter.make_groups(&app, CLI::AppFormatMode::Normal),
                      formatter.make_footer(&app));
}

// Puts `words` in CLI11's order, which is last to first. CLI11 would take the word after `--name=`
// for its value, so the empty value becomes a word of its own.
std::vector<std::string> ForParser(Words words) {
  std::vector<std::string> result;
  for (const std::string& word : words) {
    result.push_back(word);
    if (word.starts_with("--") && word.find('=') == word.size() - 1) {
      result.back().pop_back();
      result.emplace_back();
    }
  }
  std::ranges::reverse(result);
  return result;
}

// Says which of `words` lacks a value or has one too many. CLI11's message for that is obscure.
std::string ValueMismatch(const Command& command, Words words) {
  for (const std::string& word : words) {
    for (const FlagSpec& flag : command.flags) {
      if (flag.value.empty() && word.starts_with(absl::StrCat("--", flag.name, "="))) {
        return absl::StrCat("--", flag.name, " takes no value");
      }
    }
  }
  return "a value must follow " + Quoted(words.back());
}

absl::Status CheckWordCount(const Command& command, const std::vector<std::string>& positional) {
  if (!command.subcommands.empty()) {
    return Misuse(command, positional.empty() ? "give a command"
                                              : "unknown command " + Quoted(positional[0]));
  }
  const size_t needed = command.operand.empty() ? 0 : 1;
  if (positional.size() < needed) return Misuse(command, absl::StrCat("give a ", command.operand));
  if (positional.size() > needed && !command.takes_more_words) {
    return Misuse(command, "unexpected " + Quoted(positional[needed]));
  }
  return absl::OkStatus();
}

absl::Status Run(const Command& command, Words words) {
  if (command.forwards) return command.run({.positional = {words.begin(), words.end()}});
  for (const Command& subcommand : command.subcommands) {
    if (words.empty() || words[0] != LastWord(subcommand.name)) continue;
    return Run(subcommand, words.subspan(1));
  }
  if (!command.subcommands.empty()) words = words.subspan(0, 1);

  const size_t dashes = std::ranges::find(words, "--") - words.begin();
  CLI::App app;
  Declare(command, app);
  try {
    app.parse(ForParser(words.first(dashes)));
  } catch (const CLI::CallForVersion& version) {
    std::cout << version.what() << "\n";
    return absl::OkStatus();
  } catch (const CLI::CallForHelp&) {
    std::cout << Help(command, app);
    return absl::OkStatus();
  } catch (const CLI::ArgumentMismatch&) {
    return Misuse(command, ValueMismatch(command, words.first(dashes)));
  } catch (const CLI::ParseError& error) {
    return Misuse(command, error.what());
  }

  Arguments arguments{.positional = app.remaining()};
  for (const std::string& word : arguments.positional) {
    if (word.size() > 1 && word[0] == '-') return Misuse(command, "unknown flag " + Quoted(word));
  }
  for (const FlagSpec& flag : command.flags) {
    for (const std::string& value : app.get_option(absl::StrCat("--", flag.name))->results()) {
      arguments.flags.emplace(flag.name, flag.value.empty() ? "" : value);
    }
  }
  const Words rest = words.subspan(std::min(dashes + 1, words.size()));
  arguments.positional.insert(arguments.positional.end(), rest.begin(), rest.end());
  arguments.after_dashes = rest.size();
  const absl::Status counted = CheckWordCount(command, arguments.positional);
  return counted.ok() ? command.run(arguments) : counted;
}

}  // namespace

int RunCommand(const Command& command, int argc, const char* const* argv) {
  try {
    return Conclude(Run(command, std::vector<std::string>(argv + std::min(argc, 1), argv + argc)));
  } catch (const std::bad_alloc&) {
    return Conclude(absl::ResourceExhaustedError("out of memory"));
  }
}

}  // namespace shoal
