#include "tools/cli/fetch/catalog.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"
#include "worker/io/files/json_file.h"
#include "worker/io/files/unpack.h"
#include "worker/io/hub/digest.h"

namespace shoal::fetch {
namespace {

using Files = std::vector<PublishedFile>;

int64_t CountLines(std::string_view text) {
  return 1 + std::ranges::count(absl::StripSuffix(text, "\n"), '\n');
}

// Counts the rows of a table that has a header and no quoting.
int64_t CountRows(std::string_view table) { return CountLines(table) - 1; }

absl::StatusOr<int64_t> CountQuestions(std::string_view squad) {
  const Json root = ParseJson(squad, "").value_or(Json());
  if (!Member(root, "data").is_array()) return absl::DataLossError("it is not a SQuAD file");
  size_t count = 0;
  for (const Json& article : Member(root, "data")) {
    for (const Json& part : Member(article, "paragraphs")) count += Member(part, "qas").size();
  }
  return count;
}

Check Sha256(const char* digest) {
  return [digest](std::string_view content) {
    const std::string found = hub::Sha256Hex(content);
    if (found == digest) return absl::OkStatus();
    return absl::DataLossError(absl::StrCat("its SHA-256 is ", found, ", not ", digest));
  };
}

// A count of rows checks a file whose checksum is not known.
Check Rows(int64_t rows,
           std::function<absl::StatusOr<int64_t>(std::string_view)> count = CountRows) {
  return [rows, count = std::move(count)](std::string_view content) {
    const absl::StatusOr<int64_t> found = count(content);
    if (!found.ok() || *found == rows) return found.status();
    return absl::DataLossError(
        absl::StrCat("it has ", Counted(*found, "row"), ", not ", Counted(rows, "row")));
  };
}

// Each of `files` is served under its name in the folder at `url`.
Files Served(const std::string& url, Files files) {
  for (PublishedFile& file : files) {
    file.urls = {url + file.name};
    file.extract = [](const Downloads& downloads) { return std::string(downloads[0]); };
  }
  return files;
}

// Each of `files` lies in `folder` of the zip archive at `url`.
Files Zipped(const std::string& url, const std::string& folder, Files files) {
  for (PublishedFile& file : files) {
    file.urls = {url};
    file.extract = [member = folder + file.name](const Downloads& downloads) {
      return ReadZipMember("the download", downloads[0], member, kMaxBytes);
    };
  }
  return files;
}

// Returns the header and one side of GLUE's split of MRPC. The downloads are the original training
// pairs, and the ids of those that GLUE holds out.
std::string SplitMrpc(bool dev, const Downloads& downloads) {
  using Ids = std::pair<std::string_view, std::string_view>;
  std::set<Ids> dev_ids;
  for (const std::string_view line : absl::StrSplit(downloads[1], '\n')) {
    const Ids ids = absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    dev_ids.insert(ids);
  }
  std::string side;
  for (const std::string_view row : absl::StrSplit(downloads[0], '\n', absl::SkipEmpty())) {
    const std::vector<std::string_view> cells = absl::StrSplit(row, '\t');
    const bool is_dev = cells.size() > 2 && dev_ids.contains({cells[1], cells[2]});
    if (side.empty() || is_dev == dev) absl::StrAppend(&side, row, "\n");
  }
  return side;
}

}  // namespace

std::map<std::string, Files> Catalog() {
  const std::string glue = "https://dl.fbaipublicfiles.com/glue/data/";
  const std::vector<std::string> mrpc = {
      "https://dl.fbaipublicfiles.com/senteval/senteval_data/msr_paraphrase_train.txt",
      glue + "mrpc_dev_ids.tsv"};
  const std::string squad = "https://rajpurkar.github.io/SQuAD-explorer/dataset/";
  const std::string github = "https://raw.githubusercontent.com/";
  return {
      {"cola",
       Zipped(glue + "CoLA.zip", "CoLA/",
              {{"train.tsv",
                Sha256("cb368ebeb9f27d7ad03720d27ddc95687a311bdb100781a2fe59a5f5b1bc0624")},
               {"dev.tsv",
                Sha256("8c013e21dc39957cac37378d87bebe225b694a0d5fe13eded66c2856628833fd")}})},
      {"sst2",
       Zipped(glue + "SST-2.zip", "SST-2/",
              {{"train.tsv",
                Sha256("48eac26399f8456935f81dd9e3a745c1430adb6c62e233ccfe22db4a0d15d1d1")},
               {"dev.tsv",
                Sha256("54a9c12c77e402fc14d6a66a506f24d999f596b0176eb777c972cccc2f9cc4b0")}})},
      {"mrpc",
       {{"train.tsv", Sha256("69abcedee3cf738c6ce58d772e43e1b7cdf5b4edee4aceda459c0d9f4e5599f3"),
         mrpc, std::bind_front(SplitMrpc, false)},
        {"dev.tsv", Sha256("9e8f284788040f7c9ecde2e1b3c07237c756f926bd9ef8548ef5d34b56f69f17"),
         mrpc, std::bind_front(SplitMrpc, true)}}},
      {"stsb",
       Zipped(glue + "STS-B.zip", "STS-B/",
              {{"train.tsv",
                Sha256("41c4d978b6162abdcada7e49a982211954cca5459c228db478af333124b257a2")},
               {"dev.tsv",
                Sha256("fe7dc0632a5033562f3cadff991f6e8d9b9b6311861660e78c3c82eb7db67f59")}})},
      {"qqp", Zipped(glue + "QQP-clean.zip", "QQP/",
                     {{"train.tsv", Rows(363'846)}, {"dev.tsv", Rows(40'430)}})},
      {"mnli", Zipped(glue + "MNLI.zip", "MNLI/",
                      {{"train.tsv", Rows(392'702)},
                       {"dev_matched.tsv", Rows(9'815)},
                       {"dev_mismatched.tsv", Rows(9'832)}})},
      {"qnli", Zipped(glue + "QNLIv2.zip", "QNLI/",
                      {{"train.tsv", Rows(104'743)}, {"dev.tsv", Rows(5'463)}})},
      {"rte",
       Zipped(glue + "RTE.zip", "RTE/", {{"train.tsv", Rows(2'490)}, {"dev.tsv", Rows(277)}})},
      {"wnli",
       Zipped(glue + "WNLI.zip", "WNLI/", {{"train.tsv", Rows(635)}, {"dev.tsv", Rows(71)}})},
      {"squad",
       Served(squad,
              {{"train-v1.1.json", Rows(87'599, CountQuestions)},
               {"dev-v1.1.json",
                Sha256("95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9")}})},
      {"squad2", Served(squad, {{"train-v2.0.json", Rows(130'319, CountQuestions)},
                                {"dev-v2.0.json", Rows(11'873, CountQuestions)}})},
      {"goemotions",
       Served(
           github + "google-research/google-research/master/goemotions/data/",
           {{"train.tsv",
             Sha256("1c254a142be5c00e80d819b9ae1bbd36d94b2eeb8f4b1271846508d57e57d9c5")},
            {"dev.tsv", Sha256("575489c079c9de1097062a01738f998590d6b7ead66dd1c9fd1d2ba01fd8bc62")},
            {"emotions.txt",
             Sha256("45c3ef86782d2a4d7fedcd6d8c111aa0d0e94720689bd164fac94fefb4495a89")}})},
      {"wnut17",
       Served(github + "leondz/emerging_entities_17/master/",
              {{"wnut17train.conll",
                Sha256("731820e13f71af324c6b55a1575ec2ce59fbaa2a0806f8f0400b98d56cd6a7a5")},
               {"emerging.dev.conll",
                Sha256("e053b752b8155113ca66e7db08af5f2f5f43ab993694e4774f1ec5bad42312d8")}})},
      // This is the first author's copy: the paper's address is gone, and the hub has only Parquet.
      {"wikitext2",
       Zipped("https://wikitext.smerity.com/wikitext-2-v1.zip", "wikitext-2/",
              {{"wiki.train.tokens", Rows(36'718, CountLines)},
               {"wiki.valid.tokens",
                Sha256("f0737ed31fc1329026e95cb8b98e19c2a182c39c240ab909dc31abf2f8af58e8")},
               {"wiki.test.tokens",
                Sha256("d790b833ef8cf03a90db7bf1271b7520b83c45ce07ba3c1a9699df81e239eca0")}})}};
}

}  // namespace shoal::fetch
