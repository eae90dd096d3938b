// Reads CSV as a table in two passes. The first checks the rows' widths and
// quotes, finds the columns' types and cuts the rows into blocks. The second
// converts the blocks.

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/files/csv_column.h"
#include "client/cli/files/csv_table_layout.h"
#include "client/cli/files/in_order.h"
#include "client/cli/files/table_reader.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {
namespace {

constexpr int64_t kBlockBytes = 4 << 20;
constexpr int64_t kBlockRows = 1 << 15;

class CsvTable {
 public:
  CsvTable(InputFile& file, CsvTableLayout layout, TableOptions options,
           std::vector<FileColumn> columns)
      : file_(file),
        layout_(std::move(layout)),
        options_(std::move(options)),
        columns_(std::move(columns)) {
    for (FileColumn& column : columns_)
      surveys_.emplace_back(column, csv(), layout_.rows.delimiter);
  }

  absl::Status Survey(const client::Progress& progress) {
    CsvScanner scanner = layout_.rows;
    const int64_t size = file_.contents().size();
    int64_t total_line = 0;  // The last row's, if it is labelled as a total.
    for (CsvRow row; !scanner.rest.empty();) {
      if (blocks_.empty() || IsFull(blocks_.back(), scanner)) {
        blocks_.push_back({scanner});
        file_.DoneBefore(scanner.rest);
        if (progress) progress(size - scanner.rest.size(), size);
      }
      ABSL_ASSIGN_OR_RETURN(const bool is_data, Next(scanner, row));
      if (!is_data) continue;
      ABSL_RETURN_IF_ERROR(CheckQuotes(row));
      if (rows_++ == 0) first_row_ = {row.line, std::ssize(row.cells)};
      ABSL_RETURN_IF_ERROR(CheckWidth(row));
      for (CsvColumnSurvey& survey : surveys_) survey.Add(row);
      ++blocks_.back().rows;
      total_line =
          absl::EqualsIgnoreCase(Unwrap(row.cells[0]), "total") ? row.line : 0;
    }
    if (options_.key && total_line > 0 && !csv().skip_last_lines)
      return MayBeTotal(total_line);
    std::erase_if(blocks_, [](const Block& block) { return block.rows == 0; });
    return Conclude();
  }

  absl::Status Read(BatchSink sink) const {
    return ConvertInOrder(blocks_, std::bind_front(&CsvTable::Convert, this),
                          [&](const Block& block, const RowBatch& batch) {
                            file_.DoneBefore(block.start.rest);
                            return sink(batch);
                          });
  }

  const std::vector<FileColumn>& columns() const { return columns_; }
  int64_t rows() const { return rows_; }

 private:
  struct Block {
    CsvScanner start;
    int64_t rows = 0;
  };

  const CsvOptions& csv() const { return options_.file.csv; }

  static bool IsFull(const Block& block, const CsvScanner& scanner) {
    return block.rows == kBlockRows ||
           block.start.rest.size() - scanner.rest.size() > kBlockBytes;
  }

  // A column whose numbers leave the decimal mark open takes that of the
  // others.
  absl::Status Conclude() {
    std::set<char> marks;
    for (CsvColumnSurvey& survey : surveys_) {
      ABSL_RETURN_IF_ERROR(survey.FindType(options_.file));
      if (const auto mark = survey.ProvenMark()) marks.insert(*mark);
    }
    std::optional<char> usual;
    if (marks.size() == 1) usual = *marks.begin();
    for (CsvColumnSurvey& survey : surveys_)
      ABSL_RETURN_IF_ERROR(survey.SettleMark(usual, options_.file));
    return absl::OkStatus();
  }

  // Returns whether the next row is data. Leaving an empty row out of a matrix
  // moves the later ones, so there the user must say.
  absl::StatusOr<bool> Next(CsvScanner& scanner, CsvRow& row) const {
    if (!scanner.NextVerbatim(row))
      return absl::DataLossError("it changed while it was read");
    if (csv().skip_comments && row.text.starts_with('#')) return false;
    const auto is_blank = [this](std::string_view cell) {
      return (options_.key ? Unwrap(cell) : absl::StripAsciiWhitespace(cell))
          .empty();
    };
    if (!std::ranges::all_of(row.cells, is_blank)) return true;
    if (options_.key || csv().keep_empty_rows == false) return false;
    if (!csv().keep_empty_rows) return MayBeMissing(row);
    row.cells.resize(layout_.names.size());
    return true;
  }

