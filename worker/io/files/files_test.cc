#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <random>
#include <string>
#include <vector>

#include "worker/io/files/data_files.h"
#include "worker/io/files/json_file.h"
#include "worker/io/files/text_file.h"
#include "worker/io/files/unpack.h"
#include "worker/io/testing/fixtures.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;

constexpr std::array kFilters = {"gzip", "bzip2", "xz", "zstd"};

class FilesTest : public testing::Test {
 protected:
  absl::StatusOr<TextFile> Read(std::string_view bytes, const std::string& encoding = "") {
    return ReadTextFile(folder_.Write("a.txt", bytes), 1000,
                        EncodingKey{encoding, "job.yaml:4: data.encoding"});
  }

  absl::StatusOr<std::vector<std::string>> Blocks(std::string_view bytes) {
    std::vector<std::string> blocks;
    absl::Status status =
        StreamTextFile(folder_.Write("a.txt", bytes), std::nullopt, [&](std::string_view text) {
          blocks.emplace_back(text);
          return absl::OkStatus();
        });
    if (!status.ok()) return status;
    return blocks;
  }

  ScratchFolder folder_;
};

TEST_F(FilesTest, EveryEncodingGivesTheSameText) {
  const std::string text = "café €5\n“b”\n";
  for (const std::string& bytes :
       {text, "\xEF\xBB\xBF" + text, Gzipped(text), Gzipped("café ") + Gzipped("€5\n“b”\n"),
        std::string("café €5\r\r\n“b”\r\n\x1A"), std::string("café €5\r“b”\r"),
        Utf16(u"\uFEFFcafé €5\r\n“b”\r\n", false), Gzipped(Utf16(u"\uFEFFcafé €5\n“b”\n", true))}) {
    EXPECT_EQ(Read(bytes).value().text, text) << testing::PrintToString(bytes);
  }
  EXPECT_EQ(Read(Utf16(u"\uFEFF😀", false)).value().text, "😀");
}

TEST_F(FilesTest, AStrayCarriageReturnIsText) {
  EXPECT_EQ(Read("a\nb\rc\r\n").value().text, "a\nb\rc\n");
}

TEST_F(FilesTest, DecodesAsTheKeySays) {
  EXPECT_EQ(Read("\x93\x80\xE9\x94", "Windows-1252").value().text, "“€é”");
  EXPECT_EQ(Read("\xE4\xE0\r\n", "cp1251").value().text, "да\n");
  EXPECT_EQ(Read("\xBF\xF3\xB3w", "iso-8859-2").value().text, "żółw");
  EXPECT_EQ(Read("\xED\xE1\xE9", "greek").value().text, "ναι");
  EXPECT_EQ(Read("\x95\x5C\x8E\xA6", "shift_jis").value().text, "表示");
  EXPECT_EQ(Read(Utf16(u"é\n"), "utf-16le").value().text, "é\n");
}

TEST_F(FilesTest, AByteOrderMarkOutranksTheKey) {
  using namespace std::string_literals;
  for (const std::string& bytes : {"\uFEFFé"s, Utf16(u"\uFEFFé"), "\xFF\xFE\0\0\xE9\0\0\0"s}) {
    EXPECT_EQ(Read(bytes, "cp1251").value().text, "é");
  }
  EXPECT_EQ(Read("+/v8 is text").value().text, "+/v8 is text");
}

TEST_F(FilesTest, GuessesNoEncoding) {
  EXPECT_THAT(Read("a\r\n\xE4\xE0\r\n"),
              IsBadInput("a.txt:2: byte \\xe4 is not UTF-8; set data.encoding to the file's "
                         "encoding, such as windows-1252"));
  EXPECT_THAT(Read(Utf16(u"ab\n")),
              IsBadInput("data.encoding to the file's encoding, such as utf-16le"));
  EXPECT_THAT(Read(Utf16(u"ab\n"), "utf-16"), IsBadInput("must give the order of the bytes"));
  EXPECT_THAT(Read("a\rb\r\x95", "shift_jis"), IsBadInput("a.txt:3: byte \\x95 is not shift_jis"));
  EXPECT_THAT(Read("\uFEFFa", "cp9"), IsBadInput("job.yaml:4: data.encoding: \"cp9\" is not an"));
  EXPECT_THAT(ReadTextFile(folder_.Write("vocab.txt", "\xE9"), 9).status().message(),
              EndsWith("vocab.txt:1: byte \\xe9 is not UTF-8; save the file as UTF-8"));
}

