#include "client/cli/files/csv_layout.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/terminal/text.h"
#include "re2/re2.h"

namespace tensord::cli {
namespace {

constexpr int kSampleRows = 200;
constexpr int64_t kSampleBytes = 1 << 20;  // Once there are a few rows.

using Rows = absl::Span<const CsvRow>;
using CellTest = bool (*)(std::string_view);

bool IsNumber(std::string_view cell) {
  std::string plain;
  return Respell(cell, '.', plain) || Respell(cell, ',', plain);
}
bool IsText(std::string_view cell) {
  return !IsMissing(cell) && !IsNumber(cell);
}
bool IsFilled(std::string_view cell) { return !cell.empty(); }
bool IsFraction(std::string_view cell) {
  return IsNumber(cell) && cell.find_first_of(".,eE") != cell.npos;
}
bool IsYear(std::string_view cell) {
  return cell.size() == 4 && KindOf(cell) == NumberKind::kInteger &&
         cell >= "1800" && cell <= "2200";
}

// Text that can be a name, unlike "5%", "$3", "#DIV/0!" or "?": those are
// faulty values.
bool IsName(std::string_view cell) {
  static constexpr LazyRE2 kFaultyValue = {
      R"((?i)[^\pL\pN]*\pN[\pN\pP]*\PN*|#.*[!?]|[-.?]+|n\.[ad]\.|missing|unknown)"};
  static constexpr LazyRE2 kDate = {R"(\d+([-/]\d+)+|\d+\.\d+\.\d+)"};
  return IsText(cell) &&
         (!RE2::FullMatch(cell, *kFaultyValue) || RE2::FullMatch(cell, *kDate));
}

bool Has(const CsvRow& row, CellTest test) {
  return absl::c_any_of(row.cells, test);
}

// The share of a column's values that pass the test; 0 if it has none.
double Share(Rows rows, int64_t column, CellTest test) {
  int values = 0;
  double passed = 0;
  for (const CsvRow& row : rows) {
    if (column >= row.cells.size() || IsMissing(row.cells[column])) continue;
    ++values;
    if (test(row.cells[column])) ++passed;
  }
  return passed / std::max(values, 1);
}

// Whether the cells are 0, 1, 2 and so on, as pandas labels rows and columns.
bool CountsFromZero(absl::Span<const std::string_view> cells) {
  for (int64_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != absl::StrCat(i)) return false;
  }
  return !cells.empty();
}

bool HasCommentMark(const CsvRow& row) {
  const std::string_view line = absl::StripLeadingAsciiWhitespace(row.text);
  if (!line.starts_with('#'))
    return line.starts_with('%') || line.starts_with("//");
  // A spreadsheet's errors, such as #N/A and #REF!, are values.
  const std::string_view cell = row.cells[0];
  return !IsMissing(cell) && (absl::StrContains(cell, ' ') ||
                              !absl::StrContains("!?", cell.back()));
}

// The delimiter that makes the most rows of nothing but numbers.
char BestDelimiter(const CsvScanner& start, const CsvOptions& options) {
  char best = kNoDelimiter;
  std::tuple<int64_t, bool, int64_t> best_score;
  for (const char delimiter : {'\t', ';', '|', ',', kSpaces}) {
    int64_t clean_rows = 0;
    int64_t numbers = 0;
    for (const CsvRow& row : SampleRows(start, delimiter, options)) {
      if (row.cells.size() < 2) continue;
      if (delimiter == options.decimal && !absl::StrContains(row.text, '"'))
        continue;
      numbers += absl::c_count_if(row.cells, IsFilled) -
                 absl::c_count_if(row.cells, IsText);
      if (!Has(row, IsText)) ++clean_rows;
    }
    // Spaces also pad cells and set off thousands, so they lose a tie.
    const std::tuple score(clean_rows, delimiter != kSpaces, numbers);
    if (clean_rows + numbers > 0 && score > best_score) {
      best = delimiter;
      best_score = score;
    }
  }
  if (std::get<0>(best_score) > 0) return best;
  // If only a title can be split, there is one column.
  const auto has_text = [](const CsvRow& row) { return Has(row, IsText); };
  return absl::c_all_of(SampleRows(start, kNoDelimiter, options), has_text)
             ? best
             : kNoDelimiter;
}

// A comma or a space may also stand inside one number, as in "1,5" and "1 234".
absl::StatusOr<char> ChooseDelimiter(const CsvScanner& start,
                                     const ReadOptions& options) {
  const char delimiter = BestDelimiter(start, options.csv);
  const bool spaces = delimiter == kSpaces;
  if (!spaces && delimiter != ',') return delimiter;
  const std::vector<CsvRow> rows = SampleRows(start, delimiter, options.csv);
  const CsvRow* above = nullptr;
  const CsvRow* split = nullptr;
  std::set<int64_t> widths;
  // "1,05" has a leading zero, "1.234,56" another mark, and "1 234" a short
  // lead.
  static constexpr LazyRE2 kSignsOfOne = {
      R"([ ,]0\d|[^\d\s,eE+-]|^\s*-?\d\d? \d)"};
  bool signs_of_one = false;
  for (const CsvRow& row : rows) {
    if (Has(row, IsText)) {
      if (widths.empty() && !HasCommentMark(row)) above = &row;
      continue;
    }
    widths.insert(row.cells.size());
    if (row.cells.size() == 1) continue;
    if (!IsNumber(absl::StripAsciiWhitespace(row.text))) return delimiter;
    if (split == nullptr) split = &row;
    signs_of_one |= RE2::PartialMatch(row.text, *kSignsOfOne);
  }
  if (split == nullptr ||
      (!spaces && above && above->Width() == split->Width()))
    return delimiter;
  const bool one_name = above && above->cells.size() == 1;
  if (spaces && (widths.size() > 1 || (one_name && signs_of_one &&
                                       above->line + 1 == split->line))) {
    options.note("read one number a line; --delimiter=space reads several");
    return kNoDelimiter;
  }
  const std::string_view for_one =
      spaces ? "--delimiter=none reads one"
             : "--delimiter=none reads one, with --decimal=, or --decimal=.";
  if (!one_name && !signs_of_one) {
    options.note(absl::StrCat("read several numbers a line; ", for_one));
    return delimiter;
  }
  return split->Error(
      0, absl::StrCat(Quote(split->text),
                      " may be one number or several; --delimiter=",
                      spaces ? "space" : ",", " reads several, and ", for_one));
}

// Divides the sample into what stands above the data, and the data.
class Division {
 public:
  Division(Rows rows, char delimiter, const ReadOptions& options)
      : rows_(rows), options_(options), spaces_(delimiter == kSpaces) {
    // The table is as wide as most rows with numbers are.
    std::map<int64_t, std::pair<int, int64_t>> count_and_width;
    std::pair<int, int64_t> usual = {0, rows.back().Width()};
    for (const CsvRow& row : rows) {
      if (!Has(row, IsNumber) || HasCommentMark(row)) continue;
      auto& [count, width] = count_and_width[row.cells.size()];
      width = std::max(width, row.Width());
      if (++count >= usual.first) usual = {count, width};
    }
    width_ = usual.second;
    positions_ = ChooseColumns(options.columns, {}, width_);
  }

