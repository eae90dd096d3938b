#include "client/cli/files/csv_layout.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {
namespace {

constexpr int kSampleRows = 200;
constexpr int64_t kSampleBytes = 1 << 20;  // Once there are a few rows.

using Rows = absl::Span<const CsvRow>;

bool IsNumber(std::string_view cell) {
  std::string plain;
  return Respell(cell, '.', plain) || Respell(cell, ',', plain);
}
bool IsText(std::string_view cell) {
  return !IsMissing(cell) && !IsNumber(cell);
}
bool IsEmpty(std::string_view cell) { return cell.empty(); }
bool HasText(const CsvRow& row) {
  return std::ranges::any_of(row.cells, IsText);
}
int64_t NumberCount(const CsvRow& row) {
  return std::ranges::count_if(row.cells, IsNumber);
}

// What people type for a value that they do not have, though no tool agrees.
bool IsPlaceholder(std::string_view cell) {
  constexpr std::string_view kWords[] = {"?",    "??",   "-",       ".",
                                         "n.a.", "n.d.", "missing", "unknown"};
  return std::ranges::any_of(kWords, [&](std::string_view word) {
    return absl::EqualsIgnoreCase(cell, word);
  });
}

// Text such as "5%", "$3", "#DIV/0!", "?" or full-width digits: a faulty value
// rather than a name.
bool IsFaultyValue(std::string_view cell) {
  if (IsPlaceholder(cell)) return true;
  return !cell.empty() &&
         (absl::ascii_isdigit(cell[0]) || (cell >= "０" && cell < "：") ||
          (cell.size() > 1 && absl::StrContains("$-+.(", cell[0]) &&
           absl::ascii_isdigit(cell[1])) ||
          (cell[0] == '#' && (cell.ends_with('!') || cell.ends_with('?'))));
}

bool IsCommentAboveRows(const CsvRow& row) {
  const std::string_view line = absl::StripLeadingAsciiWhitespace(row.text);
  if (line.starts_with('#')) {
    return !IsMissing(row.cells[0]) && !IsFaultyValue(row.cells[0]);
  }
  return line.starts_with('%') || line.starts_with("//");
}

// The first rows that hold anything but a comment.
std::vector<CsvRow> Sample(CsvScanner scanner, const CsvOptions& options) {
  const char* const start = scanner.rest().data();
  std::vector<CsvRow> rows;
  bool numbers_began = false;
  for (CsvRow row; rows.size() < kSampleRows && scanner.Next(row);) {
    if (IsSkippedAsEmpty(row, options)) continue;
    if (numbers_began ? IsCommentAmongRows(row.text) : IsCommentAboveRows(row))
      continue;
    numbers_began = numbers_began || !HasText(row);
    rows.push_back(row);
    if (rows.size() >= 5 && row.text.data() - start > kSampleBytes) break;
  }
  return rows;
}

// The delimiter that makes the most rows of nothing but numbers.
char ChooseDelimiter(const CsvScanner& start, const CsvOptions& options) {
  const auto sample = [&](char delimiter) {
    return Sample(CsvScanner(start.rest(), delimiter, start.line()), options);
  };
  char best = kNoDelimiter;
  std::tuple<int64_t, bool, int64_t> best_score;
  for (const char delimiter : {'\t', ';', '|', ',', kSpaces}) {
    int64_t clean_rows = 0;
    int64_t numbers = 0;
    for (const CsvRow& row : sample(delimiter)) {
      if (row.cells.size() < 2) continue;
      if (delimiter == options.decimal && !absl::StrContains(row.text, '"'))
        continue;
      numbers += NumberCount(row);
      if (!HasText(row)) ++clean_rows;
    }
    // Spaces also pad cells and set off thousands, so they lose a tie.
    const std::tuple score(clean_rows, delimiter != kSpaces, numbers);
    if (clean_rows + numbers > 0 && score > best_score) {
      best = delimiter;
      best_score = score;
    }
  }
  // If only a title can be split, there is one column.
  if (std::get<0>(best_score) == 0 &&
      !std::ranges::all_of(sample(kNoDelimiter), HasText)) {
    return kNoDelimiter;
  }
  return best;
}

// The commonest width of the rows that hold numbers.
int64_t UsualWidth(Rows rows) {
  std::map<int64_t, int> counts;
  int64_t usual = 0;
  for (const CsvRow& row : rows) {
    if (NumberCount(row) > 0 && ++counts[row.Width()] >= counts[usual])
      usual = row.Width();
  }
  return usual;
}

bool IsWords(const CsvRow& row) {
  return NumberCount(row) == 0 &&
         std::ranges::any_of(row.cells, [](std::string_view cell) {
           return IsText(cell) && !IsFaultyValue(cell);
         });
}

// The number of rows of words and titles before the numbers.
int64_t CountLeadingText(Rows rows, int64_t width, bool text_columns) {
  for (int64_t i = 0; i < rows.size(); ++i) {
    const CsvRow& row = rows[i];
    const bool full_width = row.Width() == width;
    const bool above_words = i + 1 < rows.size() && IsWords(rows[i + 1]);
    if (IsWords(row)) {
      if (width > 1 && full_width && (text_columns || !above_words))
        return i + 1;
      continue;
    }
    // A title with a number in it, such as "Exported,2024", or a gap below one.
    const bool is_title = above_words ? (HasText(row) || row.Width() == 0) &&
                                            !(text_columns && full_width)
                                      : row.cells.size() < width &&
                                            IsText(row.cells[0]) &&
                                            !IsFaultyValue(row.cells[0]);
    if (!is_title) return i;
  }
  return rows.size();
}

// The number of rows that are titles or headers. A row that might be faulty
// data is not among them, so that reading it reports the fault.
int64_t CountHeadings(Rows rows, const CsvOptions& options) {
  const int64_t width = UsualWidth(rows);
  // With --columns, rows of data may hold text and even no number.
  const int64_t count = CountLeadingText(rows, width, !options.columns.empty());
  if (count == 0 || count == rows.size()) return count;
  const CsvRow& last = rows[count - 1];
  // Such as "about 1.5" in a single column, or "unknown," below a header.
  const bool faulty =
      width == 1
          ? last.line + 1 == rows[count].line &&
                absl::c_any_of(absl::StrSplit(last.cells[0], ' '), IsNumber)
          : count > 1 && rows[count - 2].Width() == width &&
                last.cells.size() >= width &&
                std::ranges::any_of(absl::MakeSpan(last.cells).first(width),
                                    IsMissing) &&
                IsWords(rows[count - 2]);
  return faulty ? count - 1 : count;
}

// Whether the cells are 0, 1, 2 and so on, as pandas labels columns by default.
bool CountsFromZero(absl::Span<const std::string_view> cells) {
  for (int64_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != absl::StrCat(i)) return false;
  }
  return !cells.empty();
}

