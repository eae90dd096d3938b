// Tables out of CSV and Parquet files: columns that each keep a dtype and a
// shape of their own, and come some rows at a time.

#ifndef TENSORD_CLIENT_CLI_FILES_TABLE_READER_H_
#define TENSORD_CLIENT_CLI_FILES_TABLE_READER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cli/files/column.h"
#include "client/cli/files/reader.h"
#include "tensord/client/session.h"

namespace tensord::cli {

// Columns are named as in ChooseColumns.
struct TableOptions {
  // Its `dtype`, if set, is that of every column.
  ReadOptions file;
  // The column of keys. Without one, the columns are those of a matrix.
  std::optional<std::string> key;
  std::vector<std::string> skip_columns;
  std::map<std::string, v1::Dtype> dtypes;
  std::map<std::string, std::string> missing;
  // The table's columns by their own names, if it exists. They decide the
  // dtypes and shapes.
  std::map<std::string, v1::TensorInfo> existing;
};

struct RowBatch {
  int64_t rows = 0;
  std::vector<ColumnPart> columns;
};
using BatchSink = absl::FunctionRef<absl::Status(const RowBatch&)>;

struct TableSource {
  // The key is the first. Each has its dtype and its shape.
  std::vector<FileColumn> columns;
  int64_t rows = 0;
  // Gives every row, a few MiB at a time, or stops at the first that is wrong.
  // It can be run again.
  std::function<absl::Status(BatchSink)> read;
  std::shared_ptr<InputFile> file;
};

// Errors do not repeat the path. CSV is read once here, and `progress` is told
// how many bytes of it.
absl::StatusOr<TableSource> OpenTableFile(
    const std::string& path, const TableOptions& options,
    const client::Progress& progress = {});

// The readers behind it. The file must outlive the source.
using TableReader =
    absl::StatusOr<TableSource>(InputFile& file, const TableOptions& options,
                                const client::Progress& progress);
TableReader ReadCsvTable;

// For them: the columns to read, of those that the file has. `indexes` are
// those that pandas added, which are read only if they are asked for.
absl::StatusOr<std::vector<FileColumn>> PlanColumns(
    const TableOptions& options, absl::Span<const std::string> names,
    absl::Span<const int64_t> indexes);

// Reads the chosen columns as one tensor of strings.
absl::StatusOr<TensorSource> ReadStrings(TableReader* reader, InputFile& file,
                                         const ReadOptions& options);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_TABLE_READER_H_
