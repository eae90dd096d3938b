#include "client/cli/files/number.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/files/parse_common.h"
#include "client/cli/terminal/text.h"
#include "fast_float/fast_float.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

bool AreEightDigits(uint64_t word) {
  // A byte above "9" overflows into its top bit, and one below "0" borrows from
  // it.
  return (((word + 0x4646464646464646) | (word - 0x3030303030303030)) &
          0x8080808080808080) == 0;
}
bool IsSign(char c) { return c == '-' || c == '+'; }
bool IsSigned(v1::Dtype dtype) {
  return dtype >= v1::DTYPE_I8 && dtype <= v1::DTYPE_I64;
}

template <typename T>
T Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

// The dtype of a complex number's parts; any other dtype itself.
v1::Dtype PartDtype(v1::Dtype dtype) {
  if (dtype == v1::DTYPE_C64) return v1::DTYPE_F32;
  return dtype == v1::DTYPE_C128 ? v1::DTYPE_F64 : dtype;
}

// A 16-bit float format.
struct Half {
  explicit Half(v1::Dtype dtype)
      : fraction_bits(dtype == v1::DTYPE_F16 ? 10 : 7),
        least_exponent(dtype == v1::DTYPE_F16 ? -14 : -126),
        infinity(0x7FFF >> fraction_bits << fraction_bits) {}

  double Decode(uint16_t bits) const {
    const int magnitude = bits & 0x7FFF;
    const int binade = std::max((magnitude >> fraction_bits) - 1, 0);
    const double value =
        magnitude > infinity ? NAN
        : magnitude == infinity
            ? INFINITY
            : std::ldexp(magnitude - (binade << fraction_bits),
                         binade + least_exponent - fraction_bits);
    return bits & 0x8000 ? -value : value;
  }

  uint16_t Encode(double value) const {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isnan(value)) return sign | infinity | 1 << (fraction_bits - 1);
    if (std::isinf(value)) return sign | infinity;
    const int exponent = std::max(std::ilogb(value), least_exponent);
    const int steps =
        std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
    return sign |
           std::min(((exponent - least_exponent) << fraction_bits) + steps,
                    infinity);
  }

  int fraction_bits;
  int least_exponent;
  int infinity;
};

double LoadReal(v1::Dtype dtype, const char* element) {
  if (dtype == v1::DTYPE_F64) return Load<double>(element);
  if (dtype == v1::DTYPE_F32) return Load<float>(element);
  return Half(dtype).Decode(Load<uint16_t>(element));
}

// False if the number is finite and too large.
bool StoreReal(double value, v1::Dtype dtype, char* element) {
  if (dtype == v1::DTYPE_F64) {
    std::memcpy(element, &value, 8);
  } else if (dtype == v1::DTYPE_F32) {
    const auto single = static_cast<float>(value);
    std::memcpy(element, &single, 4);
  } else {
    const uint16_t bits = Half(dtype).Encode(value);
    std::memcpy(element, &bits, 2);
  }
  return std::isinf(LoadReal(dtype, element)) == std::isinf(value);
}

// Reads straight into T, which rounds once. Nothing if the number is too large.
template <typename T>
std::optional<double> ParseAs(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  T value = 0;
  const auto result =
      fast_float::from_chars(text.data(), text.data() + text.size(), value);
  if (result.ec != std::errc() && std::isinf(value)) return std::nullopt;
  return value;
}

std::optional<double> ParseReal(std::string_view text, v1::Dtype dtype) {
  return PartDtype(dtype) == v1::DTYPE_F32 ? ParseAs<float>(text)
                                           : ParseAs<double>(text);
}

template <typename T>
bool ParseWhole(std::string_view text, char* element) {
  return !text.empty() &&
         ParseCommon<T>(text.begin(), text.end(), element) == text.end();
}

