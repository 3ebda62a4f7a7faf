#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>
#include <utility>

#include "absl/functional/function_ref.h"
#include "common/base/status_macros.h"
#include "worker/io/images/decoders.h"
#include "worker/io/images/exif.h"

namespace shoal {
namespace {

// libpng reports an error by not returning.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail,
                                   [](png_structp, const char*) {})),
        info(png_create_info_struct(png)),
        unread_(bytes) {
    png_set_read_fn(png, this, Read);
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { png_destroy_read_struct(&png, &info, nullptr); }

  // `calls` may be left by a jump, so it must hold nothing that has a destructor.
  absl::Status Try(absl::FunctionRef<void()> calls) {
    if (info == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png)) != 0) return absl::InvalidArgumentError(reason_.data());
    calls();
    return absl::OkStatus();
  }

  png_structp png;
  png_infop info;

 private:
  static void Fail(png_structp png, const char* message) {
    auto& reason = static_cast<Decoder*>(png_get_error_ptr(png))->reason_;
    std::snprintf(reason.data(), reason.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void Read(png_structp png, png_bytep destination, size_t count) {
    std::string_view& unread = static_cast<Decoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it ends early");
    std::memcpy(destination, unread.data(), count);
    unread.remove_prefix(count);
  }

  std::string_view unread_;
  std::array<char, 256> reason_ = {};
};

}  // namespace

absl::StatusOr<Image> DecodePng(std::string_view bytes, int64_t max_pixels) {
  Decoder decoder(bytes);
  png_struct* const png = decoder.png;
  png_info* const info = decoder.info;
  RETURN_IF_ERROR(decoder.Try([&] { png_read_info(png, info); }));
  // libpng refuses a side of more than a million.
  const auto height = static_cast<int>(png_get_image_height(png, info));
  const auto width = static_cast<int>(png_get_image_width(png, info));
  RETURN_IF_ERROR(CheckPixels(height, width, max_pixels));
  int passes = 1;
  RETURN_IF_ERROR(decoder.Try([&] {
    png_set_expand(png);
    png_set_scale_16(png);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  }));
  Image image = {{height, width, png_get_channels(png, info)}};
  image.pixels.resize(image.shape.bytes());
  RETURN_IF_ERROR(decoder.Try([&] {
    for (int64_t line = 0; line < int64_t{passes} * height; ++line) {
      char* const row = &image.pixels[line % height * width * image.shape.channels];
      png_read_row(png, reinterpret_cast<png_bytep>(row), nullptr);
    }
  }));
  png_uint_32 exif_bytes = 0;
  png_bytep exif = nullptr;
  png_get_eXIf_1(png, info, &exif_bytes, &exif);
  return Upright(std::move(image),
                 ExifOrientation({reinterpret_cast<const char*>(exif), exif_bytes}));
}

}  // namespace shoal
