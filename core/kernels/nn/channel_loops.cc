#include "core/kernels/nn/channel_loops.h"

#include <algorithm>
#include <cstdint>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/nn/channel_loops.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/nn/wide-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

// Adds some pixels to the sums, which are loaded and stored once for them all.
template <int kPixels>
HWY_INLINE void AddPixels(const Matrix& x, int64_t pixel, const double* origins,
                          double* sums, double* squares) {
  const float* const first = x.as<float>() + pixel * x.row_stride;
  ForEachPlace<double>(x.columns, [&](auto place) HWY_ATTR {
    const Wide origin = place.Load(origins);
    Wide sum = place.Load(sums);
    Wide square = place.Load(squares);
    for (int i = 0; i < kPixels; ++i) {
      const Wide distance =
          hn::Sub(LoadWide(place, first + i * x.row_stride), origin);
      sum = hn::Add(sum, distance);
      square = hn::MulAdd(distance, distance, square);
    }
    place.Store(sum, sums);
    place.Store(square, squares);
  });
}

HWY_INLINE void SumPlane(const float* plane, int64_t pixels, double origin,
                         double& sum, double& square) {
  const WideTag d;
  // Two of each halve the wait for an addition.
  Wide sums[2] = {hn::Zero(d), hn::Zero(d)};
  Wide squares[2] = {hn::Zero(d), hn::Zero(d)};
  ForEachPlace<double>(pixels, [&](auto place) HWY_ATTR {
    const Wide distance = place.Or(
        hn::Sub(LoadWide(place, plane), hn::Set(d, origin)), hn::Zero(d));
    sums[0] = hn::Add(sums[0], distance);
    squares[0] = hn::MulAdd(distance, distance, squares[0]);
    std::swap(sums[0], sums[1]);
    std::swap(squares[0], squares[1]);
  });
  sum = hn::ReduceSum(d, hn::Add(sums[0], sums[1]));
  square = hn::ReduceSum(d, hn::Add(squares[0], squares[1]));
}

void Sum(const Matrix x, const double* origins, double* sums, double* squares) {
  if (x.row_stride == 1) {
    for (int64_t c = 0; c < x.columns; ++c) {
      SumPlane(x.as<float>() + c * x.column_stride, x.rows, origins[c], sums[c],
               squares[c]);
    }
    return;
  }
  std::fill_n(sums, x.columns, 0);
  std::fill_n(squares, x.columns, 0);
  int64_t i = 0;
  for (; i + 4 <= x.rows; i += 4) AddPixels<4>(x, i, origins, sums, squares);
  for (; i < x.rows; ++i) AddPixels<1>(x, i, origins, sums, squares);
}

// Scales one dense line. `parameter(place, array)` gives the line's elements of
// an array.
template <typename Parameter>
HWY_INLINE void ScaleLine(const float* from, int64_t count, float* to,
                          Parameter parameter, const double* means,
                          const double* scales, const double* biases) {
  ForEachPlace<double>(count, [&](auto place) HWY_ATTR {
    const Wide distance =
        hn::Sub(LoadWide(place, from), parameter(place, means));
    StoreWide(place,
              hn::MulAdd(distance, parameter(place, scales),
                         parameter(place, biases)),
              to);
  });
}

void Scale(const Matrix x, const double* means, const double* scales,
           const double* biases, float* to) {
  const bool planar = x.row_stride == 1;
  const Matrix lines = planar ? x.Transposed() : x;
  for (int64_t i = 0; i < lines.rows; ++i) {
    const float* const from = lines.as<float>() + i * lines.row_stride;
    float* const line = to + i * lines.row_stride;
    if (planar) {
      const auto one = [](auto, const double* p)
                           HWY_ATTR { return hn::Set(WideTag(), *p); };
      ScaleLine(from, lines.columns, line, one, means + i, scales + i,
                biases + i);
    } else {
      const auto each = [](auto place, const double* p)
                            HWY_ATTR { return place.Load(p); };
      ScaleLine(from, lines.columns, line, each, means, scales, biases);
    }
  }
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(Sum);
HWY_EXPORT(Scale);

void SumDistances(const Matrix& x, const double* origins, double* sums,
                  double* squares) {
  HWY_DYNAMIC_DISPATCH(Sum)(x, origins, sums, squares);
}

void ScaleDistances(const Matrix& x, const double* means, const double* scales,
                    const double* biases, float* to) {
  HWY_DYNAMIC_DISPATCH(Scale)(x, means, scales, biases, to);
}

}  // namespace tensord::kernels
#endif  // HWY_ONCE
