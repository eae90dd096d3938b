// The arrays that naive references compute with: dense, row-major, and with one
// element type that holds any element of any dtype exactly. So a reference is
// written once, not once per dtype.

#ifndef TENSORD_TESTS_CORE_OPS_ARRAY_H_
#define TENSORD_TESTS_CORE_OPS_ARRAY_H_

#include <complex>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "core/tensor/dtype.h"

namespace tensord::ops::testing {

// NOLINTNEXTLINE(google-runtime-float): the assertion covers its portability.
using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64, "must hold any u64");
using Number = std::complex<Real>;
using Numbers = std::vector<Number>;
using Int128 = __int128;

inline constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
inline constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();

// A shape, an index or a list of axes.
using Ints = std::vector<int64_t>;

struct Array {
  Dtype dtype = Dtype::kBool;
  Ints shape;
  // A reference may leave floats unrounded, or give none to state only a type.
  Numbers values;
  // Whether a step gets it as a scalar and not as a tensor.
  bool weak = false;

  int rank() const { return static_cast<int>(shape.size()); }
  // `axis` may count from the end.
  int64_t extent(int axis) const {
    return shape[axis < 0 ? axis + rank() : axis];
  }
  // `index` is aligned at the last axis, and ignored along extents of 1.
  int64_t PositionOf(const Ints& index) const;
  Number at(const Ints& index) const { return values[PositionOf(index)]; }
  int64_t IntegerAt(const Ints& index) const {
    return static_cast<int64_t>(at(index).real());
  }
};

struct Arrays : std::vector<Array> {
  using vector::vector;
  // NOLINTNEXTLINE(google-explicit-constructor): most ops have one result.
  Arrays(Array array) { push_back(std::move(array)); }
};

int64_t Count(const Ints& shape);
std::string Text(Number number);
// Such as "f32[2,3]".
std::string TypeText(const Array& array);

// Arithmetic ------------------------------------------------------------------

// The gap between the floats of `dtype`, or its parts, around `magnitude`.
Real Ulp(Dtype dtype, Real magnitude);
Real Highest(Dtype dtype);
Real Lowest(Dtype dtype);
Real SmallestNormal(Dtype dtype);

// `integer` modulo the range of bool or an integer dtype.
Number Wrap(Dtype dtype, Int128 integer);
// The nearest number of an inexact dtype, ties to even.
Number Round(Dtype dtype, Number number);
Number CastNumber(Dtype from, Dtype to, Number number);
Array CastArray(Array array, Dtype dtype);

// Integers wrap; floats are not rounded.
Number Add(Dtype dtype, Number a, Number b);
Number Multiply(Dtype dtype, Number a, Number b);

bool IsNan(Number number);
inline Number Truth(bool value) { return value ? 1 : 0; }

// The dtype in which a function of floats takes `dtype`.
Dtype FloatDtype(Dtype dtype);

// Loops -----------------------------------------------------------------------

void ForEachIndex(const Ints& shape,
                  const std::function<void(const Ints&)>& visit);

Array Tabulate(Dtype dtype, const Ints& shape,
               const std::function<Number(const Ints&)>& element);

// An array of `shape` whose element i is x.at(source(i)).
Array Gather(const Array& x, const Ints& shape,
             const std::function<Ints(Ints)>& source);

Ints CommonShape(const Arrays& arrays);
Array BroadcastTo(const Array& x, const Ints& shape);
Array Reshaped(Array x, Ints shape);
// Axis i of the result is axis `axes[i]`.
Array Permuted(const Array& x, const Ints& axes);

// Broadcasts the arrays, and applies `function` to one element of each.
Array Map(Dtype dtype, const Arrays& arrays,
          const std::function<Number(const Number*)>& function);

// Replaces each vector along `axis` by one of length `extent`.
Array MapLanes(Dtype dtype, const Array& x, int axis, int64_t extent,
               const std::function<Numbers(Numbers)>& function);

// Summarises the elements along `axes`, which it gets in row-major order.
Array Summarize(Dtype dtype, const Array& x, const Ints& axes, bool keepdims,
                const std::function<Number(const Numbers&)>& summary);

// 0, 1, ..., count - 1.
Ints Iota(int64_t count);

// Sums of products, for an equation with "->" and without "...". An extent of
// 1 broadcasts.
Array Einsum(Dtype dtype, const std::string& equation, const Arrays& operands);

}  // namespace tensord::ops::testing

#endif  // TENSORD_TESTS_CORE_OPS_ARRAY_H_
