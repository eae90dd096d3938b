#include "core/kernels/nn/pixels.h"

#include <array>
#include <cstddef>
#include <cstdint>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/nn/pixels.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

template <typename T>
void WeighAs(const std::byte* const* pixels, const Matrix weights,
             const T* bias, T* sums) {
  ForEachPlace<T>(weights.columns, [&](auto place) HWY_ATTR {
    auto sum = place.Load(bias);
    for (int64_t i = 0; i < weights.rows; ++i) {
      sum =
          hn::MulAdd(place.Load(reinterpret_cast<const T*>(pixels[i])),
                     place.Load(weights.as<T>() + i * weights.row_stride), sum);
    }
    place.Store(sum, sums);
  });
}

void Weigh(const std::byte* const* pixels, const Matrix& weights,
           const std::byte* bias, std::byte* sums) {
  VisitComputeDtype(weights.dtype, [&]<typename T>() {
    WeighAs(pixels, weights, reinterpret_cast<const T*>(bias),
            reinterpret_cast<T*>(sums));
  });
}

// B^T d B.
void Forward(const std::array<const float*, 16>& from, int64_t channels,
             float* points, int64_t stride) {
  const std::array<const float*, 16> pixels = from;
  ForEachPlace<float>(channels, [&](auto place) HWY_ATTR {
    Vector t[4][4];
    for (int j = 0; j < 4; ++j) {
      const Vector d1 = place.Load(pixels[4 + j]);
      const Vector d2 = place.Load(pixels[8 + j]);
      t[0][j] = hn::Sub(place.Load(pixels[j]), d2);
      t[1][j] = hn::Add(d1, d2);
      t[2][j] = hn::Sub(d2, d1);
      t[3][j] = hn::Sub(d1, place.Load(pixels[12 + j]));
    }
    for (int i = 0; i < 4; ++i) {
      float* const row = points + 4 * i * stride;
      place.Store(hn::Sub(t[i][0], t[i][2]), row);
      place.Store(hn::Add(t[i][1], t[i][2]), row + stride);
      place.Store(hn::Sub(t[i][2], t[i][1]), row + 2 * stride);
      place.Store(hn::Sub(t[i][1], t[i][3]), row + 3 * stride);
    }
  });
}

// A^T m A.
bool Back(const float* points, int64_t stride, const float* bias,
          int64_t channels, const std::array<float*, 4>& to) {
  const Floats d;
  const std::array<float*, 4> pixels = to;
  Vector total = hn::Zero(d);  // Of zeros, or of NaNs once one is not finite.
  ForEachPlace<float>(channels, [&](auto place) HWY_ATTR {
    Vector t[2][4];
    for (int j = 0; j < 4; ++j) {
      const auto m = [&](int i) HWY_ATTR {
        return place.Load(points + (4 * i + j) * stride);
      };
      t[0][j] = hn::Add(hn::Add(m(0), m(1)), m(2));
      t[1][j] = hn::Sub(hn::Sub(m(1), m(2)), m(3));
    }
    const Vector offset = place.Load(bias);
    for (int i = 0; i < 2; ++i) {
      const Vector left = hn::Add(hn::Add(t[i][0], t[i][1]), t[i][2]);
      const Vector right = hn::Sub(hn::Sub(t[i][1], t[i][2]), t[i][3]);
      total = hn::MulAdd(hn::Add(left, right), hn::Zero(d), total);
      place.Store(hn::Add(left, offset), pixels[2 * i]);
      place.Store(hn::Add(right, offset), pixels[2 * i + 1]);
    }
  });
  return hn::AllFalse(d, hn::IsNaN(total));
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(Weigh);
HWY_EXPORT(Forward);
HWY_EXPORT(Back);

void WeighPixels(const std::byte* const* pixels, const Matrix& weights,
                 const std::byte* bias, std::byte* sums) {
  HWY_DYNAMIC_DISPATCH(Weigh)(pixels, weights, bias, sums);
}

void ToWinograd(const std::array<const float*, 16>& pixels, int64_t channels,
                float* points, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(Forward)(pixels, channels, points, stride);
}

bool FromWinograd(const float* points, int64_t stride, const float* bias,
                  int64_t channels, const std::array<float*, 4>& pixels) {
  return HWY_DYNAMIC_DISPATCH(Back)(points, stride, bias, channels, pixels);
}

}  // namespace tensord::kernels
#endif  // HWY_ONCE