TEST_F(FilesTest, RefusesWhatIsNotText) {
  EXPECT_THAT(Read("é\né\n\xE9\n"), IsBadInput("a.txt:3: byte \\xe9 is not UTF-8"));
  EXPECT_THAT(Read(std::string("abc\nd\0", 6)), IsBadInput("a.txt:2: holds a NUL"));
  EXPECT_THAT(Read(Utf16(u"\uFEFFa\n\xD800z", false)),
              IsBadInput("a.txt:2: byte \\x00 is not UTF-16LE"));
  EXPECT_THAT(Read(Utf16(u"\uFEFFab", false) + "c"), IsBadInput("is not UTF-16LE"));
  EXPECT_THAT(Read(Gzipped(Gzipped("a"))), IsBadInput("packed twice"));
  EXPECT_THAT(Read(Gzipped(std::string(257, '\0') + "ustar")), IsBadInput("tar archive"));
  EXPECT_THAT(ReadTextFile(folder_.path(), 1000), IsBadInput("it is a folder"));
}

TEST_F(FilesTest, ReadsAFileThatIsAloneInAZip) {
  EXPECT_EQ(Read(Zipped({{"d/", ""},
                         {"__MACOSX/d/a.csv", "x"},
                         {"d/.DS_Store", "x"},
                         {".git/HEAD", "x"},
                         {"README", "x"},
                         {"d/a.csv", Utf16(u"\uFEFFé\r\n")}}))
                .value()
                .text,
            "é\n");
  EXPECT_EQ(Read(Zipped({{"license_plates.csv", "a"}})).value().text, "a");
  EXPECT_THAT(Read(Zipped({{"a", "1"}, {"b", "2"}})), IsBadInput("holds 2 files (a, b)"));
  EXPECT_THAT(Read(Zipped({{"d/", ""}})), IsBadInput("holds no file"));
  EXPECT_THAT(Read(Zipped({})), IsBadInput("holds no file"));
  EXPECT_THAT(Read(Zipped({{"[Content_Types].xml", "x"}})), IsBadInput("is a workbook"));
  EXPECT_THAT(Read(Zipped({{"a", std::string(1001, 'a')}})), IsBadInput("limit of 1,000 bytes"));
}

TEST_F(FilesTest, ADamagedZipNeverGivesOtherText) {
  const std::string text = "one, two, three, one, two, three\n";
  const std::string archive = Zipped({{"a", text}});
  for (size_t at = 4; at < archive.size(); ++at) {
    EXPECT_THAT(Read(archive.substr(0, at)), IsBadInput("a.txt: "));
    std::string damaged = archive;
    damaged[at] ^= 0x10;
    const absl::StatusOr<TextFile> file = Read(damaged);
    EXPECT_TRUE(file.ok() ? file->text == text : testing::Value(file, IsBadInput("a.txt"))) << at;
  }
}

TEST_F(FilesTest, AZipMayMarkItsNamesAsUtf8) {
  const auto marked = [](std::string zip) {
    for (const auto& [header, flags_at] : {std::pair("PK\3\4", 7), {"PK\1\2", 9}}) {
      for (size_t at = 0; (at = zip.find(header, at)) != std::string::npos; ++at) {
        zip[at + flags_at] |= 8;
      }
    }
    return zip;
  };
  EXPECT_EQ(Read(marked(Zipped({{"é/", ""}, {"é/README", "x"}, {"é/ü.csv", "a"}}))).value().text,
            "a");
  EXPECT_EQ(Read(marked(Zipped({{"\xE9.csv", "a"}}))).value().text, "a");
  EXPECT_EQ(Read(Zipped({{"\xE9.csv", "a"}})).value().text, "a");
}

TEST_F(FilesTest, ReadsAZipsMemberByName) {
  const std::string zip = Zipped({{"d/a", "1"}, {"d/b", "22"}});
  EXPECT_EQ(ReadZipMember("z", zip, "d/b", 2).value(), "22");
  EXPECT_THAT(ReadZipMember("z", zip, "d/b", 1), IsBadInput("z: holds more than the limit"));
  EXPECT_THAT(ReadZipMember("z", zip, "b", 2), IsBadInput("has no b"));
  for (const char* other : {"", "<html>"}) {
    EXPECT_THAT(ReadZipMember("z", other, "data", 9), IsBadInput("z: "));
  }
}

