#include "worker/io/columnar/plugin/cells.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/float16.h>
#include <arrow/util/utf8.h>

#include <array>
#include <charconv>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/io/files/json_records.h"

namespace shoal {
namespace {

using arrow::Type;

template <typename Derived, typename Base>
const Derived& As(const Base& base) {
  return static_cast<const Derived&>(base);
}

std::shared_ptr<arrow::DataType> StorageOf(const std::shared_ptr<arrow::DataType>& type) {
  return type->id() == Type::EXTENSION ? As<arrow::ExtensionType>(*type).storage_type() : type;
}

bool IsList(Type::type id) {
  return id == Type::LIST || id == Type::LARGE_LIST || id == Type::FIXED_SIZE_LIST;
}

ColumnKind KindOf(Type::type id) {
  // Some writers do not mark their text as such, so bytes count as text too.
  if (arrow::is_base_binary_like(id) || arrow::is_binary_view_like(id)) return ColumnKind::kText;
  if (arrow::is_integer(id)) return ColumnKind::kInteger;
  if (arrow::is_floating(id)) return ColumnKind::kFloat;
  if (id == Type::BOOL) return ColumnKind::kBool;
  if (id == Type::STRUCT) return ColumnKind::kStruct;
  return id == Type::NA ? ColumnKind::kNull : ColumnKind::kOther;
}

// Returns `data` with its strings typed as bytes and its extension types as what they store.
std::shared_ptr<arrow::ArrayData> WithPlainTypes(const arrow::ArrayData& data) {
  std::shared_ptr<arrow::ArrayData> plain = data.Copy();
  const std::shared_ptr<arrow::DataType> stored = StorageOf(data.type);
  plain->type = stored;
  arrow::FieldVector fields = stored->fields();
  if (IsList(stored->id()) || stored->id() == Type::STRUCT) {
    for (size_t i = 0; i < fields.size(); ++i) {
      plain->child_data[i] = WithPlainTypes(*data.child_data[i]);
      fields[i] = fields[i]->WithType(plain->child_data[i]->type);
    }
  }
  switch (stored->id()) {
    case Type::STRING:
      plain->type = arrow::binary();
      break;
    case Type::LARGE_STRING:
      plain->type = arrow::large_binary();
      break;
    case Type::STRING_VIEW:
      plain->type = arrow::binary_view();
      break;
    case Type::LIST:
      plain->type = arrow::list(fields[0]);
      break;
    case Type::LARGE_LIST:
      plain->type = arrow::large_list(fields[0]);
      break;
    case Type::FIXED_SIZE_LIST:
      plain->type =
          arrow::fixed_size_list(fields[0], As<arrow::FixedSizeListType>(*stored).list_size());
      break;
    case Type::STRUCT:
      plain->type = arrow::struct_(fields);
      break;
    case Type::DICTIONARY:
      plain->dictionary = WithPlainTypes(*data.dictionary);
      plain->type = arrow::dictionary(As<arrow::DictionaryType>(*stored).index_type(),
                                      plain->dictionary->type);
      break;
    default:
      break;
  }
  return plain;
}

Json FromDouble(double value) { return std::isfinite(value) ? Json(value) : Json(); }

// Reads 0.1f as 0.1, which is what a CSV file of the same table holds.
Json FromFloat(float value) {
  std::array<char, 32> text;
  const char* const end = std::to_chars(text.data(), text.data() + text.size(), value).ptr;
  double widened = value;
  std::from_chars(text.data(), end, widened);
  return FromDouble(widened);
}

// Reads one cell, and keeps count of its size.
class CellReader {
 public:
  absl::StatusOr<Json> Read(const arrow::Array& array, int64_t at) {
    RETURN_IF_ERROR(Spend(sizeof(Json)));
    if (array.IsNull(at)) return Json();
    switch (array.type_id()) {
      case Type::BINARY:
        return Text(As<arrow::BinaryArray>(array).GetView(at));
      case Type::LARGE_BINARY:
        return Text(As<arrow::LargeBinaryArray>(array).GetView(at));
      case Type::BINARY_VIEW:
        return Text(As<arrow::BinaryViewArray>(array).GetView(at));
      case Type::BOOL:
        return Json(As<arrow::BooleanArray>(array).Value(at));
      case Type::INT8:
        return Json(As<arrow::Int8Array>(array).Value(at));
      case Type::INT16:
        return Json(As<arrow::Int16Array>(array).Value(at));
      case Type::INT32:
        return Json(As<arrow::Int32Array>(array).Value(at));
      case Type::INT64:
        return Json(As<arrow::Int64Array>(array).Value(at));
      case Type::UINT8:
        return Json(As<arrow::UInt8Array>(array).Value(at));
      case Type::UINT16:
        return Json(As<arrow::UInt16Array>(array).Value(at));
      case Type::UINT32:
        return Json(As<arrow::UInt32Array>(array).Value(at));
      case Type::UINT64:
        return Json(As<arrow::UInt64Array>(array).Value(at));
      case Type::HALF_FLOAT:
        return FromFloat(
            arrow::util::Float16::FromBits(As<arrow::HalfFloatArray>(array).Value(at)).ToFloat());
      case Type::FLOAT:
        return FromFloat(As<arrow::FloatArray>(array).Value(at));
      case Type::DOUBLE:
        return FromDouble(As<arrow::DoubleArray>(array).Value(at));
      case Type::LIST:
        return Items(As<arrow::ListArray>(array), at);
      case Type::LARGE_LIST:
        return Items(As<arrow::LargeListArray>(array), at);
      case Type::FIXED_SIZE_LIST:
        return Items(As<arrow::FixedSizeListArray>(array), at);
      case Type::STRUCT:
        return Members(As<arrow::StructArray>(array), at);
      case Type::DICTIONARY: {
        const auto& coded = As<arrow::DictionaryArray>(array);
        return Read(*coded.dictionary(), coded.GetValueIndex(at));
      }
      default:
        return Spelling(array, at);
    }
  }