// The integer that decimal text stands for, as "1200", "1200.0" and "1.2e3" do.
// Nothing if there is none of at most 38 digits.
std::optional<absl::int128> ParseInteger(std::string_view text) {
  int64_t small = 0;
  const char* const end = text.data() + text.size();
  if (const auto result =
          std::from_chars(text.data(), text.data() + text.size(), small);
      result.ec == std::errc() && result.ptr == end) {
    return small;
  }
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
    if (!IsDigit(c)) return std::nullopt;
    if (c != '0' || !digits.empty()) digits += c;
    if (in_fraction) --zeros;
  }
  if (digits.empty()) return 0;
  for (; digits.back() == '0'; ++zeros) digits.pop_back();
  absl::int128 value = 0;
  if (zeros < 0 || zeros + digits.size() > 38 ||
      !absl::SimpleAtoi(digits.append(zeros, '0'), &value)) {
    return std::nullopt;
  }
  return text[0] == '-' ? -value : value;
}

// Whether `value` is exactly the integer in `text`.
bool IsExactly(double value, std::string_view text) {
  if (text.size() <= 18)
    return ParseInteger(text) == static_cast<int64_t>(value);
  text.remove_prefix(std::min(text.find_first_not_of("+-0"), text.size() - 1));
  return absl::StrFormat("%.0f", std::abs(value)) == text;
}

std::optional<NumberKind> KindOfReal(std::string_view text) {
  const char* at = text.data();
  const char* const end = at + text.size();
  const auto skip_digits = [&] {
    const char* const start = at;
    while (end - at >= 8 && AreEightDigits(Load<uint64_t>(at))) at += 8;
    while (at != end && IsDigit(*at)) ++at;
    return at != start;
  };
  if (at != end && IsSign(*at)) ++at;
  const std::string_view magnitude(at, end);
  bool digits = skip_digits();
  if (digits && at == end) return NumberKind::kInteger;
  if (at != end && *at == '.') {
    ++at;
    digits |= skip_digits();
  }
  if (digits && at != end && (*at == 'e' || *at == 'E')) {
    ++at;
    if (at != end && IsSign(*at)) ++at;
    digits = skip_digits();
  }
  if (digits && at == end) return NumberKind::kReal;
  for (const std::string_view word : {"nan", "inf", "infinity"}) {
    if (absl::EqualsIgnoreCase(magnitude, word)) return NumberKind::kReal;
  }
  return std::nullopt;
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
double Shorten(double value, const Half& half) {
  for (int precision = 0; precision < 5; ++precision) {
    char buffer[32];
    const auto end = std::to_chars(buffer, buffer + sizeof(buffer), value,
                                   std::chars_format::scientific, precision);
    const double shorter = *ParseAs<double>({buffer, end.ptr});
    if (half.Encode(shorter) == half.Encode(value)) return shorter;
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
    value = Shorten(value, Half(dtype));
  }
  const bool fixed =
      value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  const auto format =
      fixed ? std::chars_format::fixed : std::chars_format::scientific;
  char buffer[32];
  char* const limit = buffer + sizeof(buffer);
  char* const end =
      dtype == v1::DTYPE_F32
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
      AppendReal(number.imag, PartDtype(dtype), spelling, imag);
      if (quoted) text += '"';
      AppendReal(number.real, PartDtype(dtype), spelling, text);
      absl::StrAppend(&text, imag[0] == '-' ? "" : "+", imag,
                      quoted ? "j\"" : "j");
  }
}

}  // namespace