// Whether the first of `rows`, which is all numbers, is a header of pandas'.
absl::StatusOr<bool> IsNumberedHeader(Rows rows,
                                      std::vector<std::string>& notes) {
  if (rows.size() < 2 || rows[0].Width() < 2) return false;
  const auto labels = absl::MakeSpan(rows[0].cells).first(rows[0].Width());
  std::vector<std::string_view> index;
  for (const CsvRow& row : rows.subspan(1)) index.push_back(row.cells[0]);
  bool doubtful = false;
  if (labels[0].empty()) {
    if (CountsFromZero(labels.subspan(1)) &&
        std::ranges::none_of(index, IsEmpty))
      return true;
    doubtful = index.size() > 1 && CountsFromZero(index);
  } else if (CountsFromZero(labels)) {
    doubtful = std::ranges::all_of(rows[1].cells, [](std::string_view cell) {
      return cell.empty() ||
             cell.find_first_of(".,eE") != std::string_view::npos;
    });
    notes.push_back(absl::StrCat("read line ", rows[0].line,
                                 " as numbers; --header skips it"));
  }
  if (!doubtful) return false;
  return rows[0].Error(0,
                       "this line may be numbers or a header; say which with "
                       "--no_header or --header");
}

// Whether a row that can be read as one number probably is one: "1,05" has a
// cell with a leading zero, and "1.234,56" has both of a number's marks.
bool SuggestsOneNumber(const CsvRow& row) {
  return row.cells.size() > 1 &&
         std::ranges::any_of(row.cells, [](std::string_view cell) {
           return (cell.size() > 1 && cell[0] == '0' &&
                   absl::ascii_isdigit(cell[1])) ||
                  cell.find_first_not_of("0123456789+-eE") != cell.npos;
         });
}

