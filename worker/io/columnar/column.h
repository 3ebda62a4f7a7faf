#ifndef WORKER_IO_COLUMNAR_COLUMN_H_
#define WORKER_IO_COLUMNAR_COLUMN_H_

#include <string>
#include <vector>

namespace shoal {

// What a column's values are, and so which JSON value a cell is. Any cell may also be null.
enum class ColumnKind {
  kText,     // A string of valid UTF-8.
  kInteger,  // A whole number, or a string if the column has class names.
  kFloat,    // The double with the stored number's shortest spelling. NaN and infinity are null.
  kBool,
  kStruct,  // An object.
  kNull,    // Nothing but null.
  kOther,   // A string that spells the value, such as a date or a decimal.
};

// A column of a Parquet or Arrow file. A dictionary, such as pandas' categorical column, counts as
// a column of its values.
struct Column {
  std::string name;
  ColumnKind kind = ColumnKind::kOther;
  bool is_list = false;  // Whether a cell is an array, whose innermost items are then of `kind`.
  std::string type;      // Arrow's name for the type, for messages.
  // The names of a ClassLabel of the `datasets` library, in order. The cells, or their items, are
  // then these names in place of the stored numbers, and null in place of -1.
  std::vector<std::string> class_names;
  bool is_index = false;  // Whether pandas stored its index here. No default should choose it.
};

}  // namespace shoal

#endif  // WORKER_IO_COLUMNAR_COLUMN_H_