NumberKind KindOf(v1::Dtype dtype) {
  if (dtype == v1::DTYPE_BOOL) return NumberKind::kBool;
  if (dtype <= v1::DTYPE_I64) return NumberKind::kInteger;
  return dtype == PartDtype(dtype) ? NumberKind::kReal : NumberKind::kComplex;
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
    number.real = LoadReal(PartDtype(dtype), element);
    if (number.kind == NumberKind::kComplex) {
      number.imag = LoadReal(PartDtype(dtype), element + size / 2);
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
  if (kind != NumberKind::kInteger) return;
  if (text[0] == '-') {
    negative_ = true;
  } else if (text.size() >= 19) {
    above_i64_ |= ParseInteger(text) > std::numeric_limits<int64_t>::max();
  }
}

v1::Dtype DtypeGuess::dtype() const {
  if (kind_ == NumberKind::kBool) return v1::DTYPE_BOOL;
  if (kind_ == NumberKind::kInteger) {
    return above_i64_ && !negative_ ? v1::DTYPE_U64 : v1::DTYPE_I64;
  }
  return kind_ == NumberKind::kComplex ? v1::DTYPE_C128 : v1::DTYPE_F64;
}

ElementWriter::ElementWriter(v1::Dtype dtype, bool chosen)
    : dtype_(dtype),
      kind_(KindOf(dtype)),
      size_(client::ElementSize(dtype)),
      chosen_(chosen) {}

absl::Status ElementWriter::Store(const Number& number, char* element) {
  if (TryStore(number, element)) return absl::OkStatus();
  std::string text;
  AppendNumber(number, v1::DTYPE_F64, Spelling::kPlain, text);
  return DoesNotFit(text);
}

absl::Status ElementWriter::Parse(std::string_view text, char* element) {
  const bool done =
      dtype_ == v1::DTYPE_F64 ? ParseWhole<double>(text, element)
      : dtype_ == v1::DTYPE_F32
          ? ParseWhole<float>(text, element)
          : dtype_ == v1::DTYPE_I64 && ParseWhole<int64_t>(text, element);
  return done || TryParse(text, element) ? absl::OkStatus() : DoesNotFit(text);
}

bool ElementWriter::TryStore(const Number& number, char* element) {
  const v1::Dtype part = PartDtype(dtype_);
  if (kind_ == NumberKind::kComplex
          ? !StoreReal(number.imag, part, element + size_ / 2)
          : number.imag != 0) {
    return false;
  }
  if (kind_ >= NumberKind::kReal) {
    return StoreReal(number.real, part, element) &&
           (number.kind != NumberKind::kInteger ||
            absl::int128(LoadReal(part, element)) == number.integer ||
            NoteRoundedInteger());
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

bool ElementWriter::TryParse(std::string_view text, char* element) {
  if (text.back() == 'e' || text.back() == 'E') {  // True or false.
    const int truth = text.size() == 4 ? 1 : 0;
    return TryStore({NumberKind::kBool, truth, 1.0 * truth}, element);
  }
  if (const auto parts = SplitComplex(text)) {
    const auto real = ParseReal(parts->real, dtype_);
    const auto imag = ParseReal(parts->imag, dtype_);
    return real && imag &&
           TryStore({NumberKind::kComplex, 0, *real, *imag}, element);
  }
  if (kind_ < NumberKind::kReal) {
    const auto integer = ParseInteger(text);
    return integer && TryStore({.integer = *integer}, element);
  }
  const auto real = ParseReal(text, dtype_);
  if (!real || !TryStore({NumberKind::kReal, 0, *real}, element)) return false;
  // Every float dtype holds the integers up to 256.
  return std::abs(*real) <= 256 || KindOfReal(text) != NumberKind::kInteger ||
         IsExactly(LoadReal(PartDtype(dtype_), element), text) ||
         NoteRoundedInteger();
}

bool ElementWriter::NoteRoundedInteger() {
  ++rounded_integers_;
  return chosen_;
}

absl::Status ElementWriter::DoesNotFit(std::string_view text) const {
  const bool roundable = !chosen_ && KindOf(text) == NumberKind::kInteger;
  return absl::InvalidArgumentError(
      absl::StrCat(Quote(text), " does not fit ", client::DtypeName(dtype_),
                   roundable ? " exactly; --dtype=f64 rounds it"
                   : chosen_ ? "; choose another --dtype"
                             : ""));
}

void AppendElement(v1::Dtype dtype, const char* element, Spelling spelling,
                   std::string& text) {
  AppendNumber(LoadElement(dtype, element), dtype, spelling, text);
}

}  // namespace tensord::cli
