#include "common/tensors/safetensors_reader.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace shoal {
namespace {

int FloatBytes(std::string_view dtype) {
  if (dtype == "F32") return 4;
  return dtype == "F16" || dtype == "BF16" ? 2 : 0;
}

float FromHalf(uint32_t half) {
  const uint32_t sign = (half & 0x8000) << 16;
  const uint32_t magnitude = (half & 0x7FFF) << 13;
  if ((half & 0x7C00) == 0x7C00) return std::bit_cast<float>(sign | 0x7F800000 | magnitude);
  if ((half & 0x7C00) != 0) return std::bit_cast<float>(sign | (magnitude + ((127 - 15) << 23)));
  const float subnormal = static_cast<float>(half & 0x3FF) * 0x1p-24F;
  return sign != 0 ? -subnormal : subnormal;
}

std::optional<std::vector<int64_t>> Sizes(const nlohmann::json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  std::vector<int64_t> sizes;
  for (const nlohmann::json& item : *list) {
    if (!item.is_number_unsigned() || item.get<uint64_t>() > std::numeric_limits<int64_t>::max()) {
      return std::nullopt;
    }
    sizes.push_back(item.get<int64_t>());
  }
  return sizes;
}

// An error's message continues a sentence about the tensor.
absl::StatusOr<StoredTensor> ParseTensor(const nlohmann::json& entry, std::string_view data) {
  const auto dtype = entry.find("dtype");
  const auto shape = Sizes(entry, "shape");
  const auto offsets = Sizes(entry, "data_offsets");
  if (dtype == entry.end() || !dtype->is_string() || !shape || !offsets || offsets->size() != 2 ||
      offsets->front() > offsets->back()) {
    return absl::InvalidArgumentError("lacks a valid dtype, shape or data_offsets");
  }
  if (offsets->back() > std::ssize(data)) {
    return absl::InvalidArgumentError("ends after the file does; the file was cut short");
  }
  StoredTensor tensor = {dtype->get<std::string>(), *shape,
                         data.substr(offsets->front(), offsets->back() - offsets->front())};
  int64_t bytes = FloatBytes(tensor.dtype);
  bool overflow = false;
  for (const int64_t extent : *shape) overflow |= __builtin_mul_overflow(bytes, extent, &bytes);
  if (tensor.IsFloat() && (overflow || bytes != std::ssize(tensor.bytes))) {
    return absl::InvalidArgumentError(
        absl::StrCat("has a shape that does not fit its ", tensor.bytes.size(), " bytes"));
  }
  return tensor;
}

absl::StatusOr<std::string_view> HeaderText(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    return absl::InvalidArgumentError(
        "is a Git LFS pointer, not the weights; run `git lfs pull` in its folder");
  }
  uint64_t length = 0;
  if (bytes.size() <= sizeof(length) || bytes[sizeof(length)] != '{') {
    const bool pickle = bytes.starts_with("PK\3\4") || bytes.starts_with("\x80\x02");
    return absl::InvalidArgumentError(pickle ? "is a PyTorch pickle, not a safetensors file"
                                             : "is not a safetensors file");
  }
  std::memcpy(&length, bytes.data(), sizeof(length));
  if (length > SafetensorsFile::kMaxHeaderBytes) {
    return absl::InvalidArgumentError(absl::StrCat("declares a header of ", length,
                                                   " bytes; the limit is ",
                                                   SafetensorsFile::kMaxHeaderBytes));
  }
  if (length > bytes.size() - sizeof(length)) {
    return absl::InvalidArgumentError("ends inside its header; the file was cut short");
  }
  return bytes.substr(sizeof(length), length);
}

bool Overlap(const std::map<std::string, StoredTensor>& tensors) {
  std::vector<std::pair<const char*, const char*>> ranges;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.bytes.empty()) ranges.emplace_back(tensor.bytes.begin(), tensor.bytes.end());
  }
  std::sort(ranges.begin(), ranges.end());
  return std::adjacent_find(ranges.begin(), ranges.end(), [](const auto& a, const auto& b) {
           return a.second > b.first;
         }) != ranges.end();
}

}  // namespace

bool StoredTensor::IsFloat() const { return FloatBytes(dtype) != 0; }

void StoredTensor::ReadFloats(absl::Span<float> values) const {
  CHECK(IsFloat());
  CHECK_EQ(values.size() * FloatBytes(dtype), bytes.size());
  if (dtype == "F32") {
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(values.data()));
    return;
  }
  const bool is_half = dtype == "F16";
  for (size_t i = 0; i < values.size(); ++i) {
    uint16_t bits;
    std::memcpy(&bits, &bytes[i * sizeof(bits)], sizeof(bits));
    values[i] = is_half ? FromHalf(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
  }
}

absl::StatusOr<SafetensorsFile> SafetensorsFile::Open(const std::string& path) {
  const auto error = [&path](const auto&... parts) {
    return absl::InvalidArgumentError(absl::StrCat(Printable(path), ": ", parts...));
  };
  ASSIGN_OR_RETURN(MappedFile mapped, MappedFile::Open(path));
  SafetensorsFile file(path, std::move(mapped));
  const absl::StatusOr<std::string_view> text = HeaderText(file.file_.bytes());
  if (!text.ok()) return error(text.status().message());
  const auto header = nlohmann::json::parse(*text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) return error("its header is not valid JSON; the file is damaged");

  const std::string_view data = file.file_.bytes().substr(sizeof(uint64_t) + text->size());
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    absl::StatusOr<StoredTensor> tensor = ParseTensor(entry, data);
    if (!tensor.ok()) return error("tensor ", Quoted(name), " ", tensor.status().message());
    file.tensors_.emplace(name, *std::move(tensor));
  }
  if (Overlap(file.tensors_)) return error("its tensors overlap; the file is damaged");
  return file;
}

}  // namespace shoal