  absl::Status Run() {
    if (options_.csv.header != false) FindHeader();
    if (header_ != nullptr) return absl::OkStatus();
    while (first_ < rows_.size() && IsAboveData(rows_[first_])) ++first_;
    ABSL_RETURN_IF_ERROR(ReclaimComments());
    if (first_ == rows_.size() || options_.csv.header == false)
      return absl::OkStatus();
    const CsvRow& row = rows_[first_];
    Verdict verdict = JudgeFirstRow();
    // "--columns=2019" is a sign of a header, unless there is such a position.
    if (!positions_.ok() && Names(row))
      verdict = verdict == kData ? kDoubtful : kHeader;
    if (verdict == kDoubtful && !options_.csv.header) {
      return row.Error(0,
                       "this line may be data or a header; say which with "
                       "--no_header or --header");
    }
    // NumPy writes a header as a comment.
    if (verdict == kData && options_.csv.header && CouldBeData(row) &&
        first_ > 0 && last_above()->Width() == width_) {
      return row.Error(
          0, absl::StrCat("the header may be this line or the comment above "
                          "it; say which with --skip=",
                          row.line - 1, " or by leaving out --header"));
    }
    if (verdict == kHeader || options_.csv.header) header_ = &rows_[first_++];
    return absl::OkStatus();
  }

