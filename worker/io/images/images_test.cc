#include <gmock/gmock.h>

#include <string>

#include "common/base/files.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/hub/digest.h"
#include "worker/io/images/fashion_mnist.h"
#include "worker/io/images/idx.h"
#include "worker/io/testing/fixtures.h"
#include "worker/io/testing/mock_http_server.h"
#include "worker/tasks/image/image_dataset.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::IsEmpty;

std::string TwoImages() { return IdxBytes({2, 1, 3}, "abcdef"); }
std::string TwoLabels() { return IdxBytes({2}, "\3\1"); }

TEST(IdxTest, FindsFilesByTheirUsualNames) {
  const ScratchFolder folder;
  const std::string images = folder.Write("train-images-idx3-ubyte", TwoImages());
  folder.Write("train-images-idx3-ubyte.gz", Gzipped(TwoImages()));
  folder.Write("train-labels-idx1-ubyte.gz", Gzipped(TwoLabels()));
  EXPECT_THAT(FindIdxFiles(folder.path(), Split::kTest, "key"), IsBadInput("named like t10k"));
  folder.Write("t10k-images.idx3-ubyte", TwoImages());
  EXPECT_THAT(FindIdxFiles(folder.path(), Split::kTest, "key"),
              IsBadInput("t10k-labels.idx1-ubyte does not exist"));

  for (const std::string& path : {folder.path(), images, images + ".gz"}) {
    const LabeledImages read = ReadIdx(FindIdxFiles(path, Split::kTrain, "key").value()).value();
    EXPECT_EQ(read.shape, (ImageSize{1, 3, 1}));
    EXPECT_EQ(read.pixels, "abcdef");
    EXPECT_EQ(read.labels, "\3\1");
  }
}

TEST(IdxTest, RefusesWhatDoesNotAddUp) {
  const IdxFiles files = {"images", "labels"};
  for (size_t size = 0; size < TwoImages().size(); ++size) {
    EXPECT_THAT(ParseIdx(files, TwoImages().substr(0, size), TwoLabels()), IsBadInput("images: "));
  }
  EXPECT_THAT(ParseIdx(files, IdxBytes({1U << 31, 1U << 31, 4}, ""), TwoLabels()),
              IsBadInput("declares"));
  EXPECT_THAT(ParseIdx(files, TwoLabels(), TwoLabels()), IsBadInput("images: has dimensions 2;"));
  EXPECT_THAT(ParseIdx(files, TwoImages(), IdxBytes({1}, "a")), IsBadInput("labels: has 1 labels"));
  EXPECT_THAT(ParseIdx(files, TwoImages().replace(2, 1, "\x0D"), TwoLabels()),
              IsBadInput("type 13"));
}

TEST(ImageDatasetTest, KeepsTheOrderAsked) {
  const auto of_shape = [](ImageSize shape) {
    return image::ImageDataset(StoreOfPixels(shape, std::string("\x00\xFF\x33\x80", 4)), {5, 7},
                               {shape},
                               /*reads_ahead=*/false);
  };
  const image::ImageDataset dataset = of_shape({1, 2, 1});
  Batch batch;
  dataset.Fill({0}, 0, batch);
  dataset.Fill({1, 0}, 0, batch);
  EXPECT_THAT(batch.samples, ElementsAre(1, 0));
  EXPECT_THAT(batch.labels, ElementsAre(7, 5));
  EXPECT_THAT(batch.pixels, ElementsAre(0x33, 0x80, 0, 0xFF));
  EXPECT_NE(dataset.Fingerprint(), of_shape({2, 1, 1}).Fingerprint());
  // The fingerprint must not change, because checkpoints hold it.
  EXPECT_EQ(
      dataset.Fingerprint(),
      FingerprintOf(std::array{1, 2, 1}, std::string("\x00\xFF\x33\x80", 4), std::array{5, 7}));
}

class PublishedIdxTest : public testing::Test {
 protected:
  ScratchFolder folder_;
  MockHttpServer publisher_{[](const MockHttpServer::Request& request) {
    return MockHttpServer::Reply{.body =
                                     Gzipped(request.path == "/i.gz" ? TwoImages() : TwoLabels())};
  }};
  PublishedIdx source_ = {.cache_folder = folder_.path() + "/cache",
                          .system_folder = folder_.path() + "/system",
                          .url = publisher_.url(),
                          .images = {"i.gz", hub::Sha256Hex(TwoImages())},
                          .labels = {"l.gz", hub::Sha256Hex(TwoLabels())}};
  hub::HttpOptions http_ = {.first_pause = absl::ZeroDuration()};
};

TEST_F(PublishedIdxTest, DownloadsOnlyWhatIsInNeitherFolder) {
  folder_.Write("system/l.gz", Gzipped(TwoLabels()));
  const IdxFiles files = FetchPublishedIdx(source_, http_).value();
  EXPECT_THAT(files.images, EndsWith("cache/i.gz"));
  EXPECT_THAT(files.labels, EndsWith("system/l.gz"));
  EXPECT_EQ(ReadPublishedIdx(source_, files).value().pixels, "abcdef");
  EXPECT_EQ(publisher_.TakeRequests().size(), 1);
  EXPECT_TRUE(FetchPublishedIdx(source_, http_).ok());
  EXPECT_THAT(publisher_.TakeRequests(), IsEmpty());
}

TEST_F(PublishedIdxTest, KeepsNoDownloadWithAnotherChecksum) {
  source_.images.sha256 = hub::Sha256Hex("other");
  EXPECT_THAT(FetchPublishedIdx(source_, http_), IsUnavailable("checksum"));
  EXPECT_FALSE(PathExists(source_.cache_folder + "/i.gz"));
}

TEST_F(PublishedIdxTest, TakesWhatTheFallbackBringsIfTheDownloadFails) {
  const std::string others = IdxBytes({2, 1, 3}, "ghijkl");
  source_.images.sha256 = hub::Sha256Hex(others);
  source_.fallback_command = {"/bin/cp", folder_.Write("i.gz", Gzipped(others)),
                              source_.cache_folder};
  const IdxFiles files = FetchPublishedIdx(source_, http_).value();
  EXPECT_EQ(ReadPublishedIdx(source_, files).value().pixels, "ghijkl");
}

TEST_F(PublishedIdxTest, RefusesACachedFileThatChanged) {
  folder_.Write("cache/i", IdxBytes({2, 1, 3}, "abcdeX"));
  EXPECT_THAT(ReadPublishedIdx(source_, FetchPublishedIdx(source_, http_).value()),
              IsBadInput("cache/i: its checksum"));
}

}  // namespace
}  // namespace shoal
