// What the first pass over a CSV file finds out from its rows.

#ifndef TENSORD_CLIENT_CLI_FILES_CSV_CHECKS_H_
#define TENSORD_CLIENT_CLI_FILES_CSV_CHECKS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "client/cli/files/csv_cells.h"
#include "client/cli/files/csv_layout.h"
#include "client/cli/files/csv_plain.h"
#include "client/cli/files/number.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {

// Finds the number of columns, and refuses ragged rows. Empty cells at the ends
// of all rows are trailing separators, not columns.
class WidthCheck {
 public:
  explicit WidthCheck(const CsvLayout& layout) : layout_(layout) {
    if (layout.header) widest_ = {layout.header->line, layout.header->Width()};
  }

  absl::Status Add(const CsvRow& row) {
    const int64_t width = std::max<int64_t>(row.Width(), 1);
    const int64_t cells = row.cells.size();
    if (layout_.header && width > widest_.cells)
      return Ragged(row, width, widest_);
    if (width > widest_.cells) widest_ = {row.line, width};
    if (narrowest_.line == 0 || cells < narrowest_.cells)
      narrowest_ = {row.line, cells};
    if (cells < widest_.cells) return Ragged(row, cells, widest_);
    if (narrowest_.cells < width) return Ragged(row, width, narrowest_);
    // Where rows end in a separator, "4,5," after "1,2,3," is short.
    if (cells > width && width == widest_.cells) trailing_ = {row.line, width};
    if (width < cells && cells == trailing_.cells)
      return Ragged(row, width, trailing_);
    return absl::OkStatus();
  }

  int64_t width() const { return widest_.cells; }
  // Whether another row of that many cells would change nothing.
  bool settled() const {
    return narrowest_.line > 0 && narrowest_.cells == width();
  }
  bool has_trailing_separators() const { return trailing_.cells == width(); }

 private:
  struct Extent {
    int64_t line = 0;
    int64_t cells = 0;
  };

  absl::Status Ragged(const CsvRow& row, int64_t cells, Extent other) const {
    std::string hint;
    if (layout_.header && other.line == layout_.header->line) {
      hint =
          absl::StrCat("; if that is not a header, pass --skip=", other.line);
    } else if (layout_.delimiter == ',' && cells + other.cells == 3) {
      hint = "; if this is one column with decimal commas, pass --decimal=,";
    }
    return row.Error(
        std::min(cells, other.cells),
        absl::StrCat("this row has ", Count(cells, "cell"), ", but line ",
                     other.line, " has ", other.cells, hint));
  }

  const CsvLayout& layout_;
  Extent widest_;
  Extent narrowest_;
  Extent trailing_;
};

// Reads every cell both with a decimal point and with a decimal comma, until
// the file rules one out.
class NumberCheck {
 public:
  NumberCheck(const CsvLayout& layout, std::optional<char> decimal)
      : layout_(layout), stated_(decimal.has_value()) {
    if (decimal) (*decimal == '.' ? comma_ : point_).possible = false;
  }

  absl::Status Add(const CsvRow& row, int64_t column) {
    const std::string_view cell = row.cells[column];
    const std::optional<NumberKind> kind = KindOf(cell);
    if (kind &&
        (point_.possible != comma_.possible ? point_.possible
                                            : *kind == NumberKind::kInteger)) {
      if (point_.possible) point_.Add(*kind, cell);
      if (comma_.possible) comma_.Add(*kind, cell);
      ++numbers_;
      return absl::OkStatus();
    }
    if (IsMissing(cell)) return absl::OkStatus();
    ++numbers_;
    const bool as_point = point_.Try(cell);
    const bool as_comma = comma_.Try(cell);
    if (!as_point && !as_comma) return NotANumber(row, column);
    if (point_.possible && comma_.possible) {
      if (as_point != as_comma) {
        evidence_ = absl::StrCat(Quote(cell), " in line ", row.line);
      } else if (point_.plain != comma_.plain && doubt_.ok() &&
                 // "1.234" is doubtful only among semicolons, which go with
                 // decimal commas.
                 (!kind || layout_.delimiter == ';')) {
        doubt_ = row.Error(
            column, absl::StrCat(Quote(cell), " is ", point_.plain,
                                 " with --decimal=. and ", comma_.plain,
                                 " with --decimal=, so pass one of them"));
      }
    }
    point_.possible = as_point;
    comma_.possible = as_comma;
    return absl::OkStatus();
  }

  struct Reading {
    void Add(NumberKind kind, std::string_view text) {
      guess.Add(kind, text);
      bools += kind == NumberKind::kBool ? 1 : 0;
    }
    bool Try(std::string_view cell) {
      if (!possible || !Respell(cell, decimal, plain)) return false;
      Add(*KindOf(plain), plain);
      if (plain != cell) respelled = true;
      return true;
    }
    PlainCells SettledIntegers() const {
      if (guess.dtype() == v1::DTYPE_BOOL) return PlainCells::kNone;
      return guess.has_negative_integer() ? PlainCells::kIntegers
                                          : PlainCells::kDigits;
    }

    char decimal;
    bool possible = true;
    bool respelled = false;  // Whether any cell is not in plain spelling.
    int64_t bools = 0;
    DtypeGuess guess;
    std::string plain;
  };

  absl::StatusOr<Reading> Finish() const {
    if (point_.possible && comma_.possible) ABSL_RETURN_IF_ERROR(doubt_);
    return point_.possible ? point_ : comma_;
  }

  int64_t numbers() const { return numbers_; }

  // The cells that would change nothing but that count.
  PlainCells Settled() const {
    if (!point_.possible || numbers_ == 0) return PlainCells::kNone;
    if (!comma_.possible) {
      return KindOf(point_.guess.dtype()) >= NumberKind::kReal
                 ? PlainCells::kReals
                 : point_.SettledIntegers();
    }
    return std::min(point_.SettledIntegers(), comma_.SettledIntegers());
  }

 private:
  absl::Status NotANumber(const CsvRow& row, int64_t column) const {
    const std::string_view cell = row.cells[column];
    if (std::string plain; Respell(cell, point_.possible ? ',' : '.', plain)) {
      return row.Error(
          column, absl::StrCat(Quote(cell), " has another decimal mark than ",
                               stated_ ? "--decimal gives" : evidence_));
    }
    const bool first = row.line == layout_.rows.line();
    return row.Error(
        column, absl::StrCat(
                    Quote(cell), " is not a number; ",
                    first && !layout_.header ? "--header skips a header, " : "",
                    first ? "--skip=N skips the first lines, and " : "",
                    "--columns chooses the columns to read"));
  }

  const CsvLayout& layout_;
  const bool stated_;
  Reading point_ = {.decimal = '.'};
  Reading comma_ = {.decimal = ','};
  std::string evidence_;  // The cell that ruled a reading out.
  absl::Status doubt_;    // The first cell that they read differently.
  int64_t numbers_ = 0;
};

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_CSV_CHECKS_H_
