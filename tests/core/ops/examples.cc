#include "tests/core/ops/examples.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <numbers>
#include <string>

#include "absl/log/check.h"
#include "absl/strings/str_split.h"

namespace tensord::ops::testing {
namespace {

// At most 32, so that 1,024 elements hold every pair.
Numbers SpecialNumbers(Dtype dtype) {
  const Real top = Highest(dtype);
  Numbers numbers;
  if (!IsInexact(dtype)) {
    const Real bits = 8 * SizeOf(dtype);
    for (const Real x :
         std::initializer_list<Real>{0,
                                     1,
                                     2,
                                     3,
                                     7,
                                     -1,
                                     -2,
                                     -3,
                                     -7,
                                     bits - 1,
                                     bits,
                                     bits + 1,
                                     256,
                                     top,
                                     top - 1,
                                     Lowest(dtype),
                                     Lowest(dtype) + 1,
                                     0x1p24 + 1,
                                     0x1p32,
                                     Real{0x1p53} + 1,
                                     Real{0x1p60} + 0x1p52 + 1}) {
      numbers.push_back(Wrap(dtype, static_cast<Int128>(x)));
    }
    return numbers;
  }
  const Real tiny = Ulp(dtype, 0);
  if (IsComplex(dtype)) {
    const std::array<Real, 8> parts = {0.0,  -0.0,      1,          -2.5,
                                       tiny, kInfinity, -kInfinity, kNan};
    for (const Real real : parts) {
      for (const Real imag : parts) numbers.emplace_back(real, imag);
    }
    return numbers;
  }
  const Real epsilon = Ulp(dtype, 1);
  for (const Real x : std::initializer_list<Real>{
           0, 0.5, 1, 2.5, 3, tiny, top, kInfinity, std::log(top) + 0.5}) {
    numbers.insert(numbers.end(), {Round(dtype, x), Round(dtype, -x)});
  }
  for (const Real x : std::initializer_list<Real>{
           kNan, 0.1, 1.5, -2, 1 + epsilon, 1 - epsilon / 2, 0.5 - epsilon / 4,
           1 / epsilon + 1, SmallestNormal(dtype), 2 * std::sqrt(top),
           std::numbers::pi_v<Real> / 2, 0x1p31, 0x1p63, -epsilon}) {
    numbers.push_back(Round(dtype, x));
  }
  return numbers;
}

// The seeded elements of one array.
class Source {
 public:
  Source(Dtype dtype, int input, int64_t count)
      : dtype_(dtype),
        input_(input),
        count_(count),
        specials_(SpecialNumbers(dtype)),
        dice_(count * 1000 + IndexOf(dtype) * 10 + input) {}

  Numbers Draw(const std::string& kind) {
    const auto draw = DrawerOf(kind);
    Numbers numbers;
    for (int64_t i = 0; i < count_; ++i) {
      numbers.push_back(CastNumber(IsInexact(dtype_) ? dtype_ : Dtype::kI64,
                                   dtype_, draw(i)));
    }
    return numbers;
  }

 private:
  std::function<Number(int64_t)> DrawerOf(const std::string& kind) {
    if (kind.empty()) return [this](int64_t) { return Any(); };
    if (kind == "special") return [this](int64_t i) { return Special(i); };
    if (kind == "moderate") return [this](int64_t) { return Moderate(); };
    if (kind == "small") return [this](int64_t) { return Small(); };
    if (kind == "spiked") return [this](int64_t) { return Spiked(); };
    if (kind == "unit") return [this](int64_t) { return Unit(); };
    const size_t dots = kind.find("..");
    CHECK_NE(dots, std::string::npos) << kind;
    return [this, low = std::stoll(kind),
            high = std::stoll(kind.substr(dots + 2))](int64_t) {
      return static_cast<Real>(dice_.Between(low, high));
    };
  }

  Real Float(int least_exponent, int most_exponent) {
    const Real fraction = 1 + static_cast<Real>(dice_.Bits()) * 0x1p-64;
    const Real x =
        std::ldexp(fraction, dice_.Between(least_exponent, most_exponent));
    return dice_.OneIn(2) ? x : -x;
  }

  Number Any() {
    if (dice_.OneIn(4)) return dice_.Pick(specials_);
    if (!IsInexact(dtype_)) {
      return Wrap(dtype_, dice_.OneIn(2) ? dice_.Between(-20, 70)
                                         : static_cast<int64_t>(dice_.Bits()));
    }
    if (IsComplex(dtype_)) return {Float(-4, 3), Float(-4, 3)};
    const int range = std::ilogb(Highest(dtype_));
    return dice_.OneIn(4) ? Float(-range - 8, range) : Float(-4, 4);
  }

