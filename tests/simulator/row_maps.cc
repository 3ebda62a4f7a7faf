#include "tests/simulator/row_maps.h"

#include <algorithm>
#include <cstring>

#include "absl/log/check.h"
#include "common/tables/row_forms.h"
#include "common/tensors/fixed_point.h"

namespace shoal::simulator {

RowGradient& RowGradient::operator+=(const RowGradient& other) {
  values.resize(other.values.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] += other.values[i];
  count += other.count;
  return *this;
}

Payload EncodeRecords(const RowForm& form, const RowRecords& records) {
  std::vector<int64_t> counts(form.size());
  for (const auto& [key, record] : records) ++counts[key.table];
  const RowBlockWriter writer(form, counts);
  std::vector<int64_t> written(form.size());
  for (const auto& [key, record] : records) {
    CHECK_EQ(std::ssize(record), form[key.table]);
    const WritableRowSection& section = writer.sections()[key.table];
    const int64_t index = written[key.table]++;
    section.ids[index] = key.id;
    std::memcpy(section.record(index), record.data(), record.size());
  }
  return writer.Finish();
}

Payload EncodeGradients(absl::Span<const TableSpec> tables, bool fixed_point,
                        const RowGradients& gradients) {
  RowRecords records;
  for (const auto& [key, gradient] : gradients) {
    auto append = [fixed_point, &record = records[key]](double number, double units_per_one) {
      if (fixed_point) {
        AppendBytes(static_cast<int64_t>(number * units_per_one), record);
      } else {
        AppendBytes(static_cast<float>(number), record);
      }
    };
    for (const double value : gradient.values) append(value, kFixedPointUnitsPerOne);
    if (tables[key.table].counts()) append(static_cast<double>(gradient.count), 1);
  }
  return EncodeRecords(GradientsForm(tables, fixed_point), records);
}

RowGradients DecodeGradients(absl::Span<const TableSpec> tables, bool fixed_point,
                             const Payload& block) {
  const std::optional<RowBlock> parsed = RowBlock::Parse(block, GradientsForm(tables, fixed_point));
  CHECK(parsed.has_value());
  RowGradients gradients;
  for (int table = 0; table < std::ssize(tables); ++table) {
    const RowSection& section = parsed->sections()[table];
    for (int64_t i = 0; i < section.size(); ++i) {
      auto number = [fixed_point, record = section.record(i)](int index, double units_per_one) {
        if (!fixed_point) return double{reinterpret_cast<const float*>(record)[index]};
        return static_cast<double>(reinterpret_cast<const int64_t*>(record)[index]) / units_per_one;
      };
      RowGradient row;
      const int width = tables[table].width;
      for (int column = 0; column < width; ++column) {
        row.values.push_back(number(column, kFixedPointUnitsPerOne));
      }
      if (tables[table].counts()) row.count = static_cast<int64_t>(number(width, 1));
      gradients[{table, section.ids[i]}] += row;
    }
  }
  return gradients;
}

}  // namespace shoal::simulator
