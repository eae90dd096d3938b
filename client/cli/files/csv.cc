// Reads CSV in two passes. The first finds the shape, the decimal mark and the
// dtype, and cuts the file into blocks of rows. The second converts the blocks,
// a few ahead on other threads.

#include <algorithm>
#include <deque>
#include <future>
#include <memory>
#include <numeric>
#include <thread>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/files/csv_checks.h"
#include "client/cli/files/reader.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

// The first block is small, because the way to skim the others comes from it.
constexpr int64_t kFirstBlockBytes = 4 << 10;
constexpr int64_t kBlockBytes = 512 << 10;
constexpr unsigned kMostBlocksAhead = 8;

// The rows of data, without empty rows and comments.
struct DataRows {
  bool Next(CsvRow& row) {
    for (;; ++skipped) {
      if (IsCommentAmongRows(scanner.rest())) {
        scanner.SkipLine();
        continue;
      }
      if (!scanner.Next(row)) return false;
      if (!IsSkippedAsEmpty(row, options)) return true;
      if (row.cells.size() > 1) ++skipped_with_separators;
    }
  }

  const CsvOptions& options;
  CsvScanner scanner;
  int64_t skipped = 0;
  int64_t skipped_with_separators = 0;
};

struct Block {
  std::string_view text;
  int64_t line;
  int64_t rows = 0;
  bool skimmed = false;  // Its rows have been counted, but not checked.
};

struct Checks {
  absl::Status Add(const CsvRow& row) {
    const int64_t cells = row.cells.size();
    for (int64_t i = layout.first_column; layout.columns.empty() && i < cells;
         ++i)
      ABSL_RETURN_IF_ERROR(numbers.Add(row, i));
    for (const int64_t column : layout.columns) {
      if (column < cells) ABSL_RETURN_IF_ERROR(numbers.Add(row, column));
    }
    return widths.Add(row);
  }

  const CsvLayout& layout;
  WidthCheck widths;
  NumberCheck numbers;
};

struct Converted {
  std::string elements;
  int64_t rounded_integers = 0;
};

class Sheet {
 public:
  Sheet(CsvLayout layout, const ReadOptions& options)
      : layout_(std::move(layout)),
        options_(options),
        checks_{layout_, WidthCheck(layout_), {layout_, options.csv.decimal}} {}
  Sheet(const Sheet&) = delete;

  // The first pass.
  absl::Status Survey(InputFile& file) {
    DataRows rows = {options_.csv, layout_.rows};
    for (int64_t bytes = kFirstBlockBytes; !rows.scanner.rest().empty();
         bytes = std::min(2 * bytes, kBlockBytes)) {
      file.DoneBefore(rows.scanner.rest());
      Block block = Skim(rows.scanner, bytes);
      if (!block.skimmed) {
        ABSL_ASSIGN_OR_RETURN(block, Check(rows, bytes));
      }
      if (block.rows > 0) blocks_.push_back(block);
      rows_ += block.rows;
      if (block.skimmed) skimmed_rows_ += block.rows;
    }
    ABSL_ASSIGN_OR_RETURN(reading_, checks_.numbers.Finish());
    columns_ = layout_.columns;
    if (columns_.empty()) {
      columns_.resize(checks_.widths.width() - layout_.first_column);
      std::iota(columns_.begin(), columns_.end(), layout_.first_column);
    }
    if (missing() > 0) reading_.guess.Add(NumberKind::kReal, "nan");
    Report(rows);
    return absl::OkStatus();
  }

  // The second pass, for one block, in the memory of `spare`. Thread-safe.
  absl::StatusOr<Converted> Convert(const Block& block,
                                    std::string spare) const {
    const int size = client::ElementSize(dtype());
    Converted converted = {std::move(spare)};
    converted.elements.resize(block.rows * columns_.size() * size);
    if (block.skimmed &&
        ParsePlainLines(LinesOf(block.text), layout_.first_column, dtype(),
                        absl::MakeSpan(converted.elements))) {
      return converted;
    }
    DataRows rows = {options_.csv, {block.text, layout_.delimiter, block.line}};
    ElementWriter writer(dtype(), options_.dtype.has_value());
    Checks checks = checks_;
    std::string plain;
    char* element = converted.elements.data();
    CsvRow row;
    for (int64_t i = 0; i < block.rows; ++i) {
      if (!rows.Next(row)) row.cells.clear();
      if (block.skimmed) ABSL_RETURN_IF_ERROR(checks.Add(row));
      for (const int64_t column : columns_) {
        ABSL_RETURN_IF_ERROR(ConvertCell(row, column, writer, plain, element));
        element += size;
      }
    }
    converted.rounded_integers = writer.rounded_integers();
    return converted;
  }

  const std::vector<Block>& blocks() const { return blocks_; }
  v1::Dtype dtype() const {
    return options_.dtype.value_or(reading_.guess.dtype());
  }
  std::vector<int64_t> shape() const {
    if (columns_.size() > 1) return {rows_, std::ssize(columns_)};
    return {rows_};
  }

 private:
  PlainLines LinesOf(std::string_view text) const {
    return {text, layout_.delimiter, checks_.widths.width()};
  }

  // Passes about `bytes` of lines, if they could teach the checks nothing.
  Block Skim(CsvScanner& scanner, int64_t bytes) const {
    const std::string_view rest = scanner.rest();
    const size_t last = rest.substr(0, bytes).rfind('\n');
    if (last == rest.npos || !layout_.columns.empty() ||
        !checks_.widths.settled())
      return {};
    const std::string_view text = rest.substr(0, last + 1);
    const int64_t rows =
        CountPlainLines(LinesOf(text), checks_.numbers.Settled());
    if (rows == 0) return {};
    const Block block = {text, scanner.line(), rows, /*skimmed=*/true};
    scanner = CsvScanner(rest.substr(text.size()), layout_.delimiter,
                         block.line + rows);
    return block;
  }

