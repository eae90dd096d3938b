// Reads the data of a CSV file in two passes. The first finds the shape, the
// decimal mark and the dtype, and cuts the rows into blocks. The second
// converts the blocks, a few ahead on other threads.

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/files/csv_decimal.h"
#include "client/cli/files/csv_layout.h"
#include "client/cli/files/in_order.h"
#include "client/cli/files/reader.h"
#include "client/cli/terminal/text.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

constexpr size_t kSkimBytes = 16 << 10;
constexpr int64_t kBlockBytes = 512 << 10;

bool IsDigit(char c) { return static_cast<uint8_t>(c - '0') < 10; }

// The number of lines in `text`, which ends in a line feed; or 0 unless they
// hold only the characters of integers, or of `reals`, in `width` cells on
// average and none empty. The second pass checks the rest.
int64_t CountPlainLines(std::string_view text, char delimiter, int64_t width,
                        bool reals) {
  if (!IsDigit(text[0]) && text[0] != '-') return 0;
  int64_t lines = 0;
  int64_t cells = 0;
  // Without branches, and with counts of one byte, the compiler vectorises it.
  constexpr size_t kRun = 224;
  for (size_t begin = 1; begin < text.size(); begin += kRun) {
    uint8_t line_ends = 0, cell_ends = 0, faults = 0;
    for (size_t i = begin, end = std::min(i + kRun, text.size()); i < end;
         ++i) {
      const char c = text[i];
      const char before = text[i - 1];
      const bool ends_cell = (c == delimiter) | (c == '\n');
      const bool begins_cell = (before == delimiter) | (before == '\n');
      const bool in_number =
          IsDigit(c) | (c == '-') |
          (reals & ((c == '.') | (c == '+') | ((c | 0x20) == 'e')));
      line_ends += c == '\n';
      cell_ends += ends_cell;
      faults |= (!in_number & (begins_cell | !(ends_cell | (c == '\r')))) |
                ((before == '\r') & (c != '\n'));
    }
    if (faults != 0) return 0;
    lines += line_ends;
    cells += cell_ends;
  }
  // An integer of 19 digits may need u64.
  const auto digit = [](char c, bool) { return IsDigit(c); };
  const bool is_long = !reals && std::search_n(text.begin(), text.end(), 19,
                                               true, digit) != text.end();
  return cells == lines * width && !is_long ? lines : 0;
}

// Finds the number of columns, and refuses ragged rows. Empty cells at the ends
// of all rows are trailing separators, not columns.
class WidthCheck {
 public:
  explicit WidthCheck(const std::optional<CsvRow>& header) : fixed_(header) {
    if (header) widest_ = {header->line, header->Width()};
  }

  absl::Status Add(const CsvRow& row) {
    const int64_t width = std::max<int64_t>(row.Width(), 1);
    const int64_t cells = row.cells.size();
    if (width > widest_.cells && !fixed_) widest_ = {row.line, width};
    if (cells < narrowest_.cells) narrowest_ = {row.line, cells};
    if (width > widest_.cells) return Ragged(row, width, widest_);
    if (cells < widest_.cells) return Ragged(row, cells, widest_);
    if (width > narrowest_.cells) return Ragged(row, width, narrowest_);
    // Where rows end in a separator, "4,5," after "1,2,3," is short.
    if (cells > width && width == widest_.cells) trailing_ = {row.line, width};
    if (width < cells && cells == trailing_.cells)
      return Ragged(row, width, trailing_);
    return absl::OkStatus();
  }

  int64_t width() const { return widest_.cells; }
  // Whether another row of that many cells would change nothing.
  bool settled() const { return narrowest_.cells == width(); }

 private:
  struct Extent {
    int64_t line = 0;
    int64_t cells = 0;
  };

  absl::Status Ragged(const CsvRow& row, int64_t cells, Extent other) const {
    std::string hint;
    if (fixed_ && other.line == widest_.line) {
      hint =
          absl::StrCat("; if that is not a header, pass --skip=", other.line);
    } else if (cells + other.cells == 3) {
      hint = "; if this is one column, pass --delimiter=none";
    }
    return row.Error(
        std::min(cells, other.cells),
        absl::StrCat("this row has ", Count(cells, "cell"), ", but line ",
                     other.line, " has ", other.cells, hint));
  }

  bool fixed_;  // By a header.
  Extent widest_;
  Extent narrowest_ = {0, INT64_MAX};
  Extent trailing_;
};

class Sheet {
 public:
  Sheet(InputFile& file, CsvLayout layout, const ReadOptions& options)
      : file_(file),
        layout_(std::move(layout)),
        options_(options),
        widths_(layout_.header),
        marks_(options.csv.decimal, layout_.rows.delimiter) {}

