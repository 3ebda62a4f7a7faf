#include "ps/run/event_log.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/status_macros.h"

namespace shoal::ps {
namespace {

// Files are numbered, not dated, since the machines that take turns at a job differ in clocks.
constexpr std::string_view kNamePrefix = "events.out.tfevents.";

// The few fields of TensorFlow's event.proto and summary.proto that scalars need.
constexpr int kEventWallTime = 1;
constexpr int kEventStep = 2;
constexpr int kEventFileVersion = 3;
constexpr int kEventSummary = 5;
constexpr int kEventSessionLog = 7;
constexpr int kSessionLogStatus = 1;
constexpr int kStatusStart = 1;
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1;
constexpr int kValueSimple = 2;

template <typename Number>
std::string LittleEndian(Number number) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

std::string Varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string IntegerField(int field, int64_t value) { return Varint(field << 3) + Varint(value); }
std::string DoubleField(int field, double value) {
  return Varint(field << 3 | 1) + LittleEndian(value);
}
std::string FloatField(int field, float value) {
  return Varint(field << 3 | 5) + LittleEndian(value);
}
std::string BytesField(int field, std::string_view value) {
  return absl::StrCat(Varint(field << 3 | 2), Varint(value.size()), value);
}

std::string WithChecksum(const std::string& bytes) {
  const auto crc = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  return bytes + LittleEndian<uint32_t>(std::rotr(crc, 15) + 0xa282ead8);
}

std::string Record(double time, int64_t step, const std::string& content) {
  const std::string event =
      DoubleField(kEventWallTime, time) + IntegerField(kEventStep, step) + content;
  return WithChecksum(LittleEndian<uint64_t>(event.size())) + WithChecksum(event);
}

int64_t LastFileNumber(const std::string& folder) {
  int64_t last = 0;
  for (const std::string& name : ListFolder(folder).value_or(std::vector<std::string>())) {
    if (int32_t number; absl::SimpleAtoi(absl::StripPrefix(name, kNamePrefix), &number)) {
      last = std::max<int64_t>(last, number);
    }
  }
  return last;
}

}  // namespace

absl::StatusOr<EventLog> EventLog::Begin(const std::string& folder, int64_t first_step,
                                         double time) {
  RETURN_IF_ERROR(CreateDirectories(folder));
  ASSIGN_OR_RETURN(LineFile file, LineFile::Open(absl::StrFormat("%s/%s%06d", folder, kNamePrefix,
                                                                 LastFileNumber(folder) + 1)));
  // On a full disk these wait for the next write, which says so.
  file.Append(Record(time, 0, BytesField(kEventFileVersion, "brain.Event:2")) +
              Record(time, first_step,
                     BytesField(kEventSessionLog, IntegerField(kSessionLogStatus, kStatusStart))))
      .IgnoreError();
  return EventLog(std::move(file));
}

absl::Status EventLog::Add(std::string_view section, const nlohmann::ordered_json& line) {
  std::string summary;
  for (const auto& [name, value] : line.items()) {
    if (name == "step" || name == "time" || !value.is_number()) continue;
    summary += BytesField(kSummaryValue, BytesField(kValueTag, absl::StrCat(section, "/", name)) +
                                             FloatField(kValueSimple, value.get<float>()));
  }
  return file_.Append(Record(line.at("time"), line.at("step"), BytesField(kEventSummary, summary)));
}

}  // namespace shoal::ps
