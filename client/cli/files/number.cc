#include "client/cli/files/number.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/terminal/text.h"
#include "fast_float/fast_float.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

bool IsSign(char c) { return c == '-' || c == '+'; }
bool IsSigned(v1::Dtype dtype) {
  return dtype >= v1::DTYPE_I8 && dtype <= v1::DTYPE_I64;
}
bool IsSingle(v1::Dtype dtype) {
  return dtype == v1::DTYPE_F32 || dtype == v1::DTYPE_C64;
}

// Calls `visit` with a variable of a float dtype, or of a complex dtype's part.
template <typename Visitor>
double WithFloat(v1::Dtype dtype, Visitor visit) {
  if (dtype == v1::DTYPE_F16) return visit(_Float16{});
  if (dtype == v1::DTYPE_BF16) return visit(__bf16{});
  return IsSingle(dtype) ? visit(float{}) : visit(double{});
}

double LoadReal(v1::Dtype dtype, const char* element) {
  return WithFloat(dtype, [element](auto part) {
    std::memcpy(&part, element, sizeof(part));
    return static_cast<double>(part);
  });
}

// Returns the value as it is stored.
double StoreReal(double value, v1::Dtype dtype, char* element) {
  return WithFloat(dtype, [value, element](auto part) {
    part = static_cast<decltype(part)>(value);
    std::memcpy(element, &part, sizeof(part));
    return static_cast<double>(part);
  });
}

template <typename T>
fast_float::from_chars_result ParseFloat(std::string_view text, T& value) {
  return fast_float::from_chars(
      text.data(), text.data() + text.size(), value,
      fast_float::chars_format::general |
          fast_float::chars_format::allow_leading_plus);
}

// Reads straight into T, which rounds once. Nothing if the number is too large.
template <typename T>
std::optional<double> ParseAs(std::string_view text) {
  T value = 0;
  if (!ParseFloat(text, value) && std::isinf(value)) return std::nullopt;
  return value;
}

template <typename T>
size_t ParseQuicklyAs(std::string_view text, char separator,
                      absl::Span<char> elements) {
  const char* at = text.data();
  const char* const end = at + text.size();
  for (size_t i = 0; i < elements.size(); i += sizeof(T)) {
    if (i > 0 && (at == end || *at != separator)) return 0;
    if (i > 0) ++at;
    T value = 0;
    const auto result = fast_float::from_chars(at, end, value);
    if (!result) return 0;
    if constexpr (std::is_floating_point_v<T>) {
      // From this size on, a float may have rounded an integer.
      constexpr T kExact = uint64_t{1} << std::numeric_limits<T>::digits;
      if (std::abs(value) >= kExact) return 0;
    }
    std::memcpy(&elements[i], &value, sizeof(T));
    at = result.ptr;
  }
  return at - text.data();
}

// The integer that decimal text stands for, as "1200", "1200.0" and "1.2e3" do.
// Nothing if there is none of at most 38 digits.
std::optional<absl::int128> ParseInteger(std::string_view text) {
  absl::int128 value = 0;
  if (absl::SimpleAtoi(text, &value)) return value;
  const size_t e = std::min(text.find_first_of("eE"), text.size());
  int32_t exponent = 0;
  if (e < text.size() && !absl::SimpleAtoi(text.substr(e + 1), &exponent)) {
    return std::nullopt;
  }
  std::string digits;
  int64_t zeros = exponent;
  bool in_fraction = false;
  for (const char c : text.substr(0, e)) {
    if (c == '.') in_fraction = true;
    if (c == '.' || IsSign(c)) continue;
    if (!absl::ascii_isdigit(c)) return std::nullopt;
    if (c != '0' || !digits.empty()) digits += c;
    if (in_fraction) --zeros;
  }
  if (digits.empty()) return 0;
  for (; digits.back() == '0'; ++zeros) digits.pop_back();
  if (zeros < 0 || zeros + digits.size() > 38 ||
      !absl::SimpleAtoi(digits.append(zeros, '0'), &value)) {
    return std::nullopt;
  }
  return text[0] == '-' ? -value : value;
}

// Whether `value` is exactly the integer in `text`.
bool IsExactly(double value, std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of("+-0"), text.size() - 1));
  return absl::StrFormat("%.0f", std::abs(value)) == text;
}

std::optional<NumberKind> KindOfReal(std::string_view text) {
  const std::string_view digits = text.substr(!text.empty() && IsSign(text[0]));
  if (digits.empty()) return std::nullopt;
  if (std::ranges::all_of(digits, [](char c) { return c >= '0' && c <= '9'; }))
    return NumberKind::kInteger;
  double value = 0;
  if (ParseFloat(text, value).ptr != text.end()) return std::nullopt;
  return NumberKind::kReal;
}

struct ComplexParts {
  std::string_view real;
  std::string_view imag;
};

