#include "tests/client/cli/parquet_file.h"

#include <map>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "arrow/io/memory.h"
#include "arrow/json/from_string.h"
#include "arrow/table.h"
#include "arrow/util/key_value_metadata.h"
#include "parquet/arrow/writer.h"

namespace tensord::cli {

std::string ParquetFile(const std::vector<ParquetColumn>& columns,
                        const std::string& pandas) {
  std::map<std::string, std::shared_ptr<arrow::DataType>> types = {
      {"decimal", arrow::decimal128(9, 2)},
      {"wide decimal", arrow::decimal128(30, 2)},
      {"whole decimal", arrow::decimal128(20, 0)},
      {"dictionary", arrow::dictionary(arrow::int32(), arrow::utf8())},
      {"string_view", arrow::utf8_view()},
      {"utc", arrow::timestamp(arrow::TimeUnit::MILLI, "Europe/Paris")},
      {"local", arrow::timestamp(arrow::TimeUnit::NANO)},
      {"time", arrow::time64(arrow::TimeUnit::MICRO)},
      {"struct", arrow::struct_({arrow::field("a", arrow::int8())})},
      {"matrix", arrow::large_list(arrow::list(arrow::float64()))},
      {"words", arrow::list(arrow::utf8())},
      {"list", arrow::list(arrow::float32())},
      {"pair", arrow::fixed_size_list(arrow::float32(), 2)}};
  for (const auto& type : arrow::PrimitiveTypes())
    types[type->ToString()] = type;
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const auto& [name, type, values] : columns) {
    fields.push_back(arrow::field(name, types.at(type)));
    arrays.push_back(
        arrow::json::ArrayFromJSONString(
            types.at(type), absl::StrCat("[", absl::StrJoin(values, ","), "]"))
            .ValueOrDie());
  }
  const auto table = arrow::Table::Make(
      arrow::schema(fields, arrow::key_value_metadata({"pandas"}, {pandas})),
      arrays);
  const auto file = arrow::io::BufferOutputStream::Create().ValueOrDie();
  ABSL_CHECK(
      parquet::arrow::WriteTable(
          *table, arrow::default_memory_pool(), file,
          /*chunk_size=*/2, parquet::default_writer_properties(),
          parquet::ArrowWriterProperties::Builder().store_schema()->build())
          .ok());
  return file->Finish().ValueOrDie()->ToString();
}

}  // namespace tensord::cli