  // Rows may end in separators, if all do. One alone has a cell too many.
  absl::Status CheckWidth(const CsvRow& row) const {
    const int64_t cells = row.cells.size();
    const int64_t named = layout_.names.size();
    const bool fits = cells >= named && row.Width() <= named;
    if (fits && cells == first_row_.cells) return absl::OkStatus();
    const auto [line, expected] =
        fits ? first_row_ : Extent{layout_.first_line, named};
    return row.Error(
        std::min(cells, expected),
        absl::StrCat("this row has ", Count(cells, "cell"), ", but line ", line,
                     " has ", expected,
                     cells < expected ? ""
                     : expected == 1
                         ? "; if this is one column, pass --delimiter=none"
                         : "; a cell that holds the delimiter needs quotes"));
  }

  // The second pass, for one block. Thread-safe.
  absl::StatusOr<RowBatch> Convert(const Block& block) const {
    std::vector<ColumnBuilder> builders(columns_.begin(), columns_.end());
    CsvScanner scanner = block.start;
    CsvRow row;
    std::string buffer;
    for (int64_t done = 0; done < block.rows;) {
      ABSL_ASSIGN_OR_RETURN(const bool is_data, Next(scanner, row));
      if (!is_data) continue;
      ++done;
      ABSL_RETURN_IF_ERROR(CheckWidth(row));
      for (size_t i = 0; i < columns_.size(); ++i) {
        const absl::Status status = Add(row.cells[columns_[i].position],
                                        surveys_[i], builders[i], buffer);
        if (!status.ok())
          return CellError(row.line, columns_[i], status.message());
      }
    }
    RowBatch batch = {block.rows};
    for (ColumnBuilder& builder : builders)
      batch.columns.push_back(builder.Finish());
    return batch;
  }

  absl::Status Add(std::string_view cell, const CsvColumnSurvey& survey,
                   ColumnBuilder& builder, std::string& buffer) const {
    const FileColumn& column = builder.column();
    if (column.dtype != v1::DTYPE_STRING) {
      cell = Unwrap(cell);
      return IsMissing(cell) ? builder.AddMissing()
                             : builder.AddText(survey.Plain(cell, buffer));
    }
    // In text, "NA" and "None" are words, and an empty cell is a value.
    if (layout_.padded) cell = absl::StripAsciiWhitespace(cell);
    cell = Unquote(cell, buffer).value_or(cell);
    return cell.empty() && (column.role == FileColumn::kKey || column.missing)
               ? builder.AddMissing()
               : builder.AddText(cell);
  }

  struct Extent {
    int64_t line = 0;
    int64_t cells = 0;
  };

  InputFile& file_;
  const CsvTableLayout layout_;
  const TableOptions options_;
  std::vector<FileColumn> columns_;
  std::vector<CsvColumnSurvey> surveys_;  // One for each column.
  std::vector<Block> blocks_;
  Extent first_row_;
  int64_t rows_ = 0;
};

}  // namespace

absl::StatusOr<TableSource> ReadCsvTable(InputFile& file,
                                         const TableOptions& options,
                                         const client::Progress& progress) {
  ABSL_ASSIGN_OR_RETURN(CsvTableLayout layout,
                        FindTableLayout(file.contents(), options));
  ABSL_ASSIGN_OR_RETURN(std::vector<FileColumn> columns,
                        PlanColumns(options, layout.names, layout.indexes));
  const auto table = std::make_shared<CsvTable>(file, std::move(layout),
                                                options, std::move(columns));
  ABSL_RETURN_IF_ERROR(table->Survey(progress));
  return TableSource{table->columns(), table->rows(),
                     std::bind_front(&CsvTable::Read, table)};
}

}  // namespace tensord::cli