TEST_F(FilesTest, ReadsEveryCompressionWithinTheLimit) {
  for (const char* filter : kFilters) {
    SCOPED_TRACE(filter);
    EXPECT_EQ(Read(Compressed(filter, "a\n") + Compressed(filter, "b\n")).value().text, "a\nb\n");
    EXPECT_EQ(Read(Compressed(filter, "")).value().text, "");
    EXPECT_THAT(Read(Compressed(filter, std::string(1001, 'a'))), IsBadInput("limit of 1,000"));
    EXPECT_THAT(Read(Compressed(filter, std::string(257, '\0') + "ustar")), IsBadInput("tar arch"));
    EXPECT_THAT(Read(Gzipped(Compressed(filter, "a"))), IsBadInput("a.txt"));
  }
  EXPECT_EQ(Read(Gzipped("a") + std::string(500, '\0')).value().text, "a");
}

TEST_F(FilesTest, ADamagedCompressedFileNeverGivesOtherText) {
  const std::string text = "one, two, three, one, two, three\n";
  for (const char* filter : kFilters) {
    SCOPED_TRACE(filter);
    const std::string half = Compressed(filter, text);
    const std::string whole = half + half;
    for (size_t at = 0; at < whole.size(); ++at) {
      // A cut in the signature leaves a few letters, and one between the halves a sound file.
      if (at >= 7 && at != half.size()) {
        EXPECT_THAT(Read(whole.substr(0, at)), IsBadInput("a.txt")) << at;
      }
      std::string damaged = whole;
      damaged[at] ^= 0x10;
      const absl::StatusOr<TextFile> file = Read(damaged);
      EXPECT_TRUE(file.ok() ? file->text == text + text : absl::IsInvalidArgument(file.status()))
          << at;
    }
  }
}

TEST_F(FilesTest, DecodingInPiecesEqualsDecodingAtOnce) {
  std::mt19937 random(1);
  const std::pair<std::string_view, std::u16string_view> characters[] = {
      {"a", u"a"}, {"\r\n", u"\r\n"}, {"\r", u"\r"}, {"é", u"é"}, {"€", u"€"}, {"😀", u"😀"}};
  for (int round = 0; round < 60; ++round) {
    std::string narrow;
    std::u16string wide = u"\uFEFF";
    for (int i = 0; i < 20000; ++i) {
      const auto& [utf8, utf16] = characters[random() % std::size(characters)];
      narrow += utf8;
      wide += utf16;
    }
    std::string expected;
    ASSERT_TRUE(TextDecoder("t", std::nullopt).Decode(narrow, true, expected).ok());
    const std::string bytes = round % 3 == 0 ? narrow : Utf16(wide, round % 3 == 1);
    TextDecoder decoder("t", std::nullopt);
    std::string text;
    for (size_t used = 0; used < bytes.size();) {
      const std::string_view piece = std::string_view(bytes).substr(used, random() % 6000);
      used += decoder.Decode(piece, used + piece.size() == bytes.size(), text).value();
    }
    ASSERT_TRUE(text == expected) << round;
  }
}

std::string Repeated(std::string_view text, size_t at_least_bytes) {
  std::string repeated;
  while (repeated.size() < at_least_bytes) repeated += text;
  return repeated;
}

TEST_F(FilesTest, StreamsBlocksThatEndWhereTheyCan) {
  for (const auto& [unit, end] : {std::pair("é€ b\n", "\n"), {"é€ ", " "}, {"€", "€"}}) {
    const std::string text = Repeated(unit, 5 * kTextBlockBytes / 2);
    const std::vector<std::string> blocks = Blocks("\xEF\xBB\xBF" + text).value();
    ASSERT_EQ(blocks.size(), 3);
    EXPECT_TRUE(blocks[0] + blocks[1] + blocks[2] == text);
    for (const std::string& block : blocks) {
      EXPECT_TRUE(block.size() <= kTextBlockBytes && block.ends_with(end));
    }
    for (const char* filter : kFilters) {
      EXPECT_TRUE(Blocks(Compressed(filter, text)).value() == blocks);
    }
    EXPECT_TRUE(Blocks(Zipped({{"a", text}})).value() == blocks);
  }
  EXPECT_THAT(Blocks("").value(), testing::IsEmpty());
}

