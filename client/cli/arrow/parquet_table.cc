// Reads Parquet as a table: the chosen columns side by side, some rows at a
// time.

#include <algorithm>
#include <memory>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "arrow/array.h"
#include "client/cli/arrow/arrow_values.h"
#include "client/cli/arrow/parquet.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {
namespace {

constexpr int64_t kBatchBytes = 8 << 20;
// Few rows are read until their size is known.
constexpr int64_t kFirstRows = 64;
constexpr int64_t kMostRows = 1 << 16;

class ParquetTable {
 public:
  explicit ParquetTable(InputFile& file) : file_(file), parquet_(file) {}

  absl::Status Survey(const TableOptions& options) {
    ABSL_ASSIGN_OR_RETURN(
        columns_, PlanColumns(options, parquet_.names, parquet_.indexes));
    for (FileColumn& column : columns_) {
      ABSL_RETURN_IF_ERROR(FindDtype(column));
      if (!column.shape) column.shape = FindShape(column);
    }
    return absl::OkStatus();
  }

  absl::Status Read(BatchSink sink) const {
    std::vector<std::shared_ptr<parquet::arrow::ColumnReader>> readers;
    readers.reserve(columns_.size());
    for (const FileColumn& column : columns_)
      readers.push_back(parquet_.ReadColumn(column.position));
    for (int64_t first = 0, count = kFirstRows; first < rows();) {
      RowBatch batch = {std::min(count, rows() - first)};
      int64_t bytes = 1;
      for (size_t i = 0; i < columns_.size(); ++i) {
        ABSL_ASSIGN_OR_RETURN(
            batch.columns.emplace_back(),
            Convert(NextRows(*readers[i], batch.rows), columns_[i], first));
        bytes += batch.columns[i].bytes.size();
      }
      ABSL_RETURN_IF_ERROR(sink(batch));
      file_.DoneWithAll();
      first += batch.rows;
      count = std::clamp<int64_t>(count * kBatchBytes / bytes, 1, kMostRows);
    }
    return absl::OkStatus();
  }

  const std::vector<FileColumn>& columns() const { return columns_; }
  int64_t rows() const { return parquet_.rows; }

 private:
  absl::Status FindDtype(FileColumn& column) const {
    const arrow::DataType& type = *parquet_.types[column.position];
    const auto leaf = LeafOf(parquet_.types[column.position]);
    if (!column.dtype) column.dtype = ExactDtype(*leaf);
    const auto refuse = [&](std::string_view why) {
      return absl::InvalidArgumentError(
          absl::StrCat("column ", Quote(column.name), " holds ",
                       Quote(type.ToString()), why, column.HowToSkip()));
    };
    if (!column.dtype && CanRead(*leaf, v1::DTYPE_STRING))
      return refuse("; if that is text, pass " + column.DtypeFlag("string"));
    if (!column.dtype || !CanRead(*leaf, *column.dtype))
      return refuse(", which has no dtype");
    // As text, the float 7.0 would not find the key "7".
    const bool can_be_key =
        column.dtype == v1::DTYPE_STRING
            ? column.chosen || !arrow::is_floating(leaf->id())
            : KindOf(*column.dtype) == NumberKind::kInteger;
    if (column.role != FileColumn::kKey || can_be_key) return absl::OkStatus();
    return refuse(absl::StrCat(", but keys are strings or integers; pass ",
                               column.DtypeFlag("i64"), " or ",
                               column.DtypeFlag("string")));
  }

  // That of the first row that is not null.
  std::vector<int64_t> FindShape(const FileColumn& column) const {
    const auto reader = parquet_.ReadColumn(column.position);
    for (int64_t left = rows(); left > 0; left -= kFirstRows) {
      for (const auto& chunk : NextRows(*reader, std::min(left, kFirstRows))) {
        for (int64_t row = 0; row < chunk->length(); ++row) {
          if (const auto shape = ShapeOfRow(*chunk, row)) return *shape;
        }
      }
    }
    return {0};
  }

  static absl::StatusOr<ColumnPart> Convert(const arrow::ArrayVector& chunks,
                                            const FileColumn& column,
                                            int64_t row) {
    ColumnBuilder builder(column);
    for (const auto& chunk : chunks) {
      for (int64_t i = 0; i < chunk->length(); ++i, ++row) {
        const absl::Status status = AddRow(*chunk, i, builder);
        if (!status.ok()) return RowError(row, column.name, status.message());
      }
    }
    return builder.Finish();
  }

  InputFile& file_;
  const OpenParquet parquet_;
  std::vector<FileColumn> columns_;
};

}  // namespace

absl::StatusOr<TableSource> ReadParquetTable(InputFile& file,
                                             const TableOptions& options,
                                             const client::Progress&) {
  std::shared_ptr<ParquetTable> table;
  ABSL_RETURN_IF_ERROR(Catching([&] {
    table = std::make_shared<ParquetTable>(file);
    return table->Survey(options);
  }));
  return TableSource{table->columns(), table->rows(), [table](BatchSink sink) {
                       return Catching([&] { return table->Read(sink); });
                     }};
}

}  // namespace tensord::cli
