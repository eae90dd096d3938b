#include "client/cli/eval/value.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/cli/eval/syntax.h"
#include "client/cli/terminal/text.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

constexpr int64_t kMaxInt64 = std::numeric_limits<int64_t>::max();
// The sum of two integers up to this size fits 128 bits.
constexpr double kLargestExact = 1e37;

Number Integer(absl::int128 integer) {
  return {NumberKind::kInteger, integer, static_cast<double>(integer)};
}

bool Fits64Bits(absl::int128 integer) {
  return integer >= -kMaxInt64 - 1 &&
         integer <= std::numeric_limits<uint64_t>::max();
}

std::optional<Number> FoldReals(std::string_view symbol, double a, double b) {
  const auto real = [](double value) {
    return Number{NumberKind::kReal, 0, value};
  };
  if (symbol == "+") return real(a + b);
  if (symbol == "-") return real(a - b);
  if (symbol == "*") return real(a * b);
  if (symbol == "/") return real(a / b);
  if (symbol == "**") return real(std::pow(a, b));
  if (b == 0 || !std::isfinite(a) || !std::isfinite(b)) return std::nullopt;
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  if (symbol == "%") return real(std::copysign(remainder, b));
  if (symbol == "//") return real(std::round((a - remainder) / b));
  return std::nullopt;
}

// A result too large for 128 bits is made a float, which is what it would
// become beside any tensor that could take it.
std::optional<Number> FoldIntegers(std::string_view symbol, absl::int128 a,
                                   absl::int128 b) {
  if (symbol == "+") return Integer(a + b);
  if (symbol == "-") return Integer(a - b);
  if (symbol == "&") return Integer(a & b);
  if (symbol == "|") return Integer(a | b);
  if (symbol == "^") return Integer(a ^ b);
  if (symbol == ">>" && b >= 0)
    return Integer(a >> static_cast<int>(std::min<absl::int128>(b, 127)));
  if (symbol == "<<" && b >= 0) {
    const Number power = *FoldIntegers("**", 2, b);
    return Fold("*", Integer(a), power);
  }
  if ((symbol == "//" || symbol == "%") && b != 0) {
    const absl::int128 quotient =
        a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    return Integer(symbol == "%" ? a - quotient * b : quotient);
  }
  const auto rough =
      FoldReals(symbol, static_cast<double>(a), static_cast<double>(b));
  if (!rough || std::abs(rough->real) > kLargestExact) return rough;
  if (symbol == "*") return Integer(a * b);
  if (symbol != "**" || b < 0) return rough;
  absl::int128 power = 1;
  // A larger exponent has a base of -1, 0 or 1.
  for (b = std::min(b, 128 + b % 2); b > 0; --b) power *= a;
  return Integer(power);
}

// Collects the numbers of a constant that should have this shape.
absl::Status Flatten(const Value& value, client::Shape shape,
                     std::vector<const Value*>& numbers) {
  if (shape.empty()) {
    if (value.kind != Value::kNumber)
      return value.Expected("a number, as before");
    numbers.push_back(&value);
    return absl::OkStatus();
  }
  if (!value.IsSequence() || value.items.size() != shape[0]) {
    return value.Expected(absl::StrCat(Count(shape[0], "item"), ", as before"));
  }
  for (const Value& item : value.items)
    ABSL_RETURN_IF_ERROR(Flatten(item, shape.subspan(1), numbers));
  return absl::OkStatus();
}

}  // namespace

bool Value::IsConstant() const {
  return kind == kNumber ||
         (IsSequence() && std::ranges::all_of(items, &Value::IsConstant));
}

absl::Status Value::Expected(std::string_view what) const {
  std::string found;
  switch (kind) {
    case kNone:
      found = "None";
      break;
    case kEllipsis:
      found = "'...'";
      break;
    case kNumber: {
      constexpr const char* kNames[] = {"a bool", "an integer", "a float",
                                        "a complex number"};
      found = kNames[static_cast<int>(number.kind)];
      break;
    }
    case kString:
      found = absl::StrCat("the string ", Quote(text));
      break;
    case kStored:
      found = absl::StrCat("the name ", Quote(text));
      break;
    case kLocal:
      found = "a tensor";
      break;
    case kList:
    case kTuple:
      found = absl::StrCat(kind == kList ? "a list of " : "a tuple of ",
                           items.size());
      break;
    case kSlice:
      found = "a slice";
  }
  return ErrorAt(focus, absl::StrCat("expected ", what, ", found ", found));
}

