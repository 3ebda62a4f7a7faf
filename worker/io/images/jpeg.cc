#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/strip.h"
#include "common/base/status_macros.h"
#include "jpeglib.h"
#include "worker/io/images/decoders.h"
#include "worker/io/images/exif.h"
// The codes of jerror.h depend on what jpeglib.h defines.
#include "jerror.h"

namespace shoal {
namespace {

// Each scan of a progressive file passes over the whole image. Encoders write about ten.
constexpr int kMaxScans = 500;

// libjpeg reports an error by not returning.
class Decoder {
 public:
  Decoder() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = Fail;
    errors_.emit_message = Warn;
    progress_.progress_monitor = CountScans;
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { jpeg_destroy_decompress(&info); }

  absl::Status ReadHeader(std::string_view bytes) {
    return Try([&] {
      jpeg_create_decompress(&info);
      info.progress = &progress_;
      jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&info, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&info, TRUE);
    });
  }

  // `calls` may be left by a jump, so it must hold nothing that has a destructor.
  absl::Status Try(absl::FunctionRef<void()> calls) {
    if (setjmp(jump_) != 0) return absl::InvalidArgumentError(reason_);
    calls();
    return absl::OkStatus();
  }

  jpeg_decompress_struct info = {};
  bool reached_end = false;  // The file ended with no marker to say so.

 private:
  static Decoder& Of(j_common_ptr common) { return *static_cast<Decoder*>(common->client_data); }

  [[noreturn]] void Leave(const char* reason) {
    reason_ = reason;
    std::longjmp(jump_, 1);
  }

  static void Fail(j_common_ptr common) {
    common->err->format_message(common, Of(common).message_.data());
    Of(common).Leave(Of(common).message_.data());
  }

  // libjpeg would go on, and make up the pixels. Other warnings, such as of bytes between markers
  // or of no marker at the end, are common in whole images.
  static void Warn(j_common_ptr common, int /*level*/) {
    const int code = common->err->msg_code;
    if (code == JWRN_JPEG_EOF) Of(common).reached_end = true;
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
      Fail(common);
    }
  }

  static void CountScans(j_common_ptr common) {
    if (Of(common).info.input_scan_number > kMaxScans) Of(common).Leave("it has too many scans");
  }

  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf jump_ = {};
  std::array<char, JMSG_LENGTH_MAX> message_ = {};
  const char* reason_ = "";
};

// For the two kinds of cut that libjpeg decodes without a word: between the scans of a progressive
// file, and with zeros for the rest, as a download leaves it.
bool IsCutShort(const Decoder& decoder, std::string_view bytes) {
  constexpr size_t kMostZerosOfAnImage = 64;
  const jpeg_decompress_struct& info = decoder.info;
  const size_t read = bytes.size() - (decoder.reached_end ? 0 : info.src->bytes_in_buffer);
  if (read > bytes.find_last_not_of('\0') + kMostZerosOfAnImage) return true;
  if (!decoder.reached_end || info.coef_bits == nullptr) return false;
  return std::any_of(
      info.coef_bits, info.coef_bits + info.num_components,
      [](const auto& missing_bits) { return std::ranges::count(missing_bits, 0) < DCTSIZE2; });
}

int OrientationIn(jpeg_saved_marker_ptr marker) {
  for (; marker != nullptr; marker = marker->next) {
    std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (absl::ConsumePrefix(&data, kExifMarkerStart)) return ExifOrientation(data);
  }
  return 1;
}

// Files hold the inks inverted, as Adobe's programs write them.
void CmykToRgb(Image& image) {
  auto* const bytes = reinterpret_cast<uint8_t*>(image.pixels.data());
  for (size_t pixel = 0; pixel < image.pixels.size() / 4; ++pixel) {
    const int white = bytes[4 * pixel + 3];
    for (int c = 0; c < 3; ++c) bytes[3 * pixel + c] = (bytes[4 * pixel + c] * white + 127) / 255;
  }
  image.shape.channels = 3;
  image.pixels.resize(image.shape.bytes());
}

}  // namespace

absl::StatusOr<Image> DecodeJpeg(std::string_view bytes, int64_t max_pixels) {
  Decoder decoder;
  jpeg_decompress_struct& info = decoder.info;
  RETURN_IF_ERROR(decoder.ReadHeader(bytes));
  RETURN_IF_ERROR(CheckPixels(info.image_height, info.image_width, max_pixels));
  if (info.out_color_space == JCS_UNKNOWN) {
    return absl::InvalidArgumentError("its colours are of no known kind");
  }
  RETURN_IF_ERROR(decoder.Try([&] { jpeg_start_decompress(&info); }));
  Image image = {{static_cast<int>(info.output_height), static_cast<int>(info.output_width),
                  info.output_components}};
  image.pixels.resize(image.shape.bytes());
  RETURN_IF_ERROR(decoder.Try([&] {
    const size_t row_bytes = size_t{info.output_width} * info.output_components;
    while (info.output_scanline < info.output_height) {
      auto* row = reinterpret_cast<JSAMPLE*>(&image.pixels[info.output_scanline * row_bytes]);
      jpeg_read_scanlines(&info, &row, 1);
    }
  }));
  if (IsCutShort(decoder, bytes)) return absl::InvalidArgumentError("it ends early");
  if (info.out_color_space == JCS_CMYK) CmykToRgb(image);
  return Upright(std::move(image), OrientationIn(info.marker_list));
}

}  // namespace shoal
