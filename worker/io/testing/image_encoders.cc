#include "worker/io/testing/image_encoders.h"

#include <png.h>

#include <array>
#include <cstdlib>
#include <vector>

#include "jpeglib.h"

namespace shoal {
namespace {

// Returns pointers to the rows, which are not const although neither library writes through them.
std::vector<unsigned char*> RowsOf(const Image& image) {
  std::vector<unsigned char*> rows(image.shape.height);
  for (size_t row = 0; row < rows.size(); ++row) {
    rows[row] = reinterpret_cast<unsigned char*>(
        const_cast<char*>(&image.pixels[row * image.shape.width * image.shape.channels]));
  }
  return rows;
}

}  // namespace

std::string PngBytes(const Image& image, bool interlaced) {
  constexpr std::array kTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                 PNG_COLOR_TYPE_RGB_ALPHA};
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep bytes, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(bytes, bytes + count);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  png_set_IHDR(png, info, image.shape.width, image.shape.height, 8,
               kTypes[image.shape.channels - 1],
               interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  png_write_image(png, RowsOf(image).data());
  png_write_end(png, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

std::string JpegBytes(const Image& image, std::string_view exif, bool progressive) {
  constexpr std::array kSpaces = {JCS_GRAYSCALE, JCS_UNKNOWN, JCS_RGB, JCS_CMYK};
  jpeg_error_mgr errors = {};
  jpeg_compress_struct info = {.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  size_t size = 0;
  jpeg_mem_dest(&info, &bytes, &size);
  info.image_height = image.shape.height;
  info.image_width = image.shape.width;
  info.input_components = image.shape.channels;
  info.in_color_space = kSpaces[image.shape.channels - 1];
  jpeg_set_defaults(&info);
  if (progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  const std::string marker = std::string("Exif\0\0", 6).append(exif);
  jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(marker.data()),
                    marker.size());
  jpeg_write_scanlines(&info, RowsOf(image).data(), image.shape.height);
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(bytes, bytes + size);
  std::free(bytes);
  return file;
}

}  // namespace shoal
