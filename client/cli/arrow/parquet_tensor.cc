// Reads columns of Parquet as one tensor.

#include <algorithm>
#include <memory>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "arrow/array.h"
#include "arrow/scalar.h"
#include "client/cli/arrow/parquet.h"
#include "client/cli/terminal/text.h"
#include "parquet/exception.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

// The narrowest dtype that holds all the values of both, as in NumPy; else f64.
v1::Dtype Promote(v1::Dtype a, v1::Dtype b) {
  const auto holds = [](v1::Dtype wide, v1::Dtype narrow) {
    const char kind = client::DtypeName(wide)[0];
    const char narrow_kind = client::DtypeName(narrow)[0];
    return wide == narrow || narrow == v1::DTYPE_BOOL ||
           (client::ElementSize(wide) > client::ElementSize(narrow) &&
            (kind == narrow_kind || kind == 'f' ||
             (kind == 'i' && narrow_kind == 'u')));
  };
  for (int number = v1::DTYPE_BOOL; number < v1::DTYPE_F64; ++number) {
    const auto dtype = static_cast<v1::Dtype>(number);
    if (holds(dtype, a) && holds(dtype, b)) return dtype;
  }
  return v1::DTYPE_F64;
}

// A chosen column of a Parquet file.
struct Column {
  int index;
  std::string name;
  bool is_list;
  v1::Dtype dtype;
  int64_t width = 1;  // The length of each list.
};

// A run of a column's rows.
struct Batch {
  Batch(std::shared_ptr<arrow::Array> array, bool is_list)
      : rows(std::move(array)),
        values(is_list ? arrow::MakeArray(rows->data()->child_data[0]) : rows) {
  }

  // Where a row begins among the values.
  int64_t Begin(int64_t row) const {
    if (values == rows) return row;
    if (rows->type_id() == arrow::Type::FIXED_SIZE_LIST)
      return static_cast<const arrow::FixedSizeListArray&>(*rows).value_offset(
          row);
    return rows->type_id() == arrow::Type::LIST
               ? static_cast<const arrow::ListArray&>(*rows).value_offset(row)
               : static_cast<const arrow::LargeListArray&>(*rows).value_offset(
                     row);
  }

  // Null unless the values lie as the elements of a tensor do.
  const char* Bytes(int64_t at) const {
    if (!arrow::is_numeric(values->type_id())) return nullptr;
    return values->data()->GetValues<char>(
        1, (values->offset() + at) * values->type()->byte_width());
  }

  absl::Status Store(int64_t at, v1::Dtype dtype, ElementWriter& writer,
                     char* element) const {
    if (const char* bytes = Bytes(at))
      return writer.Store(LoadElement(dtype, bytes), element);
    if (dtype != v1::DTYPE_BOOL)  // A decimal.
      return writer.Parse(values->GetScalar(at).ValueOrDie()->ToString(),
                          element);
    const char truth =
        static_cast<const arrow::BooleanArray&>(*values).Value(at);
    return writer.Store(LoadElement(dtype, &truth), element);
  }

  std::shared_ptr<arrow::Array> rows;
  std::shared_ptr<arrow::Array> values;
};

// Reads the chosen columns side by side, some rows at a time.
class ParquetMatrix {
 public:
  ParquetMatrix(InputFile& file, const ReadOptions& options)
      : file_(file), options_(options), parquet_(file) {}

  // Whether all of the chosen columns hold text.
  bool IsText() const {
    const auto chosen = PlanColumns({{.columns = options_.columns}},
                                    parquet_.names, parquet_.indexes);
    return chosen.ok() &&
           absl::c_all_of(*chosen, [&](const FileColumn& column) {
             return HoldsText(*LeafOf(parquet_.types[column.position]));
           });
  }

  absl::Status Survey() {
    ABSL_RETURN_IF_ERROR(Choose());
    for (Column& column : columns_) {
      dtype_ = Promote(dtype_, Inspect(column));
      width_ += column.width;
    }
    dtype_ = options_.dtype.value_or(dtype_);
    return client::ByteCount(dtype_, shape()).status();
  }

  absl::Status Write(Sink sink) const {
    const int size = client::ElementSize(dtype_);
    const int64_t batch_rows =
        1 + 4 * kPieceBytes / std::max<int64_t>(width_ * size, 1);
    std::vector<std::shared_ptr<parquet::arrow::ColumnReader>> readers;
    readers.reserve(columns_.size());
    for (const Column& column : columns_)
      readers.push_back(parquet_.ReadColumn(column.index));
    ElementWriter writer(dtype_, options_.dtype.has_value());
    int64_t nulls = 0;
    std::string piece;
    for (int64_t first = 0; first < rows_; first += batch_rows) {
      const int64_t rows = std::min(batch_rows, rows_ - first);
      piece.resize(rows * width_ * size);
      char* corner = piece.data();
      for (size_t c = 0; c < columns_.size();
           corner += columns_[c++].width * size) {
        const Batch batch = Next(*readers[c], columns_[c], rows);
        for (int64_t row = 0; row < rows; ++row) {
          const absl::Status status =
              Convert(batch, row, columns_[c], writer,
                      corner + row * width_ * size, nulls);
          if (!status.ok())
            return RowError(first + row, columns_[c].name, status.message());
        }
      }
      ABSL_RETURN_IF_ERROR(sink(piece));
      file_.DoneWithAll();
    }
    if (nulls > 0)
      options_.note(absl::StrCat("read ", Count(nulls, "null"), " as NaN"));
    NoteRoundedIntegers(options_, writer.rounded_integers(), dtype_);
    return absl::OkStatus();
  }