  const CsvRow* header() const { return header_; }
  Rows data() const { return rows_.subspan(first_); }
  const CsvRow* last_above() const {
    return first_ > 0 ? &rows_[first_ - 1] : nullptr;
  }
  int64_t width() const { return width_; }

 private:
  enum Verdict { kData, kDoubtful, kHeader };

  bool chosen() const { return !options_.columns.empty(); }
  // Every column may be, until a header has resolved the chosen names.
  bool IsRead(int64_t column) const {
    return !chosen() || !positions_.ok() ||
           absl::c_contains(*positions_, column);
  }
  // Whether a cell that is read passes the test.
  bool Reads(const CsvRow& row, CellTest test) const {
    for (int64_t i = 0; i < row.cells.size(); ++i) {
      if (test(row.cells[i]) && IsRead(i)) return true;
    }
    return false;
  }
  bool CouldBeData(const CsvRow& row) const {
    return !Reads(row, IsText) && Reads(row, IsFilled);
  }
  // Whether --columns would make sense with this row as the header.
  bool Names(const CsvRow& row) const {
    return ChooseColumns(options_.columns, row.cells, row.Width()).ok();
  }

  bool IsHeader(const CsvRow& row) const {
    if (absl::IsNotFound(positions_.status()) && Names(row))
      return HasCommentMark(row) ? row.Width() == width_
                                 : row.Width() >= width_;
    if (HasCommentMark(row) || Has(row, IsNumber) || !Reads(row, IsName))
      return false;
    // "about 1.5" is a faulty value, and any sentence splits at its spaces.
    if (width_ == 1 && absl::c_any_of(absl::StrSplit(row.text, ' '), IsNumber))
      return false;
    return row.Width() == width_ || (row.Width() > 1 && !spaces_);
  }

  // Takes the first header. That was only a title if it is too narrow, if a
  // later one has the chosen names, or if a later one has a name in every
  // column.
  void FindHeader() {
    for (size_t i = 0; i < rows_.size(); ++i) {
      const CsvRow& row = rows_[i];
      if (IsHeader(row) &&
          (!header_ || header_->Width() < width_ ||
           (!Names(*header_) && Names(row)) ||
           (!chosen() && row.Width() == width_ &&
            absl::c_all_of(absl::MakeSpan(row.cells).first(width_), IsName)))) {
        header_ = &row;
        first_ = i + 1;
      } else if (!HasCommentMark(row) &&
                 (IsNumber(row.cells[0]) || CouldBeData(row))) {
        return;
      }
    }
  }

  // Whether a row above a table without a header is a comment or a title.
  bool IsAboveData(const CsvRow& row) const {
    if (HasCommentMark(row)) return true;
    if (!IsName(row.cells[0])) return false;
    if (spaces_ && !Has(row, IsNumber)) return row.Width() != width_;
    if (chosen()) return row.cells.size() == 1 && width_ > 1;
    return row.cells.size() < width_ || (row.Width() == 1 && width_ > 1);
  }