Value IntegerValue(absl::int128 integer, int64_t focus) {
  return {Value::kNumber, focus, Integer(integer)};
}

absl::StatusOr<Value> ParseNumber(std::string_view text, int64_t focus) {
  const std::optional<NumberKind> kind = KindOf(text);
  if (!kind)
    return ErrorAt(focus, absl::StrCat(Quote(text), " is not a number"));
  if (absl::int128 integer = 0;
      text.size() < 37 && absl::SimpleAtoi(text, &integer)) {
    return IntegerValue(integer, focus);
  }
  const v1::Dtype dtype =
      kind == NumberKind::kComplex ? v1::DTYPE_C128 : v1::DTYPE_F64;
  char element[16];
  if (!ElementWriter(dtype, true).Parse(text, element).ok()) {
    return ErrorAt(focus, "this number is too large");
  }
  return Value{Value::kNumber, focus, LoadElement(dtype, element)};
}

absl::StatusOr<v1::Scalar> ToScalar(const Value& value) {
  if (value.kind != Value::kNumber) return value.Expected("a number");
  const Number& number = value.number;
  v1::Scalar scalar;
  if (number.kind == NumberKind::kBool) {
    scalar.set_bool_value(number.integer != 0);
  } else if (number.kind == NumberKind::kReal) {
    scalar.set_float_value(number.real);
  } else if (number.kind == NumberKind::kComplex) {
    scalar.mutable_complex_value()->set_real(number.real);
    scalar.mutable_complex_value()->set_imag(number.imag);
  } else if (!Fits64Bits(number.integer)) {
    return ErrorAt(value.focus,
                   "this integer does not fit 64 bits; write it as a float");
  } else if (number.integer > kMaxInt64) {
    scalar.set_uint_value(static_cast<uint64_t>(number.integer));
  } else {
    scalar.set_int_value(static_cast<int64_t>(number.integer));
  }
  return scalar;
}

absl::StatusOr<v1::Tensor> ToTensor(const Value& constant,
                                    std::optional<v1::Dtype> dtype) {
  v1::Tensor tensor;
  for (const Value* level = &constant; level->IsSequence();
       level = level->items.data()) {
    tensor.add_shape(level->items.size());
    if (level->items.empty()) break;
  }
  std::vector<const Value*> numbers;
  ABSL_RETURN_IF_ERROR(Flatten(constant, tensor.shape(), numbers));
  DtypeGuess guess;
  for (const Value* value : numbers)
    guess.Add(value->number.kind, absl::StrCat(value->number.integer));
  tensor.set_dtype(dtype.value_or(guess.dtype()));

  const int size = client::ElementSize(tensor.dtype());
  std::string& data = *tensor.mutable_data();
  data.resize(numbers.size() * size);
  ElementWriter writer(tensor.dtype(), true);
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (!writer.Store(numbers[i]->number, &data[i * size]).ok()) {
      return ErrorAt(numbers[i]->focus,
                     absl::StrCat("this number does not fit ",
                                  client::DtypeName(tensor.dtype())));
    }
  }
  return tensor;
}

std::optional<Number> Fold(std::string_view symbol, const Number& left,
                           const Number& right) {
  const NumberKind kind = std::max(left.kind, right.kind);
  if (kind == NumberKind::kBool) return std::nullopt;
  if (kind == NumberKind::kReal)
    return FoldReals(symbol, left.real, right.real);
  if (kind == NumberKind::kInteger) {
    return std::max(std::abs(left.real), std::abs(right.real)) > kLargestExact
               ? FoldReals(symbol, left.real, right.real)
               : FoldIntegers(symbol, left.integer, right.integer);
  }
  const std::complex<double> a(left.real, left.imag);
  const std::complex<double> b(right.real, right.imag);
  const auto complex = [](std::complex<double> value) {
    return Number{NumberKind::kComplex, 0, value.real(), value.imag()};
  };
  if (symbol == "+") return complex(a + b);
  if (symbol == "-") return complex(a - b);
  if (symbol == "*") return complex(a * b);
  if (symbol == "/") return complex(a / b);
  return std::nullopt;
}

}  // namespace tensord::cli