TEST_F(FilesTest, AStreamNamesTheLineOfALateFault) {
  const std::string lines = Repeated("abcdef\r\n", 2 * kTextBlockBytes);
  EXPECT_THAT(Blocks("é" + lines + "\xE9"), IsBadInput("a.txt:262145: byte \\xe9 is not UTF-8"));
  EXPECT_THAT(Blocks("\xE9" + lines + "é"), IsBadInput("a.txt:1: byte \\xe9 is not UTF-8"));
}

TEST_F(FilesTest, AStreamStopsWhenItsConsumerFails) {
  int calls = 0;
  const std::string path = folder_.Write("a", std::string(3 * kTextBlockBytes, 'a'));
  const auto fail = [&calls](std::string_view) {
    ++calls;
    return absl::UnavailableError("disk full");
  };
  EXPECT_THAT(StreamTextFile(path, std::nullopt, fail), IsUnavailable("disk full"));
  EXPECT_EQ(calls, 1);
}

TEST_F(FilesTest, RefusesDamagedAndOversizedFiles) {
  std::string packed = Gzipped(std::string(500, 'a'));
  EXPECT_THAT(Read(packed.substr(0, packed.size() - 3)), IsBadInput("cut short"));
  packed[packed.size() - 6] ^= 1;
  EXPECT_THAT(Read(packed), IsBadInput("damaged"));
  EXPECT_THAT(Read(std::string(1001, 'a')), IsBadInput("limit of 1,000 bytes"));
  EXPECT_THAT(Read(Gzipped(std::string(1001, 'a'))), IsBadInput("limit of 1,000 bytes"));
}

TEST_F(FilesTest, UnpacksMoreThanOneBlock) {
  std::string content(1 << 20, 'x');
  std::generate_n(content.begin(), content.size() / 2, std::mt19937(1));
  for (const char* filter : kFilters) {
    const std::string path = folder_.Write("big", Compressed(filter, content));
    EXPECT_TRUE(ReadUnpacked(path, 1 << 20).value() == content) << filter;
  }
}

TEST_F(FilesTest, ListsFoldersAndGlobs) {
  for (const char* name : {"b.tsv", "a.tsv", "c[1].txt", ".hidden", "README.md", "licensed.txt"}) {
    folder_.Write(name, "x");
  }
  const auto list = [&](const char* rest) { return ListDataFiles(folder_.path() + rest, "key"); };
  EXPECT_THAT(list("").value(), ElementsAre(EndsWith("a.tsv"), EndsWith("b.tsv"), EndsWith("].txt"),
                                            EndsWith("licensed.txt")));
  folder_.Write("sub/d.tsv", "x");
  EXPECT_THAT(list(""), IsBadInput("holds the folder"));
  EXPECT_THAT(list("/**/*"), IsBadInput("** is not supported"));
  EXPECT_THAT(list("/{*,*/*}.tsv").value(), testing::SizeIs(3));
  EXPECT_THAT(list("/*.tsv").value(), ElementsAre(EndsWith("a.tsv"), EndsWith("b.tsv")));
  EXPECT_THAT(list("/c[1].txt").value(), ElementsAre(EndsWith("c[1].txt")));
  folder_.Write("d [1]{a,b}/e.tsv", "");
  EXPECT_THAT(list("/d [1]{a,b}/*.tsv").value(), ElementsAre(EndsWith("e.tsv")));
  EXPECT_THAT(list("/*.csv"), IsBadInput("matches no file"));
  EXPECT_THAT(list("/e.tsv"), IsBadInput("e.tsv does not exist"));
}

TEST_F(FilesTest, JsonErrorsGiveTheLine) {
  const auto read = [&](const std::string& text) {
    return ReadJsonObject(folder_.Write("a.json", text)).status();
  };
  EXPECT_TRUE(read("\xEF\xBB\xBF{\"a\": 1}\r\n").ok());
  EXPECT_THAT(read("{\n\"a\": 1,\n}"), IsBadInput("a.json:3: is not valid JSON"));
  EXPECT_THAT(read("{\n// A note\n}"), IsBadInput("a.json:2: is not valid JSON"));
  EXPECT_THAT(read("[]"), IsBadInput("JSON object"));
  EXPECT_THAT(read(""), IsBadInput("is empty"));
  EXPECT_THAT(read("{\"a\": 1e999}"), IsBadInput("too large"));
  EXPECT_THAT(read(std::string(100000, '[') + std::string(100000, ']')), IsBadInput("nested"));
}

}  // namespace
}  // namespace shoal
