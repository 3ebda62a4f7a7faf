#include "worker/io/testing/fixtures.h"

#include <archive.h>
#include <archive_entry.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/log/check.h"

namespace shoal {
namespace {

std::string Archived(const char* format, const char* filter,
                     const std::vector<std::pair<std::string, std::string>>& files) {
  std::string packed;
  const auto append = [](archive*, void* text, const void* bytes, size_t size) -> la_ssize_t {
    static_cast<std::string*>(text)->append(static_cast<const char*>(bytes), size);
    return static_cast<la_ssize_t>(size);
  };
  archive* const writer = archive_write_new();
  CHECK_EQ(archive_write_set_format_by_name(writer, format), ARCHIVE_OK);
  if (filter != nullptr) CHECK_EQ(archive_write_add_filter_by_name(writer, filter), ARCHIVE_OK);
  archive_write_set_option(writer, nullptr, "compression-level", "1");
  archive_write_set_option(writer, nullptr, "timestamp", nullptr);  // Only gzip has this option.
  archive_write_set_bytes_in_last_block(writer, 1);
  CHECK_EQ(archive_write_open(writer, &packed, nullptr, append, nullptr), ARCHIVE_OK);
  for (const auto& [name, content] : files) {
    archive_entry* const entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_filetype(entry, name.ends_with('/') ? AE_IFDIR : AE_IFREG);
    archive_entry_set_size(entry, std::ssize(content));
    CHECK_EQ(archive_write_header(writer, entry), ARCHIVE_OK);
    CHECK_GE(archive_write_data(writer, content.data(), content.size()), 0);
    archive_entry_free(entry);
  }
  CHECK_EQ(archive_write_free(writer), ARCHIVE_OK);
  return packed;
}

}  // namespace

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

std::string Compressed(const char* filter, std::string_view content) {
  return Archived("raw", filter, {{"a", std::string(content)}});
}

std::string Zipped(const std::vector<std::pair<std::string, std::string>>& files) {
  return Archived("zip", nullptr, files);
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
