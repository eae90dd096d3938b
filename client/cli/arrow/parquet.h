// Parquet files, inside the module. Whatever reads one throws what Parquet
// throws, and so runs under Catching.

#ifndef TENSORD_CLIENT_CLI_ARROW_PARQUET_H_
#define TENSORD_CLIENT_CLI_ARROW_PARQUET_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "arrow/type_fwd.h"
#include "client/cli/files/table_reader.h"

namespace parquet::arrow {
class ColumnReader;
class FileReader;
}  // namespace parquet::arrow

namespace tensord::cli {

Reader ReadParquet;
TableReader ReadParquetTable;

struct OpenParquet {
  explicit OpenParquet(InputFile& file);

  std::shared_ptr<parquet::arrow::ColumnReader> ReadColumn(int index) const;

  std::shared_ptr<parquet::arrow::FileReader> reader;
  int64_t rows = 0;
  std::vector<std::string> names;
  arrow::DataTypeVector types;
  std::vector<int64_t> indexes;  // The columns that are pandas' index.
};

// A column's next rows, which must be there.
arrow::ArrayVector NextRows(parquet::arrow::ColumnReader& column, int64_t rows);

// The dtype for values of this type, if they are numbers.
std::optional<v1::Dtype> DtypeOf(const arrow::DataType& type);

// The type of the values inside any lists, dictionaries and extensions other
// than UUID.
std::shared_ptr<arrow::DataType> LeafOf(std::shared_ptr<arrow::DataType> type);
bool IsUuid(const arrow::DataType& type);
bool HoldsText(const arrow::DataType& leaf);

// An error in a row, counted from 0.
absl::Status RowError(int64_t row, std::string_view column,
                      std::string_view message);

absl::Status Catching(absl::FunctionRef<absl::Status()> work);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_ARROW_PARQUET_H_