  absl::StatusOr<Block> Check(DataRows& rows, int64_t bytes) {
    const std::string_view rest = rows.scanner.rest();
    Block block = {.line = rows.scanner.line()};
    for (CsvRow row;
         rest.size() - rows.scanner.rest().size() < bytes && rows.Next(row);
         ++block.rows) {
      ABSL_RETURN_IF_ERROR(checks_.Add(row));
    }
    block.text = rest.substr(0, rest.size() - rows.scanner.rest().size());
    return block;
  }

  int64_t missing() const {
    return (rows_ - skimmed_rows_) * std::ssize(columns_) -
           checks_.numbers.numbers();
  }

  void Report(const DataRows& rows) const {
    const auto& note = options_.note;
    for (const std::string& line : layout_.notes) note(line);
    if (rows.skipped > 0) {
      note(absl::StrCat(
          "skipped ", Count(rows.skipped, "empty or comment line"),
          rows.skipped_with_separators > 0
              ? "; --keep_empty_rows reads those with separators as NaN"
              : ""));
    }
    if (checks_.widths.has_trailing_separators())
      note("ignored the empty cells at the ends of the rows");
    if (reading_.respelled && !options_.csv.decimal) {
      note(absl::StrCat("read '", std::string(1, reading_.decimal),
                        "' as the decimal mark"));
    }
    if (missing() > 0)
      note(absl::StrCat("read ", Count(missing(), "missing value"), " as NaN"));
    if (reading_.bools > 0 && reading_.guess.dtype() != v1::DTYPE_BOOL)
      note("read true as 1 and false as 0");
  }

  absl::Status ConvertCell(const CsvRow& row, int64_t column,
                           ElementWriter& writer, std::string& plain,
                           char* element) const {
    if (column >= row.cells.size())
      return row.Error(column, "the file changed while it was read");
    std::string_view cell = row.cells[column];
    const bool missing =
        cell.empty() || (!absl::ascii_isdigit(cell.back()) && IsMissing(cell));
    if (missing) {
      cell = "nan";
    } else if (reading_.respelled && Respell(cell, reading_.decimal, plain)) {
      cell = plain;
    }
    absl::Status status = writer.Parse(cell, element);
    if (status.ok()) return status;
    return row.Error(
        column, missing
                    ? "the value is missing, and only a float --dtype has NaN"
                    : status.message());
  }

  const CsvLayout layout_;
  const ReadOptions& options_;
  Checks checks_;
  std::vector<Block> blocks_;
  int64_t rows_ = 0;
  int64_t skimmed_rows_ = 0;
  std::vector<int64_t> columns_;
  NumberCheck::Reading reading_ = {};
};

// Hands out the blocks' elements in order.
class BlockStream {
 public:
  BlockStream(InputFile& file, std::unique_ptr<const Sheet> sheet,
              const ReadOptions& options)
      : file_(file), options_(options), sheet_(std::move(sheet)) {}

  absl::Status operator()(absl::Span<char> chunk) {
    while (!chunk.empty()) {
      if (used_ == current_.size()) ABSL_RETURN_IF_ERROR(TakeBlock());
      const size_t copied = current_.copy(chunk.data(), chunk.size(), used_);
      used_ += copied;
      chunk.remove_prefix(copied);
    }
    return absl::OkStatus();
  }

 private:
  absl::Status TakeBlock() {
    const std::vector<Block>& blocks = sheet_->blocks();
    if (taken_ == blocks.size())
      return absl::InvalidArgumentError("it has no more elements");
    file_.DoneBefore(blocks[taken_].text);
    while (ahead_.size() <= threads_ &&
           taken_ + ahead_.size() < blocks.size()) {
      ahead_.push_back(std::async(&Sheet::Convert, sheet_.get(),
                                  blocks[taken_ + ahead_.size()],
                                  std::exchange(current_, {})));
    }
    absl::StatusOr<Converted> converted = ahead_.front().get();
    ahead_.pop_front();
    ++taken_;
    ABSL_RETURN_IF_ERROR(converted.status());
    current_ = std::move(converted->elements);
    used_ = 0;
    rounded_integers_ += converted->rounded_integers;
    if (taken_ == blocks.size())
      NoteRoundedIntegers(options_, rounded_integers_, sheet_->dtype());
    return absl::OkStatus();
  }

  InputFile& file_;
  const ReadOptions& options_;
  const size_t threads_ =
      std::min(std::thread::hardware_concurrency(), kMostBlocksAhead);
  std::unique_ptr<const Sheet> sheet_;
  // Destroying these waits for them, so they go before the sheet.
  std::deque<std::future<absl::StatusOr<Converted>>> ahead_;
  size_t taken_ = 0;
  std::string current_;
  size_t used_ = 0;
  int64_t rounded_integers_ = 0;
};

}  // namespace

absl::StatusOr<TensorSource> ReadCsv(InputFile& file,
                                     const ReadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(CsvLayout layout,
                        FindLayout(file.contents(), options.csv));
  auto sheet = std::make_unique<Sheet>(std::move(layout), options);
  ABSL_RETURN_IF_ERROR(sheet->Survey(file));
  TensorSource source = {.dtype = sheet->dtype(), .shape = sheet->shape()};
  source.read = BlockStream(file, std::move(sheet), options);
  return source;
}

}  // namespace tensord::cli
