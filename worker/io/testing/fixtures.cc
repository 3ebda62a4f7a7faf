#include "worker/io/testing/fixtures.h"

#include <zip.h>
#define ZLIB_CONST
#include <zlib.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <system_error>

#include "absl/log/check.h"

namespace shoal {

ScratchFolder::ScratchFolder() : path_(testing::TempDir() + "scratch-XXXXXX") {
  CHECK(mkdtemp(path_.data()) != nullptr);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::Write(std::string_view name, std::string_view content) const {
  const std::filesystem::path path = std::filesystem::path(path_) / name;
  std::filesystem::create_directories(path.parent_path());
  // A new file, since the old one may still be mapped.
  std::filesystem::remove(path);
  std::ofstream file(path, std::ios::binary);
  CHECK(file << content << std::flush);
  return path;
}

std::string Gzipped(std::string_view content) {
  z_stream stream = {};
  CHECK_EQ(deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY), Z_OK);
  std::string packed(deflateBound(&stream, content.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(content.data());
  stream.avail_in = content.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  CHECK_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string Zipped(const std::vector<std::pair<std::string, std::string>>& files) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/archive.zip";
  zip_t* const archive = zip_open(path.c_str(), ZIP_CREATE, nullptr);
  CHECK(archive != nullptr);
  for (const auto& [name, content] : files) {
    zip_source_t* const source = zip_source_buffer(archive, content.data(), content.size(), 0);
    const zip_int64_t index = zip_file_add(archive, name.c_str(), source, 0);
    CHECK_GE(index, 0);
    CHECK_EQ(zip_set_file_compression(archive, index, ZIP_CM_DEFLATE, 1), 0);
  }
  CHECK_EQ(zip_close(archive), 0);
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string Utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes.push_back(static_cast<char>(big_endian ? unit >> 8 : unit));
    bytes.push_back(static_cast<char>(big_endian ? unit : unit >> 8));
  }
  return bytes;
}

std::string IdxBytes(const std::vector<uint32_t>& dimensions, std::string_view values) {
  std::string bytes = {0, 0, 8, static_cast<char>(dimensions.size())};
  for (const uint32_t dimension : dimensions) {
    for (const int shift : {24, 16, 8, 0}) bytes.push_back(static_cast<char>(dimension >> shift));
  }
  return bytes.append(values);
}

}  // namespace shoal
