#include "client/cli/arrow/parquet.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "arrow/chunked_array.h"
#include "arrow/extension_type.h"
#include "arrow/io/memory.h"
#include "arrow/type_traits.h"
#include "arrow/util/key_value_metadata.h"
#include "client/cli/terminal/text.h"
#include "nlohmann/json.hpp"
#include "parquet/arrow/reader.h"
#include "parquet/exception.h"

namespace tensord::cli {

OpenParquet::OpenParquet(InputFile& file) {
  parquet::ReaderProperties properties;
  properties.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties arrow_properties;
  arrow_properties.set_arrow_extensions_enabled(true);  // For UUIDs.
  parquet::arrow::FileReaderBuilder builder;
  PARQUET_THROW_NOT_OK(
      builder.Open(std::make_shared<arrow::io::BufferReader>(
                       std::make_shared<arrow::Buffer>(file.contents())),
                   properties));
  PARQUET_ASSIGN_OR_THROW(reader,
                          builder.properties(arrow_properties)->Build());
  const auto metadata = reader->parquet_reader()->metadata();
  rows = metadata->num_rows();
  absl::int128 in_groups = 0;
  for (int i = 0; i < metadata->num_row_groups(); ++i)
    in_groups += metadata->RowGroup(i)->num_rows();
  if (in_groups != rows || rows < 0)
    throw parquet::ParquetException("its counts of rows disagree");

  const auto notes = metadata->key_value_metadata();
  nlohmann::json pandas =
      nlohmann::json::parse(notes ? notes->Get("pandas").ValueOr("") : "",
                            nullptr, /*allow_exceptions=*/false);
  const nlohmann::json& index =
      pandas.is_object() ? pandas["index_columns"] : pandas;
  std::shared_ptr<arrow::Schema> schema;
  PARQUET_THROW_NOT_OK(reader->GetSchema(&schema));
  for (const auto& field : schema->fields()) {
    if (std::count(index.begin(), index.end(), field->name()) > 0)
      indexes.push_back(names.size());
    names.push_back(field->name());
    types.push_back(field->type());
  }
}

std::shared_ptr<parquet::arrow::ColumnReader> OpenParquet::ReadColumn(
    int index) const {
  std::unique_ptr<parquet::arrow::ColumnReader> column;
  PARQUET_THROW_NOT_OK(reader->GetColumn(index, &column));
  return column;
}

arrow::ArrayVector NextRows(parquet::arrow::ColumnReader& column,
                            int64_t rows) {
  std::shared_ptr<arrow::ChunkedArray> batch;
  PARQUET_THROW_NOT_OK(column.NextBatch(rows, &batch));
  if (batch->length() != rows)
    throw parquet::ParquetException("a column lacks some of its rows");
  PARQUET_THROW_NOT_OK(batch->ValidateFull());
  return batch->chunks();
}

std::optional<v1::Dtype> DtypeOf(const arrow::DataType& type) {
  if (type.id() == arrow::Type::HALF_FLOAT) return v1::DTYPE_F16;
  if (type.id() == arrow::Type::FLOAT) return v1::DTYPE_F32;
  if (type.id() == arrow::Type::DOUBLE || type.id() == arrow::Type::NA ||
      arrow::is_decimal(type.id())) {
    return v1::DTYPE_F64;
  }
  return client::DtypeFromName(type.name());
}

std::shared_ptr<arrow::DataType> LeafOf(std::shared_ptr<arrow::DataType> type) {
  if (arrow::is_list(type->id())) return LeafOf(type->field(0)->type());
  if (type->id() == arrow::Type::DICTIONARY)
    return LeafOf(static_cast<arrow::DictionaryType&>(*type).value_type());
  if (type->id() != arrow::Type::EXTENSION || IsUuid(*type)) return type;
  return LeafOf(static_cast<arrow::ExtensionType&>(*type).storage_type());
}

bool IsUuid(const arrow::DataType& type) {
  return type.id() == arrow::Type::EXTENSION &&
         static_cast<const arrow::ExtensionType&>(type).extension_name() ==
             "arrow.uuid";
}

bool HoldsText(const arrow::DataType& leaf) {
  return arrow::is_string(leaf.id()) || leaf.id() == arrow::Type::STRING_VIEW;
}

absl::Status RowError(int64_t row, std::string_view column,
                      std::string_view message) {
  return absl::InvalidArgumentError(
      absl::StrCat("row ", row, " of column ", Quote(column), ": ", message));
}

absl::Status Catching(absl::FunctionRef<absl::Status()> work) {
  try {
    return work();
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("this is not Parquet, or it is damaged: ",
                     absl::StripAsciiWhitespace(Prefix(error.what(), 200))));
  }
}

}  // namespace tensord::cli