  absl::Status Survey() {
    CsvScanner scanner = layout_.rows;
    blocks_.push_back({scanner});
    const char* unskimmed = scanner.rest.data();
    int64_t empty_rows = 0;  // Since the last row of data.
    CsvRow first_empty;
    int64_t total_line = 0;  // That row's, if it is labelled as a total.
    for (CsvRow row; !scanner.rest.empty();) {
      int64_t rows =
          scanner.rest.data() >= unskimmed ? Skim(scanner, unskimmed) : 0;
      if (rows == 0 && scanner.Next(row)) {
        if (IsComment(row)) {
          ++skipped_;
          continue;
        }
        // A row of separators is kept even at the end.
        if (row.IsEmpty() && !(keeps_empty_rows() && row.cells.size() > 1)) {
          if (empty_rows++ == 0) first_empty = row;
          continue;
        }
        if (!row.IsEmpty()) ABSL_RETURN_IF_ERROR(Explain(row, Check(row)));
        rows = 1;
        total_line =
            absl::EqualsIgnoreCase(row.cells[0], "total") ? row.line : 0;
      }
      if (empty_rows > 0 && !options_.csv.keep_empty_rows)
        return MayBeMissing(first_empty);
      (keeps_empty_rows() ? rows : skipped_) += std::exchange(empty_rows, 0);
      rows_ += rows;
      blocks_.back().rows += rows;
      if (scanner.rest.data() - blocks_.back().start.rest.data() >
          kBlockBytes) {
        blocks_.push_back({scanner});
        file_.DoneBefore(scanner.rest);
      }
    }
    skipped_ += empty_rows;
    if (total_line > 0 && !options_.csv.skip_last_lines)
      return MayBeTotal(total_line);
    return Conclude();
  }

  absl::Status Write(Sink sink) const {
    int64_t rounded_integers = 0;
    ABSL_RETURN_IF_ERROR(
        ConvertInOrder(blocks_, std::bind_front(&Sheet::Convert, this),
                       [&](const Block& block, const Converted& converted) {
                         file_.DoneBefore(block.start.rest);
                         rounded_integers += converted.rounded_integers;
                         return sink(converted.elements);
                       }));
    NoteRoundedIntegers(options_, rounded_integers, dtype());
    return absl::OkStatus();
  }

  v1::Dtype dtype() const {
    return options_.dtype.value_or(reading().guess.dtype());
  }
  std::vector<int64_t> shape() const {
    if (columns_.size() > 1) return {rows_, std::ssize(columns_)};
    return {rows_};
  }

 private:
  struct Block {
    CsvScanner start;
    int64_t rows = 0;
  };
  struct Converted {
    std::string elements;
    int64_t rounded_integers = 0;
  };

  bool keeps_empty_rows() const { return options_.csv.keep_empty_rows == true; }
  bool whole_rows() const {
    return layout_.columns.empty() && layout_.first_column == 0;
  }
  const DecimalMarks::Reading& reading() const { return marks_.reading(); }

  // Among the data, a line is a comment if the user says so, or if it is
  // "# a remark" that cannot be a row: it has too few cells, or no digit to
  // read.
  bool IsComment(const CsvRow& row) const {
    if (!row.text.starts_with('#') || IsMissing(row.cells[0])) return false;
    if (options_.csv.skip_comments) return true;
    return row.text.starts_with("# ") &&
           ((row.cells.size() == 1 && layout_.rows.delimiter != kNoDelimiter) ||
            (whole_rows() && std::ranges::none_of(row.text, IsDigit)));
  }

  // Passes the next lines, and counts them, if they can teach the checks
  // nothing. Sets `end` to the end of those that it looked at.
  int64_t Skim(CsvScanner& scanner, const char*& end) {
    const v1::Dtype so_far = marks_.point.guess.dtype();
    if (!widths_.settled() || numbers_ == 0 || !marks_.point.possible ||
        so_far == v1::DTYPE_BOOL)
      return 0;
    std::string_view text = scanner.rest.substr(0, kSkimBytes);
    if (const size_t last = text.rfind('\n'); last != text.npos)
      text = text.substr(0, last + 1);
    end = text.end();
    if (!text.ends_with('\n')) return 0;
    const int64_t lines = CountPlainLines(
        text, scanner.delimiter, widths_.width(),
        KindOf(so_far) >= NumberKind::kReal && !marks_.comma.possible);
    if (lines == 0) return 0;
    scanner.rest.remove_prefix(text.size());
    scanner.line += lines;
    skimmed_rows_ += lines;
    return lines;
  }

  absl::Status Check(const CsvRow& row) {
    const int64_t cells = row.cells.size();
    for (int64_t i = layout_.first_column; layout_.columns.empty() && i < cells;
         ++i)
      ABSL_RETURN_IF_ERROR(CheckCell(row, i));
    for (const int64_t column : layout_.columns) {
      if (column < cells) ABSL_RETURN_IF_ERROR(CheckCell(row, column));
    }
    return widths_.Add(row);
  }

  absl::Status CheckCell(const CsvRow& row, int64_t column) {
    const std::string_view cell = row.cells[column];
    if (IsMissing(cell)) return absl::OkStatus();
    ++numbers_;
    return marks_.Add(row, column, cell);
  }