  v1::Dtype dtype() const { return dtype_; }
  std::vector<int64_t> shape() const {
    if (columns_.size() == 1 && !columns_[0].is_list) return {rows_};
    return {rows_, width_};
  }

 private:
  absl::Status Choose() {
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<FileColumn> chosen,
        PlanColumns({options_}, parquet_.names, parquet_.indexes));
    for (const FileColumn& column : chosen) {
      const int i = column.position;
      const arrow::DataType& type = *parquet_.types[i];
      const bool is_list = arrow::is_list(type.id());
      const auto dtype = DtypeOf(is_list ? *type.field(0)->type() : type);
      if (!dtype) {
        return absl::InvalidArgumentError(absl::StrCat(
            "column ", Quote(column.name), " holds ", Quote(type.ToString()),
            ", not numbers; --columns chooses the columns to read"));
      }
      columns_.push_back({i, column.name, is_list, *dtype});
    }
    return absl::OkStatus();
  }

  // Finds the length of the column's lists, and returns the dtype that it
  // needs, which for NaN is a float.
  v1::Dtype Inspect(Column& column) const {
    const auto reader = parquet_.ReadColumn(column.index);
    bool width_known = !column.is_list;
    bool is_float = KindOf(column.dtype) == NumberKind::kReal;
    v1::Dtype dtype = column.dtype;
    if (column.is_list) column.width = 0;
    const int64_t batch_rows = column.is_list ? 256 : 1 << 16;
    for (int64_t left = rows_; left > 0 && !(width_known && is_float);
         left -= batch_rows) {
      const Batch batch = Next(*reader, column, std::min(left, batch_rows));
      for (int64_t row = 0; !width_known && row < batch.rows->length(); ++row) {
        width_known = batch.rows->IsValid(row);
        if (width_known) column.width = batch.Begin(row + 1) - batch.Begin(row);
      }
      if (!is_float &&
          batch.rows->null_count() + batch.values->null_count() > 0) {
        dtype = v1::DTYPE_F64;
        is_float = true;
      }
      file_.DoneWithAll();
    }
    return dtype;
  }

  static Batch Next(parquet::arrow::ColumnReader& reader, const Column& column,
                    int64_t rows) {
    const arrow::ArrayVector chunks = NextRows(reader, rows);
    if (chunks.size() != 1)
      throw parquet::ParquetException("a column of numbers is in pieces");
    return {chunks[0], column.is_list};
  }

  absl::Status Convert(const Batch& batch, int64_t row, const Column& column,
                       ElementWriter& writer, char* to, int64_t& nulls) const {
    const int size = client::ElementSize(dtype_);
    const bool is_null = batch.rows->IsNull(row);
    const int64_t begin = batch.Begin(row);
    if (const int64_t length = batch.Begin(row + 1) - begin;
        !is_null && length != column.width) {
      return absl::InvalidArgumentError(
          absl::StrCat("this list has ", Count(length, "item"),
                       ", but those before it have ", column.width));
    }
    if (!is_null && column.dtype == dtype_ && batch.values->null_count() == 0 &&
        batch.Bytes(begin)) {
      std::copy_n(batch.Bytes(begin), column.width * size, to);
      return absl::OkStatus();
    }
    for (int64_t at = begin; at < begin + column.width; ++at, to += size) {
      if (!is_null && batch.values->IsValid(at)) {
        ABSL_RETURN_IF_ERROR(batch.Store(at, column.dtype, writer, to));
      } else if (++nulls; !writer.Store({NumberKind::kReal, 0, NAN}, to).ok()) {
        return absl::InvalidArgumentError(
            "it is null, and only a float --dtype has NaN");
      }
    }
    return absl::OkStatus();
  }

  InputFile& file_;
  const ReadOptions& options_;
  const OpenParquet parquet_;
  std::vector<Column> columns_;
  v1::Dtype dtype_ = v1::DTYPE_BOOL;
  const int64_t rows_ = parquet_.rows;
  int64_t width_ = 0;
};

}  // namespace

absl::StatusOr<TensorSource> ReadParquet(InputFile& file,
                                         const ReadOptions& options) {
  std::shared_ptr<ParquetMatrix> matrix;
  ABSL_RETURN_IF_ERROR(Catching([&] {
    matrix = std::make_shared<ParquetMatrix>(file, options);
    return absl::OkStatus();
  }));
  if (options.dtype ? options.dtype == v1::DTYPE_STRING : matrix->IsText())
    return ReadStrings(ReadParquetTable, file, options);
  ABSL_RETURN_IF_ERROR(Catching([&] { return matrix->Survey(); }));
  return TensorSource{matrix->dtype(), matrix->shape(), [matrix](Sink sink) {
                        return Catching([&] { return matrix->Write(sink); });
                      }};
}

}  // namespace tensord::cli
