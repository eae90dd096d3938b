#include "client/cli/arrow/arrow_values.h"

#include <limits>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "arrow/array.h"
#include "arrow/extension_type.h"
#include "arrow/scalar.h"
#include "client/cli/arrow/parquet.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {
namespace {

using arrow::Type;

template <typename T>
const T& As(const auto& base) {
  return static_cast<const T&>(base);
}

bool IsBytes(Type::type id) {
  return arrow::is_binary(id) || id == Type::BINARY_VIEW;
}

bool IsCalendar(Type::type id) {
  return id == Type::DATE32 || id == Type::TIMESTAMP || arrow::is_time(id);
}

// A place in an array.
struct Slot {
  // The value that a dictionary or an extension stands for. A UUID stays one.
  Slot Resolved() const {
    if (is_null()) return *this;
    if (id() == Type::DICTIONARY) {
      const auto& coded = As<arrow::DictionaryArray>(*array);
      return Slot{coded.dictionary().get(), coded.GetValueIndex(at)}.Resolved();
    }
    if (id() == Type::EXTENSION && !IsUuid(*array->type()))
      return Slot{As<arrow::ExtensionArray>(*array).storage().get(), at}
          .Resolved();
    return *this;
  }

  Type::type id() const { return array->type_id(); }
  bool is_null() const { return array->IsNull(at); }

  // Of a value of fixed width, and of those that follow it.
  std::string_view Bytes(int64_t count = 1) const {
    const int64_t size = array->type()->byte_width();
    return {array->data()->GetValues<char>(1, (array->offset() + at) * size),
            static_cast<size_t>(count * size)};
  }

  const arrow::Array* array;
  int64_t at;
};

struct Items {
  Slot first;
  int64_t count;
};

template <typename List>
Items ItemsIn(Slot slot) {
  const auto& lists = As<List>(*slot.array);
  return {{lists.values().get(), lists.value_offset(slot.at)},
          lists.value_length(slot.at)};
}

Items ItemsOf(Slot list) {
  if (list.id() == Type::LIST) return ItemsIn<arrow::ListArray>(list);
  if (list.id() == Type::LARGE_LIST)
    return ItemsIn<arrow::LargeListArray>(list);
  return ItemsIn<arrow::FixedSizeListArray>(list);
}

std::string_view TextOf(Slot slot) {
  if (arrow::is_binary_like(slot.id()))
    return As<arrow::BinaryArray>(*slot.array).GetView(slot.at);
  if (arrow::is_large_binary_like(slot.id()))
    return As<arrow::LargeBinaryArray>(*slot.array).GetView(slot.at);
  return As<arrow::BinaryViewArray>(*slot.array).GetView(slot.at);
}

std::string UuidText(Slot slot) {
  const Slot storage = {As<arrow::ExtensionArray>(*slot.array).storage().get(),
                        slot.at};
  std::string text = absl::BytesToHexString(storage.Bytes());
  for (const int at : {8, 13, 18, 23}) text.insert(at, "-");
  return text;
}

// In ISO 8601, with as many digits as the unit has, so that the texts of a
// column sort as its times do.
std::string CalendarText(const arrow::DataType& type, int64_t count) {
  if (type.id() == Type::DATE32)
    return absl::FormatCivilTime(absl::CivilDay(1970, 1, 1) + count);
  const bool dated = type.id() == Type::TIMESTAMP;
  const int unit = dated ? As<arrow::TimestampType>(type).unit()
                         : As<arrow::TimeType>(type).unit();
  const absl::Duration units[] = {absl::Seconds(1), absl::Milliseconds(1),
                                  absl::Microseconds(1), absl::Nanoseconds(1)};
  const bool in_utc =
      dated && !As<arrow::TimestampType>(type).timezone().empty();
  return absl::FormatTime(absl::StrCat(dated ? "%E4Y-%m-%dT" : "", "%H:%M:%E",
                                       3 * unit, "S", in_utc ? "Z" : ""),
                          absl::UnixEpoch() + count * units[unit],
                          absl::UTCTimeZone());
}

// A time in a column of numbers is the count that the file has.
absl::Status AddTime(Slot slot, ColumnBuilder& builder) {
  const v1::Dtype dtype =
      slot.Bytes().size() == 4 ? v1::DTYPE_I32 : v1::DTYPE_I64;
  if (builder.column().dtype != v1::DTYPE_STRING)
    return builder.AddNumbers(dtype, slot.Bytes());
  const Number count = LoadElement(dtype, &slot.Bytes()[0]);
  return builder.AddElement(
      CalendarText(*slot.array->type(), static_cast<int64_t>(count.integer)));
}

// An f64 that prints as the decimal counts as exact.
absl::Status AddDecimal(Slot slot, ColumnBuilder& builder) {
  const std::string text =
      slot.array->GetScalar(slot.at).ValueOrDie()->ToString();
  const FileColumn& column = builder.column();
  if (column.dtype == v1::DTYPE_F64 && !column.chosen && !column.exists) {
    std::string digits =
        absl::StrReplaceAll(text.substr(0, text.find('E')), {{".", ""}});
    digits.erase(0, digits.find_first_not_of("-0"));
    if (digits.find_last_not_of('0') + 1 >
        std::numeric_limits<double>::digits10) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quote(text), " has more digits than f64 keeps; ",
                       column.DtypeFlag("string"), " keeps them, and ",
                       column.DtypeFlag("f64"), " rounds", column.HowToSkip()));
    }
  }
  return builder.AddElement(text);
}

