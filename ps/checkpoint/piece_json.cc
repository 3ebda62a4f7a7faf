#include "ps/checkpoint/piece_json.h"

#include <stdexcept>
#include <string>
#include <vector>

#include "common/protocol/limits.h"
#include "ps/checkpoint/part_layout.h"
#include "ps/checkpoint/table_json.h"

namespace shoal::ps {
namespace {

using OrderedJson = nlohmann::ordered_json;
using Json = nlohmann::json;

OrderedJson ChecksumsJson(const std::vector<uint64_t>& checksums) {
  OrderedJson json = OrderedJson::array();
  for (const uint64_t checksum : checksums) json.push_back(Hex(checksum));
  return json;
}

OrderedJson BucketsJson(const std::vector<SavedPiece>& buckets) {
  OrderedJson json = OrderedJson::object();
  for (const auto& [offset, bytes, checksum] : buckets) {
    json["offsets"].push_back(offset);
    json["bytes"].push_back(bytes);
    json["checksums"].push_back(Hex(checksum));
  }
  return json;
}

const Json::array_t& ListOf(int64_t length, const Json& json) {
  if (!json.is_array() || std::ssize(json) != length) {
    throw std::invalid_argument("a list of pieces has the wrong length");
  }
  return json.get_ref<const Json::array_t&>();
}

std::vector<uint64_t> ReadChecksums(int64_t length, const Json& json) {
  std::vector<uint64_t> checksums;
  for (const Json& checksum : ListOf(length, json)) checksums.push_back(FromHex(checksum));
  return checksums;
}

std::vector<SavedPiece> ReadBuckets(int count, const Json& json) {
  const Json::array_t& offsets = ListOf(count, json.at("offsets"));
  const Json::array_t& sizes = ListOf(count, json.at("bytes"));
  std::vector<SavedPiece> buckets;
  for (const uint64_t checksum : ReadChecksums(count, json.at("checksums"))) {
    const size_t bucket = buckets.size();
    buckets.push_back({WholeNumber(offsets.at(bucket)), WholeNumber(sizes.at(bucket)), checksum});
  }
  return buckets;
}

}  // namespace

OrderedJson PiecesJson(const PieceList& pieces) {
  OrderedJson json = {{"shards", pieces.shards}, {"arrays", ChecksumsJson(pieces.array_checksums)}};
  if (pieces.shards == 1) {
    json["headers"] = ChecksumsJson(pieces.header_checksums);
    json["files"] = ChecksumsJson(pieces.file_checksums);
  }
  if (!pieces.buckets.empty()) json["rows"] = BucketsJson(pieces.buckets);
  if (pieces.base_step != 0) {
    json["base_step"] = pieces.base_step;
    json["changes"] = BucketsJson(pieces.changes);
  }
  return json;
}

PieceList PiecesFromJson(const Json& json, const Index& index) {
  const ParameterList& parameters = index.manifest.parameters;
  const int64_t shards = WholeNumber(json.at("shards"));
  if (shards < 1 || shards > kMaxServers) throw std::invalid_argument("bad number of shards");
  PieceList pieces{static_cast<int>(shards),
                   ReadChecksums(PartLayout(parameters, 1).arrays(), json.at("arrays"))};
  if (shards == 1) {
    pieces.header_checksums = ReadChecksums(std::ssize(kArrayFiles), json.at("headers"));
    pieces.file_checksums = ReadChecksums(std::ssize(kArrayFiles), json.at("files"));
  }
  if (parameters.tables().empty()) return pieces;
  pieces.buckets = ReadBuckets(parameters.buckets(), json.at("rows"));
  if (!json.contains("base_step")) return pieces;
  pieces.base_step = WholeNumber(json.at("base_step"));
  if (pieces.base_step < 1 || pieces.base_step > index.commit.position.step) {
    throw std::invalid_argument("bad base step");
  }
  pieces.changes = ReadBuckets(parameters.buckets(), json.at("changes"));
  return pieces;
}

}  // namespace shoal::ps