  // What looks like a comment may be a row: "#python,20" is, above other tags.
  absl::Status ReclaimComments() {
    const bool above_text = Share(data(), 0, IsNumber) == 0;
    for (size_t i = 0; i < first_; ++i) {
      const CsvRow& row = rows_[i];
      if (row.cells.size() < width_ || row.Width() > width_ ||
          Reads(row, IsText))
        continue;
      const bool is_tag = above_text && row.cells[0].size() > 1 &&
                          !absl::StrContains(row.cells[0], ' ');
      if (!is_tag && (options_.csv.header == true || !Reads(row, IsFilled)))
        continue;
      if (is_tag || options_.csv.header == false) {
        first_ = i;
        break;
      }
      return row.Error(0,
                       absl::StrCat("this line may be data or a comment; say "
                                    "which with --no_header or --skip=",
                                    rows_[first_ - 1].line));
    }
    return absl::OkStatus();
  }

  // A header can hold numbers: pandas' 0, 1, 2, years, or integers above
  // fractions. Pandas leaves the corner above its index empty, unless that has
  // a name.
  Verdict JudgeFirstRow() const {
    const CsvRow& row = rows_[first_];
    const Rows below = rows_.subspan(first_ + 1);
    std::vector<std::string_view> labels;
    bool years = true, above_fractions = true;     // Every label is.
    bool any_fractions = false, any_text = false;  // A whole column is.
    bool read_name = false, unread_name = false;   // One is above numbers.
    for (int64_t i = 0; i < row.cells.size(); ++i) {
      any_text |= Share(below, i, IsText) == 1;
      if (IsName(row.cells[i]) && Share(below, i, IsNumber) > 0.5)
        (IsRead(i) ? read_name : unread_name) = true;
      if (!IsNumber(row.cells[i])) continue;
      labels.push_back(row.cells[i]);
      years &= IsYear(row.cells[i]) && Share(below, i, IsYear) < 0.5;
      above_fractions &= Share(below, i, IsFraction) >= 0.5;
      any_fractions |= Share(below, i, IsFraction) == 1;
    }
    const bool several = labels.size() > 1;
    const bool no_corner = row.cells[0].empty() && !below.empty();
    std::vector<std::string_view> index;
    for (const CsvRow& other : below) index.push_back(other.cells[0]);
    const bool named_rows = no_corner && Share(below, 0, IsText) == 1;
    const bool indexed = no_corner && CountsFromZero(index);
    if (named_rows && IsRead(0)) return kHeader;
    if (CountsFromZero(labels)) {
      if (indexed || (no_corner && (any_text || any_fractions)) ||
          (several && IsName(row.cells[0]) && (read_name || unread_name))) {
        return kHeader;
      }
      if (no_corner || any_fractions || (several && any_text)) return kDoubtful;
      if (several && !options_.csv.header)
        options_.note(absl::StrCat("read line ", row.line,
                                   " as data; --header skips it"));
    }
    if (unread_name || (indexed && index.size() > 1) || named_rows)
      return kDoubtful;
    if (labels.empty() || below.empty()) return kData;
    const bool distinct =
        std::set(labels.begin(), labels.end()).size() == labels.size();
    const bool integers = absl::c_all_of(labels, [](std::string_view cell) {
      return KindOf(cell) == NumberKind::kInteger;
    });
    return years || (several && distinct && integers && above_fractions)
               ? kDoubtful
               : kData;
  }

  const Rows rows_;
  const ReadOptions& options_;
  const bool spaces_;
  int64_t width_;
  // Of the chosen columns, unless it takes a header to tell.
  absl::StatusOr<std::vector<int64_t>> positions_;
  const CsvRow* header_ = nullptr;
  size_t first_ = 0;  // The first row of data.
};

}  // namespace

