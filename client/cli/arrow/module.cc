#include "client/cli/arrow/module.h"

#include <algorithm>
#include <memory>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "arrow/array.h"
#include "arrow/chunked_array.h"
#include "arrow/csv/parser.h"
#include "arrow/io/memory.h"
#include "arrow/scalar.h"
#include "arrow/util/key_value_metadata.h"
#include "client/cli/files/csv_rows.h"
#include "client/cli/terminal/text.h"
#include "nlohmann/json.hpp"
#include "parquet/arrow/reader.h"
#include "parquet/exception.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

bool SplitRow(std::string_view text, char delimiter,
              std::vector<std::string_view>& cells) {
  // Arrow sees a quote only at the very start of a cell, so one that follows a
  // space changes places with it.
  const std::string mark(1, delimiter);
  const std::string row =
      absl::StrReplaceAll(text, {{mark + R"( ")", mark + R"(" )"},
                                 {mark + R"( "")", mark + R"( "")"}}) +
      "\n";
  arrow::csv::BlockParser parser({.delimiter = delimiter}, /*num_cols=*/-1,
                                 /*first_row=*/-1, /*max_num_rows=*/1);
  uint32_t parsed = 0;
  if (!parser.Parse(row, &parsed).ok() || parsed != row.size()) return false;
  std::vector<std::string_view> found;
  const auto add = [&](const uint8_t* data, uint32_t size, bool quoted) {
    if (quoted) size += 2 + std::count(data, data + size, '"');
    const std::string_view cell = text.substr(0, size);
    // Arrow lets text follow a closing quote.
    if (quoted && (cell.size() != size ||
                   !absl::StripTrailingAsciiWhitespace(cell).ends_with('"'))) {
      return arrow::Status::Invalid("a quote is misplaced");
    }
    if (size > 0 || delimiter != kSpaces) found.push_back(cell);
    text.remove_prefix(std::min(cell.size() + 1, text.size()));
    return arrow::Status::OK();
  };
  if (!parser.VisitLastRow(add).ok()) return false;
  cells = std::move(found);
  return true;
}

// The dtype for values of this type, if they are numbers.
std::optional<v1::Dtype> DtypeOf(const arrow::DataType& type) {
  if (type.id() == arrow::Type::HALF_FLOAT) return v1::DTYPE_F16;
  if (type.id() == arrow::Type::FLOAT) return v1::DTYPE_F32;
  if (type.id() == arrow::Type::DOUBLE || type.id() == arrow::Type::NA ||
      arrow::is_decimal(type.id())) {
    return v1::DTYPE_F64;
  }
  return client::DtypeFromName(type.name());
}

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
  absl::Status Error(int64_t row, std::string_view message) const {
    return absl::InvalidArgumentError(
        absl::StrCat("row ", row, " of column ", Quote(name), ": ", message));
  }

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

// Reads the chosen columns side by side, some rows at a time. Its methods throw
// what Parquet throws.
class ParquetTable {
 public:
  ParquetTable(InputFile& file, const ReadOptions& options)
      : file_(file), options_(options) {}

  absl::Status Survey() {
    parquet::ReaderProperties properties;
    properties.set_page_checksum_verification(true);
    parquet::arrow::FileReaderBuilder builder;
    PARQUET_THROW_NOT_OK(
        builder.Open(std::make_shared<arrow::io::BufferReader>(
                         std::make_shared<arrow::Buffer>(file_.contents())),
                     properties));
    PARQUET_ASSIGN_OR_THROW(reader_, builder.Build());
    const auto metadata = reader_->parquet_reader()->metadata();
    rows_ = metadata->num_rows();
    absl::int128 in_groups = 0;
    for (int i = 0; i < metadata->num_row_groups(); ++i)
      in_groups += metadata->RowGroup(i)->num_rows();
    if (in_groups != rows_)
      throw parquet::ParquetException("its counts of rows disagree");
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
    std::vector<std::unique_ptr<parquet::arrow::ColumnReader>> readers;
    for (const Column& column : columns_)
      PARQUET_THROW_NOT_OK(
          reader_->GetColumn(column.index, &readers.emplace_back()));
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
            return columns_[c].Error(first + row, status.message());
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
    std::shared_ptr<arrow::Schema> schema;
    PARQUET_THROW_NOT_OK(reader_->GetSchema(&schema));
    std::vector<std::string_view> names;
    for (const auto& field : schema->fields()) names.push_back(field->name());
    ABSL_ASSIGN_OR_RETURN(std::vector<int64_t> chosen,
                          ChooseColumns(options_.columns, names, names.size()));
    const auto notes =
        reader_->parquet_reader()->metadata()->key_value_metadata();
    nlohmann::json pandas =
        nlohmann::json::parse(notes ? notes->Get("pandas").ValueOr("") : "",
                              nullptr, /*allow_exceptions=*/false);
    const nlohmann::json& index =
        pandas.is_object() ? pandas["index_columns"] : pandas;
    for (int64_t i = 0; options_.columns.empty() && i < names.size(); ++i) {
      if (std::count(index.begin(), index.end(), names[i]) == 0) {
        chosen.push_back(i);
      } else {
        options_.note(
            absl::StrCat("skipped ", Quote(names[i]),
                         ", which is pandas' index; --columns=: keeps it"));
      }
    }
    if (chosen.empty()) return absl::InvalidArgumentError("it has no columns");
    for (const int i : chosen) {
      const arrow::DataType& type = *schema->field(i)->type();
      const bool is_list = arrow::is_list(type.id());
      const auto dtype = DtypeOf(is_list ? *type.field(0)->type() : type);
      if (!dtype) {
        return absl::InvalidArgumentError(absl::StrCat(
            "column ", Quote(names[i]), " holds ", Quote(type.ToString()),
            ", not numbers; --columns chooses the columns to read"));
      }
      columns_.push_back({i, std::string(names[i]), is_list, *dtype});
    }
    return absl::OkStatus();
  }

  // Finds the length of the column's lists, and returns the dtype that it
  // needs, which for NaN is a float.
  v1::Dtype Inspect(Column& column) const {
    std::unique_ptr<parquet::arrow::ColumnReader> reader;
    PARQUET_THROW_NOT_OK(reader_->GetColumn(column.index, &reader));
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
    std::shared_ptr<arrow::ChunkedArray> batch;
    PARQUET_THROW_NOT_OK(reader.NextBatch(rows, &batch));
    if (batch->num_chunks() != 1 || batch->length() != rows)
      throw parquet::ParquetException("a column lacks some of its rows");
    PARQUET_THROW_NOT_OK(batch->ValidateFull());
    return {batch->chunk(0), column.is_list};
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
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::vector<Column> columns_;
  v1::Dtype dtype_ = v1::DTYPE_BOOL;
  int64_t rows_ = 0;
  int64_t width_ = 0;
};

absl::Status Catching(absl::FunctionRef<absl::Status()> work) {
  try {
    return work();
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("this is not Parquet, or it is damaged: ",
                     absl::StripAsciiWhitespace(Prefix(error.what(), 200))));
  }
}

absl::StatusOr<TensorSource> ReadParquet(InputFile& file,
                                         const ReadOptions& options) {
  const auto table = std::make_shared<ParquetTable>(file, options);
  ABSL_RETURN_IF_ERROR(Catching([&] { return table->Survey(); }));
  return TensorSource{table->dtype(), table->shape(), [table](Sink sink) {
                        return Catching([&] { return table->Write(sink); });
                      }};
}

}  // namespace

extern "C" const ArrowModule kArrowModule = {SplitRow, ReadParquet};

}  // namespace tensord::cli