std::optional<ComplexParts> SplitComplex(std::string_view text) {
  if (text.starts_with('(') && text.ends_with(')')) {
    text = text.substr(1, text.size() - 2);
  }
  if (!text.ends_with('j')) return std::nullopt;
  text.remove_suffix(1);
  ComplexParts parts = {"0", text};
  for (size_t i = 1; i < text.size(); ++i) {
    if (IsSign(text[i]) && text[i - 1] != 'e' && text[i - 1] != 'E') {
      parts = {text.substr(0, i), text.substr(i)};
    }
  }
  if (!KindOfReal(parts.real) || !KindOfReal(parts.imag)) return std::nullopt;
  return parts;
}

// The double with the fewest digits that rounds to the same 16-bit float.
double Shorten(double value, v1::Dtype dtype) {
  for (int precision = 0; precision < 5; ++precision) {
    char buffer[32];
    const auto end = std::to_chars(buffer, buffer + sizeof(buffer), value,
                                   std::chars_format::scientific, precision);
    const double shorter = *ParseAs<double>({buffer, end.ptr});
    if (StoreReal(shorter, dtype, buffer) == value) return shorter;
  }
  return value;
}

// As Python does, always with a point or an exponent.
void AppendReal(double value, v1::Dtype dtype, Spelling spelling,
                std::string& text) {
  if (!std::isfinite(value)) {
    const bool nan = std::isnan(value);
    if (spelling == Spelling::kJson) {
      text += nan ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"";
      return;
    }
    if (std::signbit(value) && (!nan || spelling == Spelling::kExact))
      text += '-';
    text += nan ? "nan" : "inf";
    return;
  }
  if (dtype == v1::DTYPE_F16 || dtype == v1::DTYPE_BF16) {
    value = Shorten(value, dtype);
  }
  const bool fixed =
      value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  const auto format =
      fixed ? std::chars_format::fixed : std::chars_format::scientific;
  char buffer[32];
  char* const limit = buffer + sizeof(buffer);
  char* const end =
      IsSingle(dtype)
          ? std::to_chars(buffer, limit, static_cast<float>(value), format).ptr
          : std::to_chars(buffer, limit, value, format).ptr;
  text.append(buffer, end);
  if (fixed && std::find(buffer, end, '.') == end) text += ".0";
}

void AppendNumber(const Number& number, v1::Dtype dtype, Spelling spelling,
                  std::string& text) {
  switch (number.kind) {
    case NumberKind::kBool:
      text += number.integer != 0 ? "true" : "false";
      return;
    case NumberKind::kInteger:
      return number.integer < 0
                 ? absl::StrAppend(&text, static_cast<int64_t>(number.integer))
                 : absl::StrAppend(&text,
                                   static_cast<uint64_t>(number.integer));
    case NumberKind::kReal:
      return AppendReal(number.real, dtype, spelling, text);
    case NumberKind::kComplex:
      const bool quoted = spelling == Spelling::kJson;
      if (quoted) spelling = Spelling::kPlain;
      std::string imag;
      AppendReal(number.imag, dtype, spelling, imag);
      if (quoted) text += '"';
      AppendReal(number.real, dtype, spelling, text);
      absl::StrAppend(&text, imag[0] == '-' ? "" : "+", imag,
                      quoted ? "j\"" : "j");
  }
}

}  // namespace

NumberKind KindOf(v1::Dtype dtype) {
  if (dtype == v1::DTYPE_BOOL) return NumberKind::kBool;
  if (dtype <= v1::DTYPE_I64) return NumberKind::kInteger;
  return dtype < v1::DTYPE_C64 ? NumberKind::kReal : NumberKind::kComplex;
}

std::optional<NumberKind> KindOf(std::string_view text) {
  if (const auto kind = KindOfReal(text)) return kind;
  if (absl::EqualsIgnoreCase(text, "true") ||
      absl::EqualsIgnoreCase(text, "false")) {
    return NumberKind::kBool;
  }
  if (SplitComplex(text)) return NumberKind::kComplex;
  return std::nullopt;
}

Number LoadElement(v1::Dtype dtype, const char* element) {
  Number number = {.kind = KindOf(dtype)};
  const int size = client::ElementSize(dtype);
  if (number.kind >= NumberKind::kReal) {
    number.real = LoadReal(dtype, element);
    if (number.kind == NumberKind::kComplex) {
      number.imag = LoadReal(dtype, element + size / 2);
    }
    return number;
  }
  uint64_t bits = 0;
  std::memcpy(&bits, element, size);
  number.integer = dtype == v1::DTYPE_BOOL ? uint64_t{bits != 0} : bits;
  if (IsSigned(dtype) && bits >> (8 * size - 1) != 0) {
    number.integer -= absl::int128(1) << (8 * size);
  }
  number.real = static_cast<double>(number.integer);
  return number;
}

void DtypeGuess::Add(NumberKind kind, std::string_view text) {
  kind_ = std::max(kind, kind_.value_or(kind));
  if (kind == NumberKind::kInteger && text.size() >= 19)
    above_i64_ |= ParseInteger(text) > std::numeric_limits<int64_t>::max();
}

