#include "client/cli/files/csv_table_layout.h"

#include <algorithm>
#include <tuple>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/files/csv_layout.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {
namespace {

// The first row as one delimiter splits it.
struct Candidate {
  char delimiter = ',';
  int64_t line = 0;  // 0 if no row has anything in it.
  // Whether it has the names, the rows that are as wide, and its width.
  std::tuple<bool, int64_t, int64_t> score;
};

// Rows above the header must be comments, or narrower as a title is, so that no
// row of data is skipped for a cell below it that happens to hold a name.
const CsvRow* FindHeader(absl::Span<const CsvRow> rows,
                         absl::Span<const std::string> wanted) {
  int64_t widest_above = 0;
  for (const CsvRow& row : rows) {
    if (row.Width() > widest_above &&
        ChooseColumns(wanted, row.cells, row.Width()).ok()) {
      return &row;
    }
    if (!row.text.starts_with('#'))
      widest_above = std::max(widest_above, row.Width());
  }
  return nullptr;
}

// A wrong delimiter cuts quoted cells in two.
bool QuotesFit(const CsvRow& row, char delimiter) {
  CsvRow verbatim;
  CsvScanner{row.text, delimiter}.NextVerbatim(verbatim);
  return CheckQuotes(verbatim).ok();
}

// `wanted` is empty unless a header must have those names.
Candidate Try(const CsvScanner& start, char delimiter,
              absl::Span<const std::string> wanted, const CsvOptions& options) {
  const std::vector<CsvRow> rows = SampleRows(start, delimiter, options);
  if (rows.empty()) return {delimiter};
  const CsvRow* header = wanted.empty() ? nullptr : FindHeader(rows, wanted);
  const CsvRow& first = header ? *header : rows[0];
  const int64_t width = first.cells.size();
  const int64_t alike = absl::c_count_if(rows, [&](const CsvRow& row) {
    return width > 1 && row.cells.size() == width && QuotesFit(row, delimiter);
  });
  // Without names to go by, a delimiter must split most rows alike.
  const bool splits = header != nullptr || 2 * alike > std::ssize(rows);
  return {delimiter,
          first.line,
          {header != nullptr, splits ? alike : 0, splits ? width : 1}};
}

// The choices of columns that only a header can resolve.
std::vector<std::string> WantedNames(const TableOptions& options) {
  std::vector<std::string> names = options.file.columns;
  if (options.key) names = {*options.key};
  std::erase_if(names, [](const std::string& choice) {
    return choice.find_first_not_of("-:0123456789") == choice.npos;
  });
  return names;
}

void ReadHeader(const CsvRow& row, CsvTableLayout& layout) {
  std::string buffer;
  for (const std::string_view cell : row.cells) {
    layout.padded |= cell != absl::StripAsciiWhitespace(cell);
    layout.names.emplace_back(
        absl::StripAsciiWhitespace(Unquote(cell, buffer).value_or(cell)));
  }
  // Trailing separators make no columns.
  while (layout.names.size() > 1 && layout.names.back().empty())
    layout.names.pop_back();
  if (layout.names.size() > 1 &&
      (layout.names[0].empty() || layout.names[0] == "Unnamed: 0")) {
    layout.indexes = {0};
  }
}

}  // namespace

absl::StatusOr<CsvTableLayout> FindTableLayout(std::string_view text,
                                               const TableOptions& options) {
  const CsvOptions& csv = options.file.csv;
  auto [scanner, given] =
      FindStart(text.substr(0, text.find_last_not_of("\r\n") + 1), csv);
  const std::vector<std::string> wanted = WantedNames(options);
  Candidate best = Try(scanner, given.value_or(','), wanted, csv);
  for (const char delimiter : std::string_view(given ? "" : "\t;|")) {
    const Candidate other = Try(scanner, delimiter, wanted, csv);
    if (other.score > best.score) best = other;
  }
  scanner.delimiter = best.delimiter;

  const bool has_header = csv.header.value_or(options.key || !wanted.empty());
  CsvTableLayout layout = {scanner};
  CsvRow row;
  int64_t titles = 0;
  while (scanner.NextVerbatim(row) && row.line < best.line)
    titles += row.Width() > 0;
  if (row.line == 0 || (has_header && best.line == 0))
    return absl::InvalidArgumentError("it is empty");
  layout.first_line = row.line;
  if (!has_header) {
    layout.names.resize(row.cells.size());
    if (!csv.header) {
      options.file.note(
          absl::StrCat("read line ", row.line, " as data; --header skips it"));
    }
    return layout;
  }
  if (titles > 0) {
    options.file.note(
        absl::StrCat("skipped ", Count(titles, "line"), " above the header"));
  }
  layout.rows = scanner;
  ReadHeader(row, layout);
  return layout;
}

}  // namespace tensord::cli