// Fails if two columns, such as "1,50", may well be one, and says so if they
// only might.
absl::Status CheckCommasSeparate(Rows rows, const CsvRow* above,
                                 std::vector<std::string>& notes) {
  if ((above && above->Width() > 1 && above->Width() == UsualWidth(rows)) ||
      !std::ranges::all_of(rows, IsNumber, &CsvRow::text)) {
    return absl::OkStatus();
  }
  if (!(above && above->cells.size() == 1) &&
      std::ranges::none_of(rows, SuggestsOneNumber)) {
    notes.emplace_back(
        "read ',' as the delimiter; --decimal=, reads one number a line");
    return absl::OkStatus();
  }
  return rows[0].Error(
      0, absl::StrCat(
             Quote(rows[0].text),
             " may be one number or several; pass --delimiter=, for several, "
             "--decimal=, for a decimal comma, or --delimiter=none --decimal=. "
             "for thousands"));
}

absl::StatusOr<std::vector<int64_t>> ResolveColumns(
    absl::Span<const std::string> choices, Rows headings, int64_t width) {
  std::vector<std::string> names;
  std::map<std::string_view, std::vector<int64_t>> positions;
  for (const CsvRow& row : headings) {
    for (int64_t i = 0; row.Width() == width && i < width; ++i) {
      names.emplace_back(row.cells[i]);
      positions[row.cells[i]].push_back(i);
    }
  }
  std::vector<int64_t> columns;
  for (const std::string& choice : choices) {
    if (const auto named = positions.find(choice); named != positions.end()) {
      if (named->second.size() > 1) {
        return absl::InvalidArgumentError(
            absl::StrCat("several columns are named ", Quote(choice),
                         "; give --columns a position"));
      }
      columns.push_back(named->second[0]);
      continue;
    }
    const auto position = [&](std::string_view text, int64_t& value) {
      if (!absl::SimpleAtoi(text, &value)) return false;
      if (value < 0) value += width;
      return true;
    };
    const std::pair<std::string_view, std::string_view> ends =
        absl::StrSplit(choice, absl::MaxSplits(':', 1));
    const bool range = absl::StrContains(choice, ':');
    int64_t first = 0;
    int64_t stop = width;
    if (!((range && ends.first.empty()) || position(ends.first, first)) ||
        !(ends.second.empty() || position(ends.second, stop))) {
      return absl::InvalidArgumentError(absl::StrCat(
          "no column is named ", Quote(choice), DidYouMean(choice, names)));
    }
    if (!range) stop = std::min(first, width) + 1;
    if (first < 0 || stop > width || first >= stop) {
      return absl::InvalidArgumentError(
          absl::StrCat("--columns asks for ", Quote(choice),
                       ", but the columns are 0 to ", width - 1));
    }
    while (first < stop) columns.push_back(first++);
  }
  return columns;
}

}  // namespace