  Number Special(int64_t i) {
    const int64_t size = std::ssize(specials_);
    if (input_ > 1) return Any();
    return specials_[(input_ == 0 ? i : i + i / size) % size];
  }

  Number Moderate() {
    return IsComplex(dtype_) ? Number{Float(-2, 1), Float(-2, 1)} : Any();
  }

  Number Small() {
    if (dtype_ == Dtype::kBool) return Truth(dice_.OneIn(2));
    if (!IsInexact(dtype_)) {
      return static_cast<Real>(dice_.Between(Lowest(dtype_) < 0 ? -4 : 0, 4));
    }
    return {dice_.Between(-16, 16) / 4.0, dice_.Between(-16, 16) / 4.0};
  }

  Number Spiked() {
    if (!IsInexact(dtype_)) return Any();
    if (IsComplex(dtype_) || !dice_.OneIn(count_ / 5 + 2)) return Small();
    return dice_.Pick(std::array{kNan, kInfinity, kInfinity, -kInfinity});
  }

  Number Unit() {
    if (!IsInexact(dtype_)) return Wrap(dtype_, dice_.Bits() | 1);
    if (count_ > 2 && dice_.OneIn(count_ / 8 + 2))
      return dice_.OneIn(2) ? 2 : 0.5;
    if (IsComplex(dtype_) && dice_.OneIn(2)) return {0, 1};
    return dice_.OneIn(2) ? 1 : -1;
  }

  const Dtype dtype_;
  const int input_;
  const int64_t count_;
  const Numbers specials_;
  Dice dice_;
};

Number ParseNumber(const std::string& text) {
  char* end = nullptr;
  const Real first = std::strtold(text.c_str(), &end);
  CHECK(end != text.c_str()) << text;
  if (*end == 'j') return {0, first};
  return {first, std::strtold(end, nullptr)};
}

Array ParseScalar(const std::string& text) {
  if (text == "true" || text == "false") {
    return {Dtype::kBool, {}, {Truth(text == "true")}, true};
  }
  const Number number = ParseNumber(text);
  Dtype dtype = text.ends_with('j') ? Dtype::kC128 : Dtype::kF64;
  if (text.find_first_not_of("-0123456789") == std::string::npos) {
    dtype = number.real() > Highest(Dtype::kI64) ? Dtype::kU64 : Dtype::kI64;
  }
  return {dtype, {}, {number}, true};
}

std::vector<std::string> Split(std::string_view text, char separator) {
  return absl::StrSplit(text, separator, absl::SkipEmpty());
}

Array MakeArray(const std::string& text, int input, Dtype tested,
                Elements elements) {
  const size_t open = text.find('[');
  const size_t close = text.find(']');
  if (open == std::string::npos) return ParseScalar(text);

  Array array{tested};
  if (const std::string name = text.substr(0, open); name != "T") {
    const auto* facts = std::ranges::find(kDtypes, name, &DtypeFacts::name);
    CHECK(facts != kDtypes.end()) << text;
    array.dtype = facts->dtype;
  }
  if (IsString(array.dtype)) {  // See words.h.
    array = MakeArray("u8" + text.substr(open), input, tested, elements);
    array.dtype = Dtype::kString;
    return array;
  }
  for (const auto& extent :
       Split(text.substr(open + 1, close - open - 1), ',')) {
    array.shape.push_back(std::stoll(extent));
  }
  const std::string suffix = text.substr(std::min(close + 2, text.size()));
  if (text[close + 1] == '=') {
    for (const std::string& number : Split(suffix, ',')) {
      array.values.push_back(
          CastNumber(array.dtype, array.dtype, ParseNumber(number)));
    }
    CHECK_EQ(std::ssize(array.values), Count(array.shape)) << text;
    return array;
  }
  if (elements == Elements::kListed) return array;

  Array drawn = array;
  if (elements == Elements::kRepeated && array.rank() > 0) {
    drawn.shape[input % array.rank()] = 1;
  }
  drawn.values = Source(array.dtype, input, Count(drawn.shape)).Draw(suffix);
  return BroadcastTo(drawn, array.shape);
}

}  // namespace

Arrays MakeArrays(std::string_view description, Dtype tested,
                  Elements elements) {
  Arrays arrays;
  for (const std::string& text : Split(description, ' ')) {
    arrays.push_back(MakeArray(text, arrays.size(), tested, elements));
  }
  return arrays;
}

}  // namespace tensord::ops::testing
