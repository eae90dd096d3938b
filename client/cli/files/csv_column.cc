#include "client/cli/files/csv_column.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/files/number_list.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {
namespace {

// Whether these are digits that are not a quantity: a postal code such as
// 02134, a telephone number, or more than 64 bits hold.
bool IsCode(std::string_view cell) {
  constexpr size_t kShortestTelephone = 7;
  const bool plus = absl::ConsumePrefix(&cell, "+");
  if (cell.size() < 2 || !std::ranges::all_of(cell, absl::ascii_isdigit))
    return false;
  uint64_t number = 0;
  return cell[0] == '0' || (plus && cell.size() >= kShortestTelephone) ||
         !absl::SimpleAtoi(cell, &number);
}

}  // namespace

absl::Status CellError(int64_t line, const FileColumn& column,
                       std::string_view message) {
  return absl::InvalidArgumentError(
      absl::StrCat("line ", line, ", column ", column.position + 1,
                   column.name.empty() ? "" : " (" + Quote(column.name) + ")",
                   ": ", message));
}

// Nothing for "[]", which may be text or a list.
std::optional<CsvColumnSurvey::Kind> CsvColumnSurvey::Classify(
    std::string_view cell) {
  if (const auto item = FirstItem(cell)) {
    if (item->empty()) return std::nullopt;
    return KindOf(*item) || IsMissing(*item) ? kList : kText;
  }
  std::optional<NumberKind> kind = KindOf(cell);
  std::string plain;
  for (const char decimal : {'.', ','}) {
    if (!kind) kind = Respell(cell, decimal, plain);
  }
  // "12j" is more often a seat than a complex number.
  if (!kind || kind == NumberKind::kComplex) return kText;
  return kind == NumberKind::kBool ? kBool : kNumber;
}

void CsvColumnSurvey::Add(const CsvRow& row) {
  if (column_.dtype == v1::DTYPE_STRING) return;
  const std::string_view cell = Unwrap(row.cells[column_.position]);
  if (column_.role == FileColumn::kKey) {
    // An empty key is an error whatever the dtype.
    plain_integers_ = plain_integers_ && IsPlainInteger(cell);
    return;
  }
  if (IsMissing(cell)) {
    has_missing_ = true;
    return;
  }
  const std::optional<Kind> kind = Classify(cell);
  if (!kind) return;
  if (kinds_[*kind].count++ == 0) kinds_[*kind] = {1, row.line, cell};
  if (kind == kNumber) AddNumber(row, cell);
  if (kind == kList) AddList(cell);
}

void CsvColumnSurvey::AddNumber(const CsvRow& row, std::string_view cell) {
  if (code_.empty() && IsCode(cell)) code_ = cell;
  if (dressed_.empty() && !KindOf(cell)) dressed_ = cell;
  if (mixed_marks_.ok()) mixed_marks_ = marks_.Add(row, column_.position, cell);
}

// One fraction settles the dtype. The second pass finds any faults.
void CsvColumnSurvey::AddList(std::string_view cell) {
  if (column_.dtype || has_fraction_) return;
  ParseList(cell, [this](std::string_view item) {
    if (const auto kind = KindOf(item)) {
      items_.Add(*kind, item);
      has_fraction_ |= kind >= NumberKind::kReal;
    }
    return absl::OkStatus();
  }).IgnoreError();
}

// Of equally common kinds, the one that came first. Text if there is no value.
CsvColumnSurvey::Kind CsvColumnSurvey::Commonest() const {
  const auto* most = std::ranges::max_element(kinds_, {}, [](const Cells& c) {
    return std::pair(c.count, -c.first_line);
  });
  return most->count == 0 ? kText : static_cast<Kind>(most - kinds_.data());
}

