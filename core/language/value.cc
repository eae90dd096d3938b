#include "core/language/value.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/kernels/elementwise/fitting.h"
#include "core/ops/wire.h"

namespace tensord::language {
namespace {

constexpr int64_t kMaxInt64 = std::numeric_limits<int64_t>::max();
// Integers are exact up to this many bits, so that a sum of two fits 128.
constexpr int kExactBits = 120;

Number Integer(absl::int128 integer) {
  return {integer, static_cast<double>(integer)};
}

bool Fits64Bits(absl::int128 integer) {
  return integer >= -kMaxInt64 - 1 &&
         integer <= std::numeric_limits<uint64_t>::max();
}

// As a float it would be wrong unseen, as in `3 ** 200 % 7`.
absl::Status IntegerTooLarge(int focus) {
  return ErrorAt(focus, "this integer is too large; write it as a float");
}

std::optional<Number> FoldReals(std::string_view symbol, double a, double b) {
  const auto real = [](double value) {
    return Number{.real = value, .kind = NumberKind::kReal};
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
  if (symbol != "//") return std::nullopt;
  return real(std::copysign(std::round((a - remainder) / b), a / b));
}

absl::StatusOr<std::optional<Number>> FoldIntegers(std::string_view symbol,
                                                   absl::int128 a,
                                                   absl::int128 b, int focus) {
  const auto rough =
      FoldReals(symbol, static_cast<double>(a), static_cast<double>(b));
  if (symbol == "/" || (symbol == "**" && b < 0)) return rough;
  if (rough && std::abs(rough->real) > std::ldexp(1, kExactBits))
    return IntegerTooLarge(focus);
  if (symbol == "+") return Integer(a + b);
  if (symbol == "-") return Integer(a - b);
  if (symbol == "*") return Integer(a * b);
  if (symbol == "&") return Integer(a & b);
  if (symbol == "|") return Integer(a | b);
  if (symbol == "^") return Integer(a ^ b);
  if ((symbol == ">>" || symbol == "<<") && b >= 0) {
    const int bits =
        static_cast<int>(std::min<absl::int128>(b, kExactBits + 2));
    if (symbol == ">>") return Integer(a >> bits);
    return FoldIntegers("*", a, absl::int128(1) << bits, focus);
  }
  if ((symbol == "//" || symbol == "%") && b != 0) {
    const absl::int128 quotient =
        a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    return Integer(symbol == "%" ? a - quotient * b : quotient);
  }
  if (symbol != "**") return std::nullopt;
  absl::int128 power = 1;
  // A larger exponent has a base of -1, 0 or 1.
  for (b = std::min(b, 128 + b % 2); b > 0; --b) power *= a;
  return Integer(power);
}

// Collects the numbers or strings of a value that should have this shape.
absl::Status Flatten(const Value& value, ShapeView shape, Value::Kind kind,
                     std::vector<const Value*>& elements) {
  if (shape.empty()) {
    if (value.kind != kind) {
      return value.Expected(kind == Value::kString ? "a string"
                                                   : "a number, as before");
    }
    elements.push_back(&value);
    return absl::OkStatus();
  }
  if (!value.IsSequence() || value.items.size() != shape[0]) {
    return value.Expected(
        absl::StrCat(Counted(shape[0], "item"), ", as before"));
  }
  for (const Value& item : value.items)
    ABSL_RETURN_IF_ERROR(Flatten(item, shape.subspan(1), kind, elements));
  return absl::OkStatus();
}

// An integer beyond 64 bits is rounded.
Scalar ToScalar(const Number& number) {
  if (number.kind == NumberKind::kBool) return Scalar(number.integer != 0);
  if (number.kind == NumberKind::kComplex) {
    return Scalar(Complex128(number.real, number.imag));
  }
  if (number.kind == NumberKind::kReal || !Fits64Bits(number.integer)) {
    return Scalar(number.real);
  }
  return number.integer < 0 ? Scalar(static_cast<int64_t>(number.integer))
                            : Scalar(static_cast<uint64_t>(number.integer));
}

// The first of bool, i64, u64, f64 and c128 whose kind and sign suit them all.
Dtype DefaultDtype(absl::Span<const Value* const> numbers) {
  NumberKind kind = numbers.empty() ? NumberKind::kReal : NumberKind::kBool;
  bool above_i64 = false;
  for (const Value* value : numbers) {
    kind = std::max(kind, value->number.kind);
    above_i64 |= value->number.integer > kMaxInt64;
  }
  if (kind == NumberKind::kBool) return Dtype::kBool;
  if (kind == NumberKind::kInteger)
    return above_i64 ? Dtype::kU64 : Dtype::kI64;
  return kind == NumberKind::kReal ? Dtype::kF64 : Dtype::kC128;
}

std::string Describe(const Value& value) {
  constexpr const char* kNumbers[] = {"a bool", "an integer", "a float",
                                      "a complex number"};
  // clang-format off
  switch (value.kind) {
    case Value::kNone:     return "None";
    case Value::kEllipsis: return "'...'";
    case Value::kNumber:   return kNumbers[static_cast<int>(value.number.kind)];
    case Value::kString:   return "the string " + Quote(value.text);
    case Value::kStored:   return "the name " + Quote(value.text);
    case Value::kLocal:    return "a tensor";
    case Value::kList:     return absl::StrCat("a list of ", value.items.size());
    case Value::kTuple:    return absl::StrCat("a tuple of ", value.items.size());
    case Value::kSlice:    break;
  }
  // clang-format on
  return "a slice";
}

}  // namespace

NumberKind NumberKindOf(Dtype dtype) {
  if (IsComplex(dtype)) return NumberKind::kComplex;
  if (IsFloat(dtype)) return NumberKind::kReal;
  return IsInteger(dtype) ? NumberKind::kInteger : NumberKind::kBool;
}

absl::Status Value::Expected(std::string_view what) const {
  return ErrorAt(focus, "expected ", what, ", found ", Describe(*this));
}

Value IntegerValue(absl::int128 integer, int focus) {
  return {Value::kNumber, focus, Integer(integer)};
}

Value NumberValue(const Scalar& scalar, int focus) {
  const auto both = scalar.As<Complex128>();
  Number number = {0, both.real(), both.imag(), NumberKindOf(scalar.dtype())};
  if (number.kind <= NumberKind::kInteger) {
    number.integer = number.real < 0 ? absl::int128(scalar.As<int64_t>())
                                     : absl::int128(scalar.As<uint64_t>());
  }
  return {Value::kNumber, focus, number};
}

absl::StatusOr<Value> ParseNumber(std::string_view text, int focus) {
  if (std::ranges::all_of(text, absl::ascii_isdigit)) {
    constexpr size_t kExactDigits = 36;
    absl::int128 integer = 0;
    if (text.size() > kExactDigits || !absl::SimpleAtoi(text, &integer))
      return IntegerTooLarge(focus);
    return IntegerValue(integer, focus);
  }
  double real = 0;
  if (!absl::SimpleAtod(absl::StripSuffix(text, "j"), &real)) {
    return ErrorAt(focus, Quote(text), " is not a number");
  }
  if (std::isinf(real)) return ErrorAt(focus, "this number is too large");
  return NumberValue(
      text.ends_with('j') ? Scalar(Complex128(0, real)) : Scalar(real), focus);
}

absl::Status WriteScalar(const Value& value, v1::Scalar& scalar) {
  if (value.kind != Value::kNumber) return value.Expected("a number");
  const Number& number = value.number;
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
  return absl::OkStatus();
}

absl::StatusOr<v1::Tensor> ToTensor(const Value& constant,
                                    std::optional<Dtype> dtype) {
  v1::Tensor tensor;
  for (const Value* level = &constant; level->IsSequence();
       level = level->items.data()) {
    tensor.add_shape(level->items.size());
    if (level->items.empty()) break;
  }
  if (constant.IsText() || dtype == Dtype::kString) {
    std::vector<const Value*> strings;
    ABSL_RETURN_IF_ERROR(
        Flatten(constant, tensor.shape(), Value::kString, strings));
    tensor.set_dtype(v1::DTYPE_STRING);
    for (const Value* string : strings) tensor.add_strings(string->text);
    return tensor;
  }
  std::vector<const Value*> numbers;
  ABSL_RETURN_IF_ERROR(
      Flatten(constant, tensor.shape(), Value::kNumber, numbers));
  if (!dtype) dtype = DefaultDtype(numbers);
  tensor.set_dtype(ops::ToProto(*dtype));

  std::string& data = *tensor.mutable_data();
  data.resize(numbers.size() * SizeOf(*dtype));
  for (size_t i = 0; i < numbers.size(); ++i) {
    const Number& number = numbers[i]->number;
    const Scalar scalar = ToScalar(number);
    // Rounding can bring an integer just below the lowest i64 into range.
    if (!kernels::CheckUnchanged(scalar, *dtype).ok() ||
        (!IsInexact(*dtype) && !Fits64Bits(number.integer))) {
      return WithOffset(
          Error(Reason::kValueOutOfRange, "this number does not fit ", *dtype),
          numbers[i]->focus);
    }
    scalar.Write(*dtype, &data[i * SizeOf(*dtype)]);
  }
  return tensor;
}

std::optional<Dtype> DtypeNamed(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kNumPyPrefixes[] = {
      {"uint", "u"},
      {"int", "i"},
      {"float", "f"},
      {"bfloat", "bf"},
      {"complex", "c"}};
  std::string own(name);
  for (const auto& [numpy, brief] : kNumPyPrefixes) {
    if (name.starts_with(numpy)) own.replace(0, numpy.size(), brief);
  }
  const auto* found = std::ranges::find(kDtypes, own, &DtypeFacts::name);
  return found == kDtypes.end() ? std::nullopt : std::optional(found->dtype);
}

absl::StatusOr<Dtype> ToDtype(const Value& value) {
  if (value.kind == Value::kString || value.kind == Value::kStored) {
    if (const auto dtype = DtypeNamed(value.text)) return *dtype;
  }
  return value.Expected("a dtype, such as f32, i64 or bool");
}

absl::StatusOr<std::optional<Number>> Fold(std::string_view symbol,
                                           const Number& left,
                                           const Number& right, int focus) {
  const NumberKind kind = std::max(left.kind, right.kind);
  if (kind == NumberKind::kBool) return std::nullopt;
  if (kind == NumberKind::kReal)
    return FoldReals(symbol, left.real, right.real);
  if (kind == NumberKind::kInteger)
    return FoldIntegers(symbol, left.integer, right.integer, focus);
  const std::complex<double> a(left.real, left.imag);
  const std::complex<double> b(right.real, right.imag);
  const auto complex = [](std::complex<double> value) {
    return Number{0, value.real(), value.imag(), NumberKind::kComplex};
  };
  if (symbol == "+") return complex(a + b);
  if (symbol == "-") return complex(a - b);
  if (symbol == "*") return complex(a * b);
  if (symbol == "/") return complex(a / b);
  return std::nullopt;
}

}  // namespace tensord::language
