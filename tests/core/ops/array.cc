#include "tests/core/ops/array.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace tensord::ops::testing {
namespace {

struct Format {
  int digits;
  int max_exponent;
};

Format FormatOf(Dtype dtype) {
  if (dtype == Dtype::kF16) return {11, 15};
  if (dtype == Dtype::kBf16) return {8, 127};
  return RealDtype(dtype) == Dtype::kF32 ? Format{24, 127} : Format{53, 1023};
}

Real RoundPart(Dtype dtype, Real x) {
  if (!std::isfinite(x) || x == 0) return x;
  if (!IsHalf(dtype)) {
    return RealDtype(dtype) == Dtype::kF32 ? Real{static_cast<float>(x)}
                                           : Real{static_cast<double>(x)};
  }
  const Real ulp = Ulp(dtype, x);
  const Real rounded = std::rint(x / ulp) * ulp;
  return std::abs(rounded) > Highest(dtype) ? x * kInfinity : rounded;
}

Int128 Whole(Number number) {
  return number.real() < 0 ? Int128{static_cast<int64_t>(number.real())}
                           : Int128{static_cast<uint64_t>(number.real())};
}

}  // namespace

int64_t Array::PositionOf(const Ints& index) const {
  const size_t skipped = index.size() - shape.size();
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) {
      position = position * shape[axis] + index[skipped + axis];
    }
  }
  return position;
}

