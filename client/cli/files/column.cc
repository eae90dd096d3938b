#include "client/cli/files/column.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/files/csv_rows.h"
#include "client/cli/files/number_list.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {
namespace {

std::string InWords(client::Shape shape) {
  if (shape.empty()) return "a single value";
  return absl::StrCat("a list of ", absl::StrJoin(shape, " by "));
}

// What follows "does not fit f32".
std::string AdviceOnMisfits(const FileColumn& column) {
  if (column.exists) return ", the column's dtype in the table";
  return "; choose another with " + column.DtypeFlag("DTYPE");
}

}  // namespace

std::string FileColumn::DtypeFlag(std::string_view dtype_name) const {
  return role == kOfTensor ? absl::StrCat("--dtype=", dtype_name)
                           : absl::StrCat("--dtypes=", name, ":", dtype_name);
}

std::string FileColumn::HowToSkip() const {
  if (role == kKey) return "";
  if (role == kOfTensor) return "; --columns chooses the columns to read";
  return absl::StrCat("; --skip_columns=", name, " leaves the column out");
}

ColumnBuilder::ColumnBuilder(const FileColumn& column)
    : column_(column),
      size_(client::ElementSize(*column.dtype)),
      writer_(*column.dtype, column.chosen, AdviceOnMisfits(column)) {}

absl::Status ColumnBuilder::AddText(std::string_view text) {
  if (column_.shape->empty()) return AddElement(text);
  if (is_string() || !FirstItem(text)) return WrongShape({});
  ABSL_ASSIGN_OR_RETURN(
      const auto shape, ParseList(text, [this](std::string_view item) {
        return IsMissing(item) ? AddMissingElement() : AddElement(item);
      }));
  return shape == column_.shape ? absl::OkStatus() : WrongShape(shape);
}

absl::Status ColumnBuilder::AddMissing(int axis) {
  ABSL_ASSIGN_OR_RETURN(
      const int64_t count,
      client::ByteCount(v1::DTYPE_U8,
                        client::Shape(*column_.shape).subspan(axis)));
  for (int64_t i = 0; i < count; ++i) ABSL_RETURN_IF_ERROR(AddMissingElement());
  return absl::OkStatus();
}

absl::Status ColumnBuilder::AddElement(std::string_view text) {
  if (column_.role == FileColumn::kKey) ABSL_RETURN_IF_ERROR(CheckKey(text));
  if (!is_string()) return writer_.Parse(text, NewElement());
  if (!IsUtf8(text)) return absl::InvalidArgumentError(NotUtf8(text));
  client::AppendString(text, part_.bytes);
  return absl::OkStatus();
}

absl::Status ColumnBuilder::AddNumbers(v1::Dtype dtype,
                                       std::string_view elements) {
  if (dtype == column_.dtype) {
    part_.bytes += elements;
    return absl::OkStatus();
  }
  for (size_t at = 0; at < elements.size(); at += client::ElementSize(dtype)) {
    if (is_string()) {
      std::string text;
      AppendElement(dtype, &elements[at], Spelling::kPlain, text);
      client::AppendString(text, part_.bytes);
    } else {
      ABSL_RETURN_IF_ERROR(
          writer_.Store(LoadElement(dtype, &elements[at]), NewElement()));
    }
  }
  return absl::OkStatus();
}

absl::Status ColumnBuilder::AddMissingElement() {
  if (column_.role == FileColumn::kKey)
    return absl::InvalidArgumentError("the key is missing");
  if (column_.missing) return AddElement(*column_.missing);
  // A vector with NaN in it would have no score in a search.
  if (column_.shape->empty() &&
      (is_string() || KindOf(*column_.dtype) >= NumberKind::kReal)) {
    ++part_.filled;
    return AddElement(is_string() ? "" : "nan");
  }
  if (column_.role == FileColumn::kOfTensor)
    return absl::InvalidArgumentError("a value is missing");
  return absl::InvalidArgumentError(absl::StrCat(
      "a value is missing; say what stands for it, as in "
      "--missing=",
      column_.name, is_string() ? ":" : ":0", column_.HowToSkip()));
}

absl::Status ColumnBuilder::WrongShape(client::Shape shape) const {
  return absl::InvalidArgumentError(absl::StrCat(
      "this is ", InWords(shape), ", but ",
      column_.exists ? "each row of the table" : "the column's first row",
      " has ", InWords(*column_.shape), column_.HowToSkip()));
}

ColumnPart ColumnBuilder::Finish() {
  part_.rounded_integers = writer_.rounded_integers();
  return std::move(part_);
}

// As a number, "007" would overwrite the row of 7.
absl::Status ColumnBuilder::CheckKey(std::string_view text) const {
  if (is_string() || column_.chosen || IsPlainInteger(text))
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "the table's keys are integers, and ", Quote(text), " is not a plain one",
      KindOf(text) ? "; " + column_.DtypeFlag("i64") + " reads it as a number"
                   : ""));
}

char* ColumnBuilder::NewElement() {
  part_.bytes.resize(part_.bytes.size() + size_);
  return &part_.bytes[part_.bytes.size() - size_];
}

bool IsPlainInteger(std::string_view text) {
  int64_t number = 0;
  return absl::SimpleAtoi(text, &number) &&
         absl::AlphaNum(number).Piece() == text;
}

std::string NotUtf8(std::string_view text) {
  return Quote(text) +
         " is not UTF-8; save the file as UTF-8, or convert it, as with "
         "`iconv -f windows-1252 -t utf-8`";
}

}  // namespace tensord::cli