  // Adds the flags that would skip the row.
  absl::Status Explain(const CsvRow& row, const absl::Status& status) const {
    if (status.ok()) return status;
    std::string message(status.message());
    if (row.text.starts_with('#')) {
      message += "; --skip_comments skips lines that begin with #";
    } else if (rows_ == 0) {
      absl::StrAppend(&message,
                      layout_.header ? "" : "; --header skips a header",
                      "; --skip=", row.line, " skips the lines up to this one");
    }
    return absl::InvalidArgumentError(message);
  }

  absl::Status Conclude() {
    ABSL_RETURN_IF_ERROR(marks_.CheckSettled());
    if (rows_ == 0) return absl::InvalidArgumentError("it holds no numbers");
    columns_ = layout_.columns;
    for (int64_t i = layout_.first_column;
         layout_.columns.empty() && i < widths_.width(); ++i)
      columns_.push_back(i);
    if (std::ranges::max(columns_) >= widths_.width())
      return absl::InvalidArgumentError(
          "--columns asks for more than its rows hold");
    if (skipped_ > 0)
      options_.note(
          absl::StrCat("skipped ", Count(skipped_, "empty or comment line")));
    if (!marks_.point.possible && !options_.csv.decimal)
      options_.note("read ',' as the decimal mark");
    if (const int64_t missing =
            (rows_ - skimmed_rows_) * std::ssize(columns_) - numbers_;
        missing > 0) {
      (marks_.point.possible ? marks_.point : marks_.comma)
          .guess.Add(NumberKind::kReal, "nan");
      options_.note(
          absl::StrCat("read ", Count(missing, "missing value"), " as NaN"));
    }
    return absl::OkStatus();
  }

  // The second pass, for one block. Thread-safe.
  absl::StatusOr<Converted> Convert(const Block& block) const {
    const v1::Dtype dtype = this->dtype();
    const int size = client::ElementSize(dtype);
    const size_t row_bytes = columns_.size() * size;
    std::string elements(block.rows * row_bytes, '\0');
    std::string all_cells(widths_.width() * size, '\0');
    ElementWriter writer(dtype, options_.dtype.has_value());
    WidthCheck widths = widths_;
    CsvScanner scanner = block.start;
    CsvRow row;
    for (char* to = elements.data(); to != elements.data() + elements.size();) {
      const size_t parsed =
          marks_.point.possible
              ? ParseQuickly(
                    scanner.rest, scanner.delimiter, dtype,
                    {whole_rows() ? to : all_cells.data(), all_cells.size()})
              : 0;
      if (parsed > 0 && scanner.SkipLineOfSize(parsed)) {
        for (size_t i = 0; !whole_rows() && i < columns_.size(); ++i)
          all_cells.copy(to + i * size, size, columns_[i] * size);
      } else {
        if (!scanner.Next(row))
          return absl::DataLossError("it changed while it was read");
        if (IsComment(row) || (row.IsEmpty() && !keeps_empty_rows())) continue;
        if (row.IsEmpty())
          row.cells.resize(widths.width());
        else
          ABSL_RETURN_IF_ERROR(widths.Add(row));
        for (size_t i = 0; i < columns_.size(); ++i)
          ABSL_RETURN_IF_ERROR(
              ConvertCell(row, columns_[i], writer, to + i * size));
      }
      to += row_bytes;
    }
    return Converted{std::move(elements), writer.rounded_integers()};
  }

  absl::Status ConvertCell(const CsvRow& row, int64_t column,
                           ElementWriter& writer, char* element) const {
    std::string_view cell = row.cells[column];
    std::string plain;
    const bool missing = IsMissing(cell);
    if (reading().respelled && Respell(cell, reading().decimal, plain))
      cell = plain;
    absl::Status status = writer.Parse(missing ? "nan" : cell, element);
    if (status.ok()) return status;
    return row.Error(
        column, missing
                    ? "the value is missing, and only a float --dtype has NaN"
                    : status.message());
  }

  InputFile& file_;
  const CsvLayout layout_;
  const ReadOptions& options_;
  WidthCheck widths_;
  DecimalMarks marks_;
  std::vector<Block> blocks_;
  std::vector<int64_t> columns_;
  int64_t rows_ = 0;
  int64_t skimmed_rows_ = 0;
  int64_t numbers_ = 0;  // In the other rows.
  int64_t skipped_ = 0;
};

}  // namespace

absl::StatusOr<TensorSource> ReadCsv(InputFile& file,
                                     const ReadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(CsvLayout layout, FindLayout(file.contents(), options));
  const auto sheet = std::make_shared<Sheet>(file, std::move(layout), options);
  ABSL_RETURN_IF_ERROR(sheet->Survey());
  return TensorSource{sheet->dtype(), sheet->shape(),
                      std::bind_front(&Sheet::Write, sheet)};
}

}  // namespace tensord::cli
