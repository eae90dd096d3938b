#include "core/kernels/sequence.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "core/tensor/convert.h"

namespace tensord {
namespace {

constexpr int64_t kTile = 512;

template <typename Wide>
void Narrow(const Wide* from, int64_t count, const Tensor& to, int64_t begin) {
  VisitDtype(to.dtype(), [&]<typename T>() {
    T* out = to.mutable_data<T>() + begin;
    for (int64_t i = 0; i < count; ++i) out[i] = Convert<T>(from[i]);
  });
}

// The vector of element(0), element(1), ..., cast to `dtype`.
template <typename Element>
absl::StatusOr<Tensor> Tabulate(const Context& context, Dtype dtype,
                                int64_t count, Element element) {
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Tensor::Allocate(context, dtype, {count}));
  ABSL_RETURN_IF_ERROR(
      context.ParallelFor({count, 2}, [&](int, int64_t begin, int64_t end) {
        std::array<decltype(element(0)), kTile> tile;
        for (; begin < end; begin += kTile) {
          const int64_t size = std::min(kTile, end - begin);
          for (int64_t i = 0; i < size; ++i) tile[i] = element(begin + i);
          Narrow(tile.data(), size, result, begin);
        }
      }));
  return result;
}

// A range of real numbers divided into equal steps.
class Ramp {
 public:
  Ramp(double start, double stop, int64_t steps)
      : start_(start), stop_(stop), steps_(steps) {}

  double At(int64_t i) const {
    if (i == 0) return start_;
    if (i == steps_) return stop_;
    const double position = static_cast<double>(i);
    if (step_ != 0 && std::isfinite(step_)) return position * step_ + start_;
    // The step underflowed, or the length overflowed.
    const double part = position / static_cast<double>(steps_);
    return step_ == 0 ? part * (stop_ - start_) + start_
                      : (1 - part) * start_ + part * stop_;
  }

 private:
  double start_;
  double stop_;
  int64_t steps_;
  double step_ = (stop_ - start_) / static_cast<double>(steps_);
};

}  // namespace

absl::StatusOr<Tensor> IntegerSequence(const Context& context, Dtype dtype,
                                       int64_t count, int64_t start,
                                       int64_t step) {
  return Tabulate(context, dtype, count, [=](uint64_t i) {
    return static_cast<int64_t>(start + i * step);
  });
}

absl::StatusOr<Tensor> RealSequence(const Context& context, Dtype dtype,
                                    int64_t count, double start, double step) {
  return Tabulate(context, dtype, count, [=](int64_t i) {
    return i == 0 ? start : start + static_cast<double>(i) * step;
  });
}

absl::StatusOr<Tensor> Linspace(const Context& context, Dtype dtype,
                                int64_t count, Complex128 start,
                                Complex128 stop, bool endpoint) {
  const int64_t steps = std::max<int64_t>(1, endpoint ? count - 1 : count);
  const Ramp real(start.real(), stop.real(), steps);
  if (IsComplex(dtype)) {
    const Ramp imag(start.imag(), stop.imag(), steps);
    return Tabulate(context, dtype, count, [&](int64_t i) {
      return Complex128(real.At(i), imag.At(i));
    });
  }
  return Tabulate(context, dtype, count,
                  [real, whole = IsInteger(dtype)](int64_t i) {
                    return whole ? std::floor(real.At(i)) : real.At(i);
                  });
}

}  // namespace tensord