v1::Dtype DtypeGuess::dtype() const {
  if (kind_ == NumberKind::kBool) return v1::DTYPE_BOOL;
  if (kind_ == NumberKind::kInteger) {
    return above_i64_ ? v1::DTYPE_U64 : v1::DTYPE_I64;
  }
  return kind_ == NumberKind::kComplex ? v1::DTYPE_C128 : v1::DTYPE_F64;
}

size_t ParseQuickly(std::string_view text, char separator, v1::Dtype dtype,
                    absl::Span<char> elements) {
  const auto parse = dtype == v1::DTYPE_F64   ? ParseQuicklyAs<double>
                     : dtype == v1::DTYPE_F32 ? ParseQuicklyAs<float>
                     : dtype == v1::DTYPE_I64 ? ParseQuicklyAs<int64_t>
                     : dtype == v1::DTYPE_I32 ? ParseQuicklyAs<int32_t>
                                              : nullptr;
  return parse == nullptr ? 0 : parse(text, separator, elements);
}

ElementWriter::ElementWriter(v1::Dtype dtype, bool chosen, std::string advice)
    : dtype_(dtype),
      kind_(KindOf(dtype)),
      size_(client::ElementSize(dtype)),
      chosen_(chosen),
      advice_(std::move(advice)) {}

absl::Status ElementWriter::Store(const Number& number, char* element) {
  if (TryStore(number, element)) return absl::OkStatus();
  std::string text;
  AppendNumber(number, v1::DTYPE_F64, Spelling::kPlain, text);
  return DoesNotFit(text);
}

absl::Status ElementWriter::Parse(std::string_view text, char* element) {
  const size_t parsed =
      ParseQuickly(text, 0, dtype_, absl::MakeSpan(element, size_));
  if (parsed > 0 && parsed == text.size()) return absl::OkStatus();
  const std::optional<NumberKind> kind = KindOf(text);
  if (!kind)
    return absl::InvalidArgumentError(Quote(text) + " is not a number");
  return TryParse(*kind, text, element) ? absl::OkStatus() : DoesNotFit(text);
}

bool ElementWriter::TryStore(const Number& number, char* element) {
  const auto store = [this](double value, char* part) {
    return std::isinf(StoreReal(value, dtype_, part)) == std::isinf(value);
  };
  if (kind_ == NumberKind::kComplex ? !store(number.imag, element + size_ / 2)
                                    : number.imag != 0) {
    return false;
  }
  if (kind_ >= NumberKind::kReal) {
    return store(number.real, element) &&
           (number.kind != NumberKind::kInteger ||
            absl::int128(LoadReal(dtype_, element)) == number.integer ||
            CountRoundedInteger());
  }
  absl::int128 integer = number.integer;
  if (number.kind >= NumberKind::kReal) {
    if (number.real != std::trunc(number.real) ||
        std::abs(number.real) > 1e20) {
      return false;
    }
    integer = absl::int128(number.real);
  }
  const int bits =
      kind_ == NumberKind::kBool ? 1 : 8 * size_ - IsSigned(dtype_);
  const absl::int128 limit = absl::int128(1) << bits;
  const uint64_t low = absl::Int128Low64(integer);
  std::memcpy(element, &low, size_);
  return integer < limit && integer >= (IsSigned(dtype_) ? -limit : 0);
}

bool ElementWriter::TryParse(NumberKind kind, std::string_view text,
                             char* element) {
  if (kind == NumberKind::kBool) {
    const int truth = absl::EqualsIgnoreCase(text, "true") ? 1 : 0;
    return TryStore({kind, truth, 1.0 * truth}, element);
  }
  const auto parse = IsSingle(dtype_) ? ParseAs<float> : ParseAs<double>;
  if (const auto parts = SplitComplex(text)) {
    const auto real = parse(parts->real);
    const auto imag = parse(parts->imag);
    return real && imag && TryStore({kind, 0, *real, *imag}, element);
  }
  if (kind_ < NumberKind::kReal) {
    const auto integer = ParseInteger(text);
    return integer && TryStore({.integer = *integer}, element);
  }
  const auto real = parse(text);
  if (!real || !TryStore({NumberKind::kReal, 0, *real}, element)) return false;
  // Every float dtype holds the integers up to 256.
  return kind != NumberKind::kInteger || std::abs(*real) <= 256 ||
         IsExactly(LoadReal(dtype_, element), text) || CountRoundedInteger();
}

bool ElementWriter::CountRoundedInteger() {
  ++rounded_integers_;
  return chosen_;
}

absl::Status ElementWriter::DoesNotFit(std::string_view text) const {
  const bool roundable = !chosen_ && KindOf(text) == NumberKind::kInteger;
  return absl::InvalidArgumentError(
      absl::StrCat(Quote(text), " does not fit ", client::DtypeName(dtype_),
                   !advice_.empty() ? advice_
                   : roundable      ? " exactly; --dtype=f64 rounds it"
                   : chosen_        ? "; choose another --dtype"
                                    : ""));
}

void AppendElement(v1::Dtype dtype, const char* element, Spelling spelling,
                   std::string& text) {
  AppendNumber(LoadElement(dtype, element), dtype, spelling, text);
}

}  // namespace tensord::cli
