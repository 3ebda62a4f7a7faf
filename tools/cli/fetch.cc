#include <filesystem>
#include <iostream>
#include <map>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/fetch/catalog.h"
#include "worker/io/files/input_error.h"
#include "worker/io/hub/environment.h"

namespace shoal::cli {
namespace {

constexpr int kDeadlineSeconds = 3600;

constexpr std::string_view kUsage = R"(NAME ... [FLAGS]

Fetches the data of each shipped config NAME from its publisher into data/NAME/, and checks it.
Files that are there and pass their check are kept. docs/text.md#recipes credits each data set.

The names, and their files:)";

template <typename... Parts>
absl::Status Failure(const Parts&... parts) {
  return absl::UnavailableError(absl::StrCat(parts...));
}

absl::StatusOr<std::string> Download(const std::string& url, const hub::HttpOptions& http) {
  if (url.starts_with("file:///")) return ReadFile(url.substr(7), fetch::kMaxBytes);
  std::cerr << "downloading " << Printable(url) << "\n";
  const absl::Time deadline = absl::Now() + absl::Seconds(kDeadlineSeconds);
  std::string content;
  const auto append = [&](const hub::HttpResponse& /*response*/, std::string_view bytes) {
    if (std::ssize(content.append(bytes)) > fetch::kMaxBytes) return Failure("it is over 1 GiB");
    return absl::Now() > deadline ? Failure("it took over an hour") : absl::OkStatus();
  };
  const absl::StatusOr<hub::HttpResponse> response = hub::HttpGet(url, 0, append, http);
  if (response.ok()) {
    if (response->status == 200) return content;
    return Failure(url, " answered with HTTP status ", response->status);
  }
  const std::string_view cause = response.status().message();
  if (!content.empty()) {
    return Failure(url, " broke off after ", Counted(std::ssize(content), "byte"), ": ", cause);
  }
  return Failure("cannot download ", url, ": ", cause, ". Without internet, fetch on another ",
                 "machine and copy the folder, or give --mirror");
}

// Makes `file` exist in `folder`, checked. `contents` holds the downloads so far, by URL.
absl::Status Fetch(const fetch::PublishedFile& file, const std::filesystem::path& folder,
                   std::string_view mirror, const hub::HttpOptions& http,
                   std::map<std::string, std::string>& contents) {
  const std::string path = folder / file.name;
  if (PathExists(path)) {
    ASSIGN_OR_RETURN(const std::string content, ReadFile(path, fetch::kMaxBytes));
    const absl::Status check = file.check(content);
    return check.ok() ? check : Failure(check.message(), "; remove it to fetch it again");
  }
  RETURN_IF_ERROR(CreateDirectories(folder));
  fetch::Downloads downloads;
  for (std::string url : file.urls) {
    if (!mirror.empty()) {
      url = absl::StrCat(absl::StripSuffix(mirror, "/"), "/", absl::StripPrefix(url, "https://"));
    }
    if (!contents.contains(url)) {
      ASSIGN_OR_RETURN(contents[url], Download(url, http));
    }
    downloads.push_back(contents[url]);
  }
  ASSIGN_OR_RETURN(const std::string content, file.extract(downloads));
  if (const absl::Status check = file.check(content); !check.ok()) {
    return Failure("the download is not the expected file: ", check.message());
  }
  // What a killed run leaves must be hidden, because a data.train that names the folder would
  // read it.
  const std::string hidden = folder / absl::StrCat(".", absl::Hex(std::random_device()()));
  RETURN_IF_ERROR(WriteFileAtomically(hidden, content));
  return Rename(hidden, path);
}

absl::Status Run(const Arguments& arguments) {
  const auto catalog = fetch::Catalog();
  for (const std::string& name : arguments.positional) {
    if (catalog.contains(name)) continue;
    std::vector<std::string> names;
    names.reserve(catalog.size());
    for (const auto& [known, files] : catalog) names.push_back(known);
    return InputError(Quoted(name), "is not one of: ", Listed(names, names.size()));
  }
  double seconds = 0;
  if (!absl::SimpleAtod(arguments.Flag("timeout").value_or("30"), &seconds) ||
      !(seconds > 0 && seconds <= kDeadlineSeconds)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--timeout must be above 0 and at most ", kDeadlineSeconds));
  }
  hub::HttpOptions http = hub::HttpOptionsFromEnvironment();
  http.head_timeout = http.stall_timeout = absl::Ceil(absl::Seconds(seconds), absl::Seconds(1));
  const std::string mirror = arguments.Flag("mirror").value_or("");
  const std::filesystem::path into = arguments.Flag("into").value_or("data");
  for (const std::string& name : arguments.positional) {
    std::map<std::string, std::string> contents;
    for (const fetch::PublishedFile& file : catalog.at(name)) {
      const std::string path = into / name / file.name;
      const absl::Status status = Fetch(file, into / name, mirror, http, contents);
      if (!status.ok()) return Failure(path, ": ", status.message());
      std::cout << Printable(path) << "\n" << std::flush;
    }
  }
  return absl::OkStatus();
}

std::string Usage() {
  std::string usage(kUsage);
  for (const auto& [name, files] : fetch::Catalog()) {
    absl::StrAppendFormat(&usage, "\n  %-11s", name + ":");
    for (const fetch::PublishedFile& file : files) absl::StrAppend(&usage, " ", file.name);
  }
  return usage;
}

}  // namespace

Command FetchCommand() {
  static const std::string* const kFullUsage = new std::string(Usage());
  return {.name = "shoal fetch",
          .summary = "download the data of shipped configs into data/NAME",
          .usage = *kFullUsage,
          .operand = "NAME",
          .takes_more_words = true,
          .flags = {{"into", "FOLDER", "holds a folder for each name (default: data)"},
                    {"mirror", "URL", "get https://HOST/PATH from URL/HOST/PATH"},
                    {"timeout", "SECONDS", "how long a server may stall (default: 30)"}},
          .run = Run};
}

}  // namespace shoal::cli