int64_t Count(const Ints& shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

std::string Text(Number number) {
  std::string text = absl::StrFormat("%.20g", number.real());
  if (number.imag() != 0 || std::signbit(number.imag())) {
    absl::StrAppendFormat(&text, "%+.20gj", number.imag());
  }
  return text;
}

std::string TypeText(const Array& array) {
  return absl::StrCat(array.dtype, "[", absl::StrJoin(array.shape, ","), "]");
}

Real Ulp(Dtype dtype, Real magnitude) {
  const Format format = FormatOf(dtype);
  const int exponent = std::max(std::ilogb(magnitude), 1 - format.max_exponent);
  return std::ldexp(Real{1}, exponent - format.digits + 1);
}

Real Highest(Dtype dtype) {
  if (dtype == Dtype::kBool) return 1;
  if (IsInteger(dtype)) {
    const int sign_bits = KindOf(dtype) == Kind::kSigned ? 1 : 0;
    return std::ldexp(Real{1}, 8 * SizeOf(dtype) - sign_bits) - 1;
  }
  return std::ldexp(2 - Ulp(dtype, 1), FormatOf(dtype).max_exponent);
}

Real Lowest(Dtype dtype) {
  if (IsInexact(dtype)) return -Highest(dtype);
  return KindOf(dtype) == Kind::kSigned ? -Highest(dtype) - 1 : 0;
}

Real SmallestNormal(Dtype dtype) {
  return std::ldexp(Real{1}, 1 - FormatOf(dtype).max_exponent);
}

Number Wrap(Dtype dtype, Int128 integer) {
  if (dtype == Dtype::kBool) return Truth((integer & 1) != 0);
  const int spare = 64 - 8 * SizeOf(dtype);
  const uint64_t top = static_cast<uint64_t>(integer) << spare;
  return KindOf(dtype) == Kind::kSigned
             ? static_cast<Real>(static_cast<int64_t>(top) >> spare)
             : static_cast<Real>(top >> spare);
}

Number Round(Dtype dtype, Number number) {
  return {RoundPart(dtype, number.real()),
          IsComplex(dtype) ? RoundPart(dtype, number.imag()) : 0};
}

Number CastNumber(Dtype from, Dtype to, Number number) {
  if (to == Dtype::kBool) return Truth(number != Number());
  if (IsInexact(to)) return Round(to, number);
  if (!IsInexact(from)) return Wrap(to, Whole(number));
  if (std::isnan(number.real())) return 0;
  return Wrap(to, Whole(std::clamp(number.real(), Lowest(to), Highest(to))));
}

Array CastArray(Array array, Dtype dtype) {
  for (Number& value : array.values) {
    value = CastNumber(array.dtype, dtype, value);
  }
  array.dtype = dtype;
  return array;
}

Number Add(Dtype dtype, Number a, Number b) {
  return IsInexact(dtype) ? a + b : Wrap(dtype, Whole(a) + Whole(b));
}

Number Multiply(Dtype dtype, Number a, Number b) {
  if (IsComplex(dtype)) return a * b;
  if (IsFloat(dtype)) return a.real() * b.real();
  return Wrap(
      dtype, static_cast<uint64_t>(Whole(a)) * static_cast<uint64_t>(Whole(b)));
}

bool IsNan(Number number) {
  return std::isnan(number.real()) || std::isnan(number.imag());
}

Dtype FloatDtype(Dtype dtype) {
  if (IsInexact(dtype)) return dtype;
  if (SizeOf(dtype) == 1) return Dtype::kF16;
  return SizeOf(dtype) == 2 ? Dtype::kF32 : Dtype::kF64;
}

void ForEachIndex(const Ints& shape,
                  const std::function<void(const Ints&)>& visit) {
  Ints index(shape.size());
  for (int64_t left = Count(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

Array Tabulate(Dtype dtype, const Ints& shape,
               const std::function<Number(const Ints&)>& element) {
  Array result{dtype, shape};
  result.values.reserve(Count(shape));
  ForEachIndex(shape,
               [&](const Ints& i) { result.values.push_back(element(i)); });
  return result;
}

Array Gather(const Array& x, const Ints& shape,
             const std::function<Ints(Ints)>& source) {
  return Tabulate(x.dtype, shape,
                  [&](const Ints& i) { return x.at(source(i)); });
}

Ints CommonShape(const Arrays& arrays) {
  Ints shape;
  for (const Array& x : arrays) {
    while (shape.size() < x.shape.size()) shape.insert(shape.begin(), 1);
    for (int back = 1; back <= x.rank(); ++back) {
      if (x.extent(-back) != 1) shape[shape.size() - back] = x.extent(-back);
    }
  }
  return shape;
}

Array BroadcastTo(const Array& x, const Ints& shape) {
  return Tabulate(x.dtype, shape, [&](const Ints& i) { return x.at(i); });
}

Array Reshaped(Array x, Ints shape) {
  x.shape = std::move(shape);
  return x;
}

Array Permuted(const Array& x, const Ints& axes) {
  Ints shape;
  for (const int64_t axis : axes) shape.push_back(x.shape[axis]);
  Ints source(axes.size());
  return Tabulate(x.dtype, shape, [&](const Ints& i) {
    for (size_t k = 0; k < axes.size(); ++k) source[axes[k]] = i[k];
    return x.at(source);
  });
}

Array Map(Dtype dtype, const Arrays& arrays,
          const std::function<Number(const Number*)>& function) {
  Numbers operands(arrays.size());
  return Tabulate(dtype, CommonShape(arrays), [&](const Ints& i) {
    for (size_t k = 0; k < arrays.size(); ++k) operands[k] = arrays[k].at(i);
    return function(operands.data());
  });
}

Array MapLanes(Dtype dtype, const Array& x, int axis, int64_t extent,
               const std::function<Numbers(Numbers)>& function) {
  if (axis < 0) axis += x.rank();
  Array result{dtype, x.shape};
  result.shape[axis] = extent;
  result.values.resize(Count(result.shape));
  Ints lanes = x.shape;
  lanes[axis] = 1;
  ForEachIndex(lanes, [&](const Ints& first) {
    Ints i = first;
    Numbers lane;
    for (; i[axis] < x.shape[axis]; ++i[axis]) lane.push_back(x.at(i));
    lane = function(std::move(lane));
    for (i[axis] = 0; i[axis] < extent; ++i[axis]) {
      result.values[result.PositionOf(i)] = lane.at(i[axis]);
    }
  });
  return result;
}

Array Summarize(Dtype dtype, const Array& x, const Ints& axes, bool keepdims,
                const std::function<Number(const Numbers&)>& summary) {
  Array result{dtype, x.shape};
  Ints shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = std::ranges::count(axes, axis) > 0 ||
                         std::ranges::count(axes, axis - x.rank()) > 0;
    if (reduced) result.shape[axis] = 1;
    if (keepdims || !reduced) shape.push_back(result.shape[axis]);
  }
  std::vector<Numbers> groups(Count(shape));
  ForEachIndex(x.shape, [&](const Ints& i) {
    groups[result.PositionOf(i)].push_back(x.at(i));
  });
  for (const Numbers& group : groups) result.values.push_back(summary(group));
  return Reshaped(std::move(result), shape);
}

Ints Iota(int64_t count) {
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Array Einsum(Dtype dtype, const std::string& equation, const Arrays& operands) {
  const std::vector<std::string> terms =
      absl::StrSplit(absl::StrJoin(absl::StrSplit(equation, "->"), ","), ',');
  std::string letters;
  Ints extents;
  for (size_t k = 0; k < operands.size(); ++k) {
    for (int axis = 0; axis < operands[k].rank(); ++axis) {
      if (letters.find(terms[k][axis]) == std::string::npos) {
        letters += terms[k][axis];
        extents.push_back(1);
      }
      int64_t& extent = extents[letters.find(terms[k][axis])];
      if (extent == 1) extent = operands[k].shape[axis];
    }
  }
  Ints picked;
  const auto pick = [&](const std::string& term,
                        const Ints& all) -> const Ints& {
    picked.clear();
    for (const char letter : term) picked.push_back(all[letters.find(letter)]);
    return picked;
  };
  Array result{dtype, pick(terms.back(), extents)};
  result.values.resize(Count(result.shape));
  ForEachIndex(extents, [&](const Ints& i) {
    Number product = 1;
    for (size_t k = 0; k < operands.size(); ++k) {
      product = Multiply(dtype, product, operands[k].at(pick(terms[k], i)));
    }
    Number& sum = result.values[result.PositionOf(pick(terms.back(), i))];
    sum = Add(dtype, sum, product);
  });
  return result;
}

}  // namespace tensord::ops::testing