absl::Status CsvColumnSurvey::CheckAllAre(Kind kind) const {
  constexpr std::string_view kNames[] = {"true or false", "a number",
                                         "a list of numbers"};
  for (const Cells& other : kinds_) {
    if (other.count == 0 || &other == &kinds_[kind]) continue;
    return CellError(
        other.first_line, column_,
        absl::StrCat(Quote(other.first), " is not ", kNames[kind], ", as ",
                     Quote(kinds_[kind].first), " in line ",
                     kinds_[kind].first_line, " is; ",
                     column_.DtypeFlag("string"), " reads the column as text"));
  }
  return absl::OkStatus();
}

v1::Dtype CsvColumnSurvey::Guess(Kind kind) const {
  if (kind == kText) return v1::DTYPE_STRING;
  if (kind == kBool) return v1::DTYPE_BOOL;
  if (kind == kList) return has_fraction_ ? v1::DTYPE_F32 : items_.dtype();
  DtypeGuess guess = marks_.reading().guess;
  if (has_missing_) {
    const std::string missing = column_.missing.value_or("nan");
    guess.Add(KindOf(missing).value_or(NumberKind::kReal), missing);
  }
  return guess.dtype();
}

absl::Status CsvColumnSurvey::FindShape() {
  column_.shape.emplace();
  if (column_.dtype == v1::DTYPE_STRING || Commonest() != kList)
    return absl::OkStatus();
  const Cells& lists = kinds_[kList];
  const auto shape =
      ParseList(lists.first, [](std::string_view) { return absl::OkStatus(); });
  if (!shape.ok())
    return CellError(lists.first_line, column_, shape.status().message());
  column_.shape = *shape;
  return absl::OkStatus();
}

absl::Status CsvColumnSurvey::FindType(const ReadOptions& options) {
  if (!column_.dtype && column_.role == FileColumn::kKey)
    column_.dtype = plain_integers_ ? v1::DTYPE_I64 : v1::DTYPE_STRING;
  const Kind kind = Commonest();
  if (!column_.dtype && kind == kNumber && !code_.empty()) {
    column_.dtype = v1::DTYPE_STRING;
    options.note(absl::StrCat("read ", Quote(column_.name),
                              " as text, to keep ", Quote(code_), "; ",
                              column_.DtypeFlag("f64"), " reads numbers"));
  }
  if (!column_.dtype) {
    if (kind != kText) ABSL_RETURN_IF_ERROR(CheckAllAre(kind));
    // Whether numbers are integers depends on the decimal mark.
    if (kind != kNumber) column_.dtype = Guess(kind);
    if (kind == kList && has_fraction_) {
      options.note(absl::StrCat("read the lists in ", Quote(column_.name),
                                " as f32; ", column_.DtypeFlag("f64"),
                                " keeps more digits"));
    }
  }
  return column_.shape ? absl::OkStatus() : FindShape();
}

std::optional<char> CsvColumnSurvey::ProvenMark() const {
  if (column_.dtype == v1::DTYPE_STRING ||
      marks_.point.possible == marks_.comma.possible)
    return std::nullopt;
  return marks_.reading().decimal;
}

absl::Status CsvColumnSurvey::SettleMark(std::optional<char> usual,
                                         const ReadOptions& options) {
  if (column_.dtype == v1::DTYPE_STRING) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(mixed_marks_);
  if (usual && !ProvenMark())
    (usual == '.' ? marks_.comma : marks_.point).possible = false;
  ABSL_RETURN_IF_ERROR(marks_.CheckSettled());
  if (!column_.dtype) column_.dtype = Guess(kNumber);
  if (std::string buffer; !dressed_.empty()) {
    options.note(absl::StrCat("read ", Quote(dressed_), " in ",
                              Quote(column_.name), " as ",
                              Plain(dressed_, buffer)));
  }
  return absl::OkStatus();
}

std::string_view CsvColumnSurvey::Plain(std::string_view cell,
                                        std::string& buffer) const {
  const DecimalMarks::Reading& reading = marks_.reading();
  return reading.respelled && Respell(cell, reading.decimal, buffer) ? buffer
                                                                     : cell;
}

}  // namespace tensord::cli