 private:
  absl::Status Spend(size_t bytes) {
    bytes_ += bytes;
    if (bytes_ <= kMaxJsonValueBytes) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("is larger than the limit of ", kMaxJsonValueBytes >> 20, " MiB"));
  }

  absl::StatusOr<Json> Text(std::string_view bytes) {
    RETURN_IF_ERROR(Spend(bytes.size()));
    if (arrow::util::ValidateUTF8(bytes)) return Json(bytes);
    return absl::InvalidArgumentError(absl::StrCat("is not text in UTF-8: ", Quoted(bytes)));
  }

  template <typename Lists>
  absl::StatusOr<Json> Items(const Lists& lists, int64_t at) {
    Json items = Json::array();
    const int64_t first = lists.value_offset(at);
    for (int64_t item = 0; item < lists.value_length(at); ++item) {
      ASSIGN_OR_RETURN(items.emplace_back(), Read(*lists.values(), first + item));
    }
    return items;
  }

  absl::StatusOr<Json> Members(const arrow::StructArray& structs, int64_t at) {
    Json members = Json::object();
    for (int field = 0; field < structs.num_fields(); ++field) {
      const std::string& name = structs.type()->field(field)->name();
      RETURN_IF_ERROR(Text(name).status());
      ASSIGN_OR_RETURN(members[name], Read(*structs.field(field), at));
    }
    return members;
  }

  absl::StatusOr<Json> Spelling(const arrow::Array& array, int64_t at) {
    if (arrow::is_temporal(array.type_id()) || arrow::is_decimal(array.type_id())) {
      if (const auto scalar = array.GetScalar(at); scalar.ok()) return Text((*scalar)->ToString());
    }
    return absl::InvalidArgumentError(
        absl::StrCat("has the type ", Quoted(array.type()->ToString()),
                     ", which cannot be read; store it as strings, numbers or lists"));
  }

  size_t bytes_ = 0;
};

}  // namespace

Column DescribeField(const arrow::Field& field) {
  Column column = {.name = field.name(), .type = field.type()->ToString()};
  const arrow::DataType* type = StorageOf(field.type()).get();
  while (IsList(type->id()) || type->id() == Type::DICTIONARY) {
    const bool is_list = IsList(type->id());
    column.is_list |= is_list;
    type =
        StorageOf(is_list ? type->field(0)->type() : As<arrow::DictionaryType>(*type).value_type())
            .get();
  }
  column.kind = KindOf(type->id());
  return column;
}

arrow::Result<std::shared_ptr<arrow::Array>> Validated(const arrow::Array& stored) {
  arrow::util::InitializeUTF8();
  // The first check vouches for the structure that WithPlainTypes walks.
  ARROW_RETURN_NOT_OK(stored.Validate());
  std::shared_ptr<arrow::Array> array = arrow::MakeArray(WithPlainTypes(*stored.data()));
  ARROW_RETURN_NOT_OK(array->ValidateFull());
  return array;
}

absl::StatusOr<Json> ReadCell(const arrow::Array& array, int64_t row) {
  return CellReader().Read(array, row);
}

}  // namespace shoal