std::vector<CsvRow> SampleRows(CsvScanner scanner, char delimiter,
                               const CsvOptions& options) {
  scanner.delimiter = delimiter;
  const char* const start = scanner.rest.data();
  std::vector<CsvRow> rows;
  int count = 0;
  for (CsvRow row; count < kSampleRows && scanner.Next(row);) {
    if (row.IsEmpty()) continue;
    if (!HasCommentMark(row))
      ++count;
    else if (options.skip_comments && row.text.starts_with('#'))
      continue;
    rows.push_back(row);
    if (rows.size() >= 5 && row.text.data() - start > kSampleBytes) break;
  }
  return rows;
}

CsvStart FindStart(std::string_view text, const CsvOptions& options) {
  for (int64_t i = 0; i < options.skip_last_lines && !text.empty(); ++i) {
    text = absl::StripTrailingAsciiWhitespace(text);
    text = text.substr(0, text.find_last_of("\r\n") + 1);
  }
  CsvScanner scanner = {text};
  while (scanner.line <= options.skip_lines && !scanner.rest.empty())
    scanner.SkipLine();
  std::optional<char> delimiter = options.delimiter;
  // Excel's way to name the delimiter.
  if (const std::string_view line = CsvScanner(scanner).SkipLine();
      line.size() == 5 && absl::StartsWithIgnoreCase(line, "sep=")) {
    delimiter = delimiter.value_or(scanner.SkipLine().back());
  }
  return {scanner, delimiter};
}

absl::StatusOr<CsvLayout> FindLayout(std::string_view text,
                                     const ReadOptions& options) {
  auto [scanner, delimiter] = FindStart(text, options.csv);
  const int64_t first_line = options.csv.skip_lines + 1;
  if (!delimiter) {
    ABSL_ASSIGN_OR_RETURN(delimiter, ChooseDelimiter(scanner, options));
  }
  scanner.delimiter = *delimiter;
  const std::vector<CsvRow> rows = SampleRows(scanner, *delimiter, options.csv);
  if (rows.empty()) return absl::InvalidArgumentError("it holds no numbers");
  Division division(rows, *delimiter, options);
  ABSL_RETURN_IF_ERROR(division.Run());
  if (division.data().empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it holds no numbers in lines ", first_line, " to ", rows.back().line,
        ", the last of which is ", Quote(rows.back().text)));
  }

  const CsvRow* const header = division.header();
  CsvRow row;
  while (division.last_above() && row.line < division.last_above()->line)
    scanner.Next(row);
  // A spreadsheet that pads its title with separators pads blank lines too.
  const CsvRow* const title = header ? nullptr : division.last_above();
  const bool padded = title && title->cells.back().empty() &&
                      !HasCommentMark(*title) &&
                      options.csv.keep_empty_rows != true;
  // In a single column, a blank line may be the first value, and missing.
  if (division.width() > 1 ||
      !(header || options.csv.keep_empty_rows == true)) {
    for (CsvScanner ahead = scanner; ahead.Next(row) && row.IsEmpty() &&
                                     (padded || row.cells.size() == 1);) {
      scanner = ahead;
    }
  }
  if (const int64_t lines = (header ? header->line : scanner.line) - first_line;
      lines > 0) {
    options.note(absl::StrCat("skipped ", Count(lines, "line"), " above the ",
                              header ? "header" : "data"));
  }
  CsvLayout layout = {scanner};
  int64_t width = header ? header->Width() : 0;
  for (const CsvRow& data : division.data())
    width = std::max(width, data.Width());
  if (header) {
    layout.header = *header;
    options.note(absl::StrCat("skipped the header in line ", header->line, ": ",
                              Quote(header->text)));
  }
  ABSL_ASSIGN_OR_RETURN(
      layout.columns,
      ChooseColumns(options.columns, layout.header.value_or(CsvRow()).cells,
                    width));
  if (layout.columns.empty() && header && header->Width() > 1 &&
      (header->cells[0].empty() || header->cells[0] == "Unnamed: 0")) {
    layout.first_column = 1;
    options.note(
        "skipped the first column, an index without a name; --columns=: keeps "
        "it");
  }
  return layout;
}

}  // namespace tensord::cli
