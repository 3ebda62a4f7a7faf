#include "common/tensors/safetensors_reader.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstdio>
#include <fstream>
#include <random>

#include "common/tensors/safetensors_writer.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <typename T>
std::string Bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string FileOf(const std::string& header, const std::string& data) {
  return Bytes<uint64_t>({header.size()}) + header + data;
}

absl::StatusOr<SafetensorsFile> Open(const std::string& bytes) {
  const std::string path = testing::TempDir() + "model.safetensors";
  std::remove(path.c_str());
  std::ofstream(path, std::ios::binary) << bytes;
  return SafetensorsFile::Open(path);
}

std::string Refusal(const std::string& bytes) {
  const absl::Status status = Open(bytes).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  return std::string(status.message());
}

std::vector<float> Floats(const StoredTensor& tensor) {
  size_t size = 1;
  for (const int64_t extent : tensor.shape) size *= extent;
  std::vector<float> values(size);
  tensor.ReadFloats(absl::MakeSpan(values));
  return values;
}

std::string Written() {
  ParameterList parameters;
  parameters.Add("z", {2, 2}, true);
  parameters.Add("a", {1}, false);
  return SafetensorsHeader(parameters) + Bytes<float>({1, 2, 3, 4, 5});
}

TEST(SafetensorsReaderTest, ReadsWhatTheWriterWrites) {
  const SafetensorsFile file = Open(Written()).value();
  EXPECT_EQ(file.tensors().size(), 2);
  EXPECT_THAT(file.tensors().at("z").shape, ElementsAre(2, 2));
  EXPECT_THAT(Floats(file.tensors().at("z")), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(Floats(file.tensors().at("a")), ElementsAre(5));
}

TEST(SafetensorsReaderTest, WidensUnalignedHalves) {
  const SafetensorsFile file =
      Open(FileOf(R"({"i": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
                      "h": {"dtype": "F16", "shape": [6], "data_offsets": [1, 13]},
                      "b": {"dtype": "BF16", "shape": [], "data_offsets": [13, 15]}})",
                  "x" + Bytes<uint16_t>({0x3C00, 0xC100, 0x8001, 0x0400, 0x7BFF, 0xFC00, 0xC020})))
          .value();
  EXPECT_FALSE(file.tensors().at("i").IsFloat());
  EXPECT_THAT(Floats(file.tensors().at("h")),
              ElementsAre(1, -2.5, -0x1p-24, 0x1p-14, 65504, -INFINITY));
  EXPECT_THAT(Floats(file.tensors().at("b")), ElementsAre(-2.5));
}

TEST(SafetensorsReaderTest, SaysWhatIsWrong) {
  const auto with = [](const std::string& shape, const std::string& offsets) {
    return Refusal(FileOf(
        R"({"t": {"dtype": "F32", "shape": )" + shape + R"(, "data_offsets": )" + offsets + "}}",
        "12345678"));
  };
  EXPECT_THAT(with("[3]", "[0, 8]"), HasSubstr("does not fit"));
  EXPECT_THAT(with("[4611686018427387906]", "[0, 8]"), HasSubstr("does not fit"));
  EXPECT_THAT(with("[3]", "[0, 12]"), HasSubstr("cut short"));
  EXPECT_THAT(with("[-2]", "[0, 8]"), HasSubstr("lacks a valid"));
  EXPECT_THAT(with("[2]", "[8, 0]"), HasSubstr("lacks a valid"));
  EXPECT_THAT(with("[2]", R"([0, 8]}, "u": {"dtype": "U8", "shape": [1], "data_offsets": [7, 8])"),
              HasSubstr("overlap"));
  EXPECT_THAT(Refusal("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("git lfs pull"));
  EXPECT_THAT(Refusal("PK\3\4 archive/data.pkl"), HasSubstr("pickle"));
  EXPECT_THAT(Refusal(Bytes<uint64_t>({~uint64_t{0}}) + "{}"), HasSubstr("the limit is"));
}

TEST(SafetensorsReaderTest, RefusesEveryTruncation) {
  for (size_t size = 0; size < Written().size(); ++size) {
    EXPECT_THAT(Refusal(Written().substr(0, size)), HasSubstr("model.safetensors: "));
  }
}

TEST(SafetensorsReaderTest, ADamagedHeaderIsRefusedOrConsistent) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = Written();
    const size_t at = random() % bytes.size();
    bytes[at] = "0129-[]{}\",e\xFF"[random() % 13];
    const absl::StatusOr<SafetensorsFile> file = Open(bytes);
    ASSERT_TRUE(file.ok() || absl::IsInvalidArgument(file.status()));
    if (!file.ok()) continue;
    for (const auto& [name, tensor] : file->tensors()) {
      ASSERT_TRUE(!tensor.IsFloat() || Bytes(Floats(tensor)) == tensor.bytes);
    }
  }
}

}  // namespace
}  // namespace shoal
