#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "common/base/files.h"
#include "worker/io/images/cifar.h"
#include "worker/io/images/exif.h"
#include "worker/io/images/image_check.h"
#include "worker/io/images/image_file.h"
#include "worker/io/images/image_list.h"
#include "worker/io/images/image_transform.h"
#include "worker/io/testing/fixtures.h"
#include "worker/io/testing/image_encoders.h"
#include "worker/tasks/image/image_dataset.h"

namespace shoal {
namespace {

using testing::ElementsAre;
using testing::EndsWith;

// Returns an image whose values differ from each other, and none is black.
Image Ramp(int height, int width) {
  Image image = {{height, width, 1}, std::string(int64_t{height} * width, 0)};
  std::iota(image.pixels.begin(), image.pixels.end(), 1);
  return image;
}

TEST(ImageFileTest, EveryCutFileIsRefusedOrWhole) {
  for (const std::string& file :
       {PngBytes(Ramp(9, 11)), PngBytes(Ramp(9, 11), /*interlaced=*/true), JpegBytes(Ramp(9, 11)),
        JpegBytes(Ramp(9, 11), "", /*progressive=*/true)}) {
    const Image whole = DecodeImage(file, "a").value();
    EXPECT_EQ(whole.shape, (ImageSize{9, 11, 1}));
    for (size_t size = 0; size < file.size(); ++size) {
      const absl::StatusOr<Image> cut = DecodeImage(file.substr(0, size), "a");
      EXPECT_TRUE(cut.ok() ? cut->pixels == whole.pixels : absl::IsInvalidArgument(cut.status()))
          << size;
    }
    EXPECT_THAT(DecodeImage(file, "a", 98),
                IsBadInput("11 wide and 9 high; the limit is 98 pixels"));
  }
  EXPECT_EQ(DecodeImage(PngBytes(Ramp(9, 11), /*interlaced=*/true), "a").value().pixels,
            Ramp(9, 11).pixels);
  EXPECT_THAT(DecodeImage("RIFF....WEBP", "a.webp"), IsBadInput("a.webp: is neither JPEG nor PNG"));
}

TEST(ImageFileTest, ZerosMayFollowAJpegButNotReplaceItsEnd) {
  std::string file = JpegBytes(Ramp(150, 110));
  EXPECT_EQ(DecodeImage(file + std::string(999, 0), "a").status(), absl::OkStatus());
  std::fill(file.begin() + std::ssize(file) / 2, file.end(), 0);
  EXPECT_THAT(DecodeImage(file, "a"), IsBadInput("a: cannot be read as a JPEG"));
}

TEST(ImageFileTest, FindsTheOrientationInEitherByteOrderAndWidth) {
  using namespace std::string_literals;
  const std::string turned = "II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0"s;
  EXPECT_EQ(DecodeImage(JpegBytes(Ramp(3, 2), turned), "a").value().shape, (ImageSize{2, 3, 1}));
  EXPECT_EQ(ExifOrientation("MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\x08\0\0\0\0\0\0"s), 8);
  EXPECT_EQ(ExifOrientation("MM\0*\0\0\0\x08\0\1\1\x12\0\4\0\0\0\1\0\0\0\3\0\0\0\0"s), 3);
  EXPECT_EQ(ExifOrientation("MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\x09\0\0\0\0\0\0"s), 1);
  for (size_t size = 0; size < 20; ++size) EXPECT_EQ(ExifOrientation(turned.substr(0, size)), 1);
}

TEST(ImageListTest, SplitsAreNotTakenForClasses) {
  const ScratchFolder folder;
  for (const char* name :
       {"a/Training/x/1.png", "a/Testing/x/1.png", "a/labels/1.txt", "b/train/x/1.png",
        "b/unlabeled/1.png", "c/train/1.png", "c/test/1.png", "c/car/1.png"}) {
    folder.Write(name, "");
  }
  const auto of = [&](const char* name, Split split) {
    return FolderOfSplit(folder.path() + name, split, "key");
  };
  EXPECT_THAT(of("/a", Split::kTrain).value(), EndsWith("/a/Training"));
  EXPECT_THAT(of("/a", Split::kTest).value(), EndsWith("/a/Testing"));
  EXPECT_THAT(of("/b", Split::kTrain), IsBadInput("may be a split or a class"));
  EXPECT_THAT(of("/c", Split::kTrain).value(), EndsWith("/c"));
}

TEST(ImageListTest, FindsClassesAtAnyDepthAndPassesOverTheRest) {
  const ScratchFolder folder;
  for (const char* name :
       {"train/b/deep/2.JPG", "train/a/1.png", "train/a/._1.png", "train/a/Thumbs.db",
        "train/a/1.xml", "train/.cache/3.png", "train/top.png", "Test/a/4.png"}) {
    folder.Write(name, "");
  }
  const std::string train = FolderOfSplit(folder.path(), Split::kTrain, "key").value();
  EXPECT_EQ(FolderOfSplit(folder.path(), Split::kTest, "key").value(), folder.path() + "/Test");
  EXPECT_EQ(FolderOfSplit(train, Split::kTest, "key").value(), train);
  for (const std::string& path : {train, train + "/"}) {
    const ImageList list = ListImages(path, "key").value();
    EXPECT_THAT(list.paths,
                ElementsAre(EndsWith("a/1.png"), EndsWith("2.JPG"), EndsWith("top.png")));
    EXPECT_THAT(list.folders, ElementsAre("a", "b", ""));
    EXPECT_THAT(list.others, ElementsAre(EndsWith("1.xml")));
  }
  std::filesystem::create_directory_symlink(train, train + "/b/loop");
  EXPECT_THAT(ListImages(train, "key"), IsBadInput("b/loop: is a link to a folder that holds it"));
}

TEST(ImageCheckTest, TheCacheHidesNoChangeAndMayBeDamaged) {
  const ScratchFolder folder;
  const std::vector<std::string> paths = {folder.Write("a", PngBytes(Ramp(2, 2))),
                                          folder.Write("b", "x"),
                                          folder.Write("c", PngBytes(Ramp(3, 3)))};
  CheckOptions options = {
      .cache_folder = folder.path() + "/cache", .threads = 3, .stop_at_broken = false};
  const auto first = CheckImages(paths, options);
  EXPECT_THAT(first[1], IsBadInput("b: is neither"));
  EXPECT_NE(first[0].value(), first[2].value());
  EXPECT_EQ(CheckImages(paths, options), first);
  const std::string cache = std::filesystem::directory_iterator(options.cache_folder)->path();
  ASSERT_EQ(WriteFileAtomically(cache, std::string(32, 'x')), absl::OkStatus());
  EXPECT_EQ(CheckImages(paths, options), first);
  options.stop_at_broken = true;
  EXPECT_EQ(CheckImages(paths, options).size(), 2);
  folder.Write("a", "");
  EXPECT_THAT(CheckImages(paths, options), ElementsAre(IsBadInput("a: is empty")));
}

TEST(CifarTest, ReadsBothKindsWithTheirNames) {
  const ScratchFolder folder;
  const std::string planes =
      std::string(1024, 'r') + std::string(1024, 'g') + std::string(1024, 'b');
  folder.Write("10/data_batch_1.bin", "\1" + planes);
  folder.Write("10/data_batch_2.bin", "\2" + planes);
  folder.Write("10/test_batch.bin", "\3" + planes + "x");
  folder.Write("10/batches.meta.txt", "plane\r\ncar\r\n\r\n");
  folder.Write("100/train.bin", "\1c" + planes);
  EXPECT_TRUE(LooksLikeCifar(folder.path() + "/10"));
  EXPECT_FALSE(LooksLikeCifar(folder.path()));
  const CifarImages ten = ReadCifar(folder.path() + "/10", Split::kTrain, "key").value();
  EXPECT_EQ(ten.images.labels, "\1\2");
  EXPECT_EQ(ten.images.pixels.substr(3069, 6), "rgbrgb");
  EXPECT_THAT(ten.class_names, ElementsAre("plane", "car"));
  EXPECT_THAT(ReadCifar(folder.path() + "/10", Split::kTest, "key"), IsBadInput("test_batch.bin"));
  EXPECT_EQ(ReadCifar(folder.path() + "/100", Split::kTrain, "key").value().images.labels, "c");
}

TEST(ImageTransformTest, ShiftsAndFlipsAreEvenAndFollowTheSampleAndTheEpoch) {
  const ImageTransform transform = {
      .shape = {8, 8, 1}, .augmentation = {.seed = 1, .crop = Crop::kShifted, .flip = true}};
  std::map<std::string, int> counts;
  int repeats = 0;
  for (int sample = 0; sample < 1800; ++sample) {
    const std::string pixels = transform.Apply(Ramp(8, 8), sample, 0).pixels;
    ASSERT_EQ(pixels, transform.Apply(Ramp(8, 8), sample, 0).pixels);
    ASSERT_THAT(std::ranges::count(pixels, 0), testing::AnyOf(0, 8, 15));
    repeats += pixels == transform.Apply(Ramp(8, 8), sample, 1).pixels ? 1 : 0;
    ++counts[pixels];
  }
  EXPECT_EQ(counts.size(), 3 * 3 * 2);
  for (const auto& [pixels, count] : counts) EXPECT_NEAR(count, 100, 40);
  EXPECT_NEAR(repeats, 100, 40);
}

TEST(ImageTransformTest, AnyCropOfOneColourIsThatColour) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  for (int sample = 0; sample < 500; ++sample) {
    const ImageSize given = {up_to(sample % 2 == 0 ? 300 : 3), up_to(40), up_to(4)};
    const ImageTransform transform = {
        .shape = {up_to(20), up_to(20), 3},
        .center_fraction = 0.1 * up_to(10),
        .interpolation = static_cast<Interpolation>(random() % 2),
        .augmentation = {1, sample % 3 == 0 ? Crop::kCenter : Crop::kResized, 0.001, true}};
    const Image image = transform.Apply({given, std::string(given.bytes(), '\xFF')}, sample, 0);
    ASSERT_EQ(image.shape, transform.shape);
    ASSERT_EQ(image.pixels, std::string(image.shape.bytes(), '\xFF')) << sample;
  }
}

TEST(ImageTransformTest, ResizedCropsCoverTheRangeOfAreas) {
  const ImageTransform transform = {.shape = {15, 15, 1},
                                    .augmentation = {1, Crop::kResized, 0.25}};
  std::set<int> areas;
  for (int sample = 0; sample < 300; ++sample) {
    const std::string pixels = transform.Apply(Ramp(15, 15), sample, 0).pixels;
    const int span = static_cast<uint8_t>(pixels.back()) - static_cast<uint8_t>(pixels.front());
    areas.insert((span / 15 + 1) * (span % 15 + 1));
  }
  EXPECT_NEAR(*areas.begin(), 0.25 * 225, 8);
  EXPECT_EQ(*areas.rbegin(), 225);
}

TEST(ImageQueueTest, GivesWhatIsAskedForWhateverWasExpected) {
  std::atomic<int> made = 0;
  image::ImageQueue queue(
      [&](image::ImageQueue::Key key) {
        ++made;
        return Image{{key.first, static_cast<int>(key.second), 0}};
      },
      /*capacity=*/4);
  std::vector<image::ImageQueue::Key> keys(100);
  for (int i = 0; i < 100; ++i) keys[i] = {i, 0};
  queue.Expect(keys, 3);
  for (const image::ImageQueue::Key& key : keys) {
    EXPECT_EQ(queue.Take(key).value().shape.height, key.first);
  }
  EXPECT_EQ(made, 100);

  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    keys.resize(random() % 9);
    for (image::ImageQueue::Key& key : keys) key = {random() % 6, random() % 2};
    queue.Expect(keys, 3);
    const ImageSize asked = {static_cast<int>(random() % 6), static_cast<int>(random() % 2), 0};
    ASSERT_EQ(queue.Take({asked.height, asked.width}).value().shape, asked);
  }
}

}  // namespace
}  // namespace shoal
