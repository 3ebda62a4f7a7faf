#include "tests/fuzz/edit.h"

#include <capnp/dynamic.h>
#include <capnp/serialize.h>

#include <array>
#include <cstring>
#include <functional>
#include <limits>
#include <vector>

#include "common/protocol/wire/wire.capnp.h"

namespace shoal::fuzz {
namespace {

using capnp::DynamicList;
using capnp::DynamicStruct;
using capnp::DynamicValue;
using Double = std::numeric_limits<double>;
using Edits = std::vector<std::function<void()>>;

uint64_t Integer(uint64_t old, uint8_t how) {
  constexpr std::array<int64_t, 12> kValues = {
      0, 1, 2, 3, -1, -2, 1 << 16, INT32_MAX, INT32_MIN, int64_t{1} << 36, INT64_MAX, INT64_MIN};
  constexpr std::array<int64_t, 4> kSteps = {1, -1, 2, -2};
  const size_t choice = how % 16;
  return choice < kValues.size() ? kValues[choice] : old + kSteps[choice - kValues.size()];
}

DynamicValue::Reader Changed(capnp::Type type, const DynamicValue::Reader& old, uint8_t how) {
  constexpr std::array<double, 8> kReals = {
      0, -1, 1e-9, 1e9, Double::min(), Double::max(), Double::infinity(), Double::quiet_NaN()};
  constexpr std::array<const char*, 4> kTexts = {"", "other", "\xff\n", "0.0.0.0:1"};
  if (type.isBool()) return !old.as<bool>();
  if (type.isInt32()) return static_cast<int32_t>(Integer(old.as<int64_t>(), how));
  if (type.isInt64()) return static_cast<int64_t>(Integer(old.as<int64_t>(), how));
  if (type.isUInt8()) return static_cast<uint8_t>(Integer(old.as<uint64_t>(), how));
  if (type.isUInt16()) return static_cast<uint16_t>(Integer(old.as<uint64_t>(), how));
  if (type.isUInt64()) return Integer(old.as<uint64_t>(), how);
  if (type.isFloat32() || type.isFloat64()) return kReals[how % kReals.size()];
  if (type.isEnum()) return capnp::DynamicEnum(type.asEnum(), 1 + how % 4);
  if (type.isText()) return kTexts[how % kTexts.size()];
  return old;
}

// Repeats the items that it had.
void Resize(DynamicStruct::Builder parent, capnp::StructSchema::Field field, unsigned size) {
  const capnp::Orphan<DynamicValue> orphan = parent.disown(field);
  const DynamicList::Reader old = orphan.getReader().as<DynamicList>();
  DynamicList::Builder list = parent.init(field, size).as<DynamicList>();
  for (unsigned i = 0; i < size && old.size() > 0; ++i) list.set(i, old[i % old.size()]);
}

void AddStruct(DynamicStruct::Builder parent, uint8_t how, Edits& edits);

void AddField(DynamicStruct::Builder parent, capnp::StructSchema::Field field, uint8_t how,
              Edits& edits) {
  const capnp::Type type = field.getType();
  if (!type.isStruct() && !type.isList()) {
    edits.emplace_back(
        [=]() mutable { parent.set(field, Changed(type, parent.asReader().get(field), how)); });
  } else if (!parent.has(field)) {
    edits.emplace_back(
        [=]() mutable { type.isList() ? parent.init(field, how % 5) : parent.init(field); });
  } else if (type.isStruct()) {
    edits.emplace_back([=]() mutable { parent.clear(field); });
    AddStruct(parent.get(field).as<DynamicStruct>(), how, edits);
  } else {
    edits.emplace_back([=] { Resize(parent, field, how % 5); });
    DynamicList::Builder list = parent.get(field).as<DynamicList>();
    if (list.size() == 0) return;
    const unsigned index = how / 16 % list.size();
    const capnp::Type item = type.asList().getElementType();
    if (item.isStruct()) return AddStruct(list[index].as<DynamicStruct>(), how, edits);
    edits.emplace_back(
        [=]() mutable { list.set(index, Changed(item, list.asReader()[index], how)); });
  }
}

void AddStruct(DynamicStruct::Builder parent, uint8_t how, Edits& edits) {
  const capnp::StructSchema::FieldSubset fields = parent.getSchema().getNonUnionFields();
  for (const auto field : fields) {
    // A live job has no shared memory.
    if (field.getProto().getName() != "sharing") AddField(parent, field, how, edits);
  }
  KJ_IF_MAYBE (field, parent.which()) {
    AddField(parent, *field, how, edits);
  }
}

}  // namespace

void Edit(uint8_t place, uint8_t how, std::string& header, std::string& payload) {
  auto words = kj::heapArray<capnp::word>(header.size() / sizeof(capnp::word));
  std::memcpy(words.asBytes().begin(), header.data(), header.size());
  capnp::MallocMessageBuilder message(2 * words.size());
  capnp::initMessageBuilderFromFlatArrayCopy(words, message);
  Edits edits;
  AddStruct(message.getRoot<wire::Header>(), how, edits);
  if (!payload.empty()) {
    edits.emplace_back([&] {
      payload.resize(how % 2 == 0 ? payload.size() + how % 8 - 1 : payload.size() * (how % 8) / 6);
    });
  }
  if (const size_t count = payload.size() / sizeof(uint64_t); count > 0) {
    // The counts and ids of a row block are such words.
    edits.emplace_back([&, at = (place / 8 + how / 16 * 32) % count * sizeof(uint64_t)] {
      uint64_t word;
      std::memcpy(&word, &payload[at], sizeof(word));
      word = Integer(word, how);
      std::memcpy(&payload[at], &word, sizeof(word));
    });
  }
  edits[place % edits.size()]();
  words = capnp::messageToFlatArray(message);
  header.assign(words.asChars().begin(), words.asChars().size());
}

}  // namespace shoal::fuzz