absl::Status AddLeaf(Slot slot, ColumnBuilder& builder) {
  if (slot.id() == Type::BOOL) {
    const char truth = As<arrow::BooleanArray>(*slot.array).Value(slot.at);
    return builder.AddNumbers(v1::DTYPE_BOOL, {&truth, 1});
  }
  if (arrow::is_numeric(slot.id()))
    return builder.AddNumbers(*DtypeOf(*slot.array->type()), slot.Bytes());
  if (arrow::is_decimal(slot.id())) return AddDecimal(slot, builder);
  if (IsCalendar(slot.id())) return AddTime(slot, builder);
  if (slot.id() == Type::EXTENSION) return builder.AddElement(UuidText(slot));
  return builder.AddElement(TextOf(slot));
}

// Adds the part of a row whose first axis is `axis`.
absl::Status Add(Slot slot, size_t axis, ColumnBuilder& builder) {
  slot = slot.Resolved();
  const std::vector<int64_t>& shape = *builder.column().shape;
  if (slot.is_null()) return builder.AddMissing(axis);
  if (!arrow::is_list(slot.id())) {
    if (axis == 0 && HoldsText(*slot.array->type()))
      return builder.AddText(TextOf(slot));
    return axis == shape.size()
               ? AddLeaf(slot, builder)
               : builder.WrongShape(absl::MakeSpan(shape).first(axis));
  }
  const auto [first, count] = ItemsOf(slot);
  if (axis == shape.size() || count != shape[axis]) {
    std::vector<int64_t> found(shape.begin(), shape.begin() + axis);
    found.push_back(count);
    return builder.WrongShape(found);
  }
  if (axis + 1 == shape.size() && arrow::is_numeric(first.id()) &&
      first.array->null_count() == 0) {
    return builder.AddNumbers(*DtypeOf(*first.array->type()),
                              first.Bytes(count));
  }
  for (int64_t i = 0; i < count; ++i)
    ABSL_RETURN_IF_ERROR(Add({first.array, first.at + i}, axis + 1, builder));
  return absl::OkStatus();
}

}  // namespace

std::optional<v1::Dtype> ExactDtype(const arrow::DataType& leaf) {
  if (HoldsText(leaf) || IsCalendar(leaf.id()) || IsUuid(leaf))
    return v1::DTYPE_STRING;
  if (arrow::is_decimal(leaf.id()) && As<arrow::DecimalType>(leaf).scale() == 0)
    return v1::DTYPE_I64;
  return DtypeOf(leaf);
}

bool CanRead(const arrow::DataType& leaf, v1::Dtype dtype) {
  return ExactDtype(leaf) || (IsBytes(leaf.id()) && dtype == v1::DTYPE_STRING);
}

std::optional<std::vector<int64_t>> ShapeOfRow(const arrow::Array& rows,
                                               int64_t row) {
  std::vector<int64_t> shape;
  for (Slot slot = Slot{&rows, row}.Resolved(); arrow::is_list(slot.id());) {
    if (slot.is_null()) return std::nullopt;
    const auto [first, count] = ItemsOf(slot);
    shape.push_back(count);
    if (count == 0) break;
    slot = first.Resolved();
  }
  return shape;
}

absl::Status AddRow(const arrow::Array& rows, int64_t row,
                    ColumnBuilder& builder) {
  return Add({&rows, row}, 0, builder);
}

}  // namespace tensord::cli