absl::StatusOr<CsvLayout> FindLayout(std::string_view text,
                                     const CsvOptions& options) {
  if (absl::StrContains(text.substr(0, 4096), '\0')) {
    return absl::InvalidArgumentError(
        "this is not text; raw bytes need --dtype and --shape");
  }
  CsvScanner start(text, kNoDelimiter, 1);
  while (start.line() <= options.skip_lines && !start.rest().empty())
    start.SkipLine();
  const int64_t first_line = start.line();
  std::optional<char> stated = options.delimiter;
  // Excel's way to name the delimiter.
  if (const std::string_view line = CsvScanner(start).SkipLine();
      line.size() == 5 && absl::StartsWithIgnoreCase(line, "sep=")) {
    stated = stated.value_or(start.SkipLine().back());
  }
  const char delimiter = stated ? *stated : ChooseDelimiter(start, options);
  const std::vector<CsvRow> sample =
      Sample(CsvScanner(start.rest(), delimiter, start.line()), options);
  const Rows rows = sample;

  std::vector<std::string> notes;
  int64_t headings = options.header == false ? 0 : CountHeadings(rows, options);
  const auto header_fits = [&] {
    return headings > 0 &&
           rows[headings - 1].Width() >= UsualWidth(rows.subspan(headings));
  };
  if (options.header == true) {
    if (!header_fits()) ++headings;
  } else if (!options.header && !header_fits()) {
    ABSL_ASSIGN_OR_RETURN(const bool numbered,
                          IsNumberedHeader(rows.subspan(headings), notes));
    if (numbered) ++headings;
  }
  if (headings >= rows.size()) {
    return absl::InvalidArgumentError(
        rows.empty()
            ? "it holds no numbers"
            : absl::StrCat("it holds no numbers in lines ", first_line, " to ",
                           rows.back().line, ", the last of which is ",
                           Quote(rows.back().text)));
  }
  const CsvRow& first = rows[headings];
  const CsvRow* above = headings > 0 ? &rows[headings - 1] : nullptr;
  if (!stated && delimiter == ',') {
    ABSL_RETURN_IF_ERROR(
        CheckCommasSeparate(rows.subspan(headings), above, notes));
  }

  CsvLayout layout = {
      .rows = CsvScanner(text.substr(first.text.data() - text.data()),
                         delimiter, first.line),
      .delimiter = delimiter,
      .notes = std::move(notes)};
  // A single cell above several columns is a title, and so may any words be
  // that spaces split.
  const int64_t usual_width = UsualWidth(rows.subspan(headings));
  if (above && (above->Width() == usual_width ||
                (above->Width() > 1 && delimiter != kSpaces &&
                 NumberCount(*above) == 0))) {
    layout.header = *above;
  }
  if (const int64_t end = layout.header ? layout.header->line : first.line;
      end > first_line) {
    layout.notes.push_back(
        absl::StrCat("skipped ", Count(end - first_line, "line"), " above the ",
                     layout.header ? "header" : "numbers"));
  }
  if (layout.header) {
    layout.notes.push_back(absl::StrCat("skipped the header in line ",
                                        above->line, ": ", Quote(above->text)));
    if (first.line > above->line + 1) {
      layout.notes.push_back(
          absl::StrCat("skipped ", Count(first.line - above->line - 1, "line"),
                       " below it"));
    }
  }
  if (!options.columns.empty()) {
    int64_t width = layout.header ? layout.header->Width() : 0;
    for (const CsvRow& row : rows.subspan(headings))
      width = std::max(width, row.Width());
    ABSL_ASSIGN_OR_RETURN(
        layout.columns,
        ResolveColumns(options.columns, rows.first(headings), width));
  } else if (layout.header && above->Width() > 1 &&
             (above->cells[0].empty() || above->cells[0] == "Unnamed: 0")) {
    layout.first_column = 1;
    layout.notes.emplace_back(
        "skipped the first column, an index without a name; --columns=: keeps "
        "it");
  }
  return layout;
}

}  // namespace tensord::cli
