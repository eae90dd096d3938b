#include "core/kernels/elementwise/sequence.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/tensor/convert.h"

namespace tensord::kernels {
namespace {

constexpr int64_t kTile = 512;

template <typename Wide>
void Narrow(const Wide* from, int64_t count, const Tensor& to, int64_t begin) {
  VisitDtype(to.dtype(), [&]<typename T>() {
    T* out = to.mutable_data<T>() + begin;
    for (int64_t i = 0; i < count; ++i) out[i] = Convert<T>(from[i]);
  });
}

// The vector of element(0), element(1), ..., cast to `dtype`. Real ones must
// rise or fall throughout.
template <typename Element>
absl::StatusOr<Tensor> Tabulate(const Context& context, Dtype dtype,
                                int64_t count, Element element) {
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Tensor::Allocate(context, dtype, {count}));
  if constexpr (std::is_same_v<decltype(element(0)), double>) {
    const auto fits = [&](int64_t i) {
      return Scalar(element(i)).CheckFits(dtype).ok();
    };
    if (count > 0 && !(fits(0) && fits(count - 1)))
      context.alarm().Raise(kInvalidCast);
  }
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

// Likewise between integers, rounded down and kept within `dtype`.
absl::StatusOr<Tensor> IntegerRamp(const Context& context, Dtype dtype,
                                   int64_t count, absl::int128 start,
                                   absl::int128 stop, int64_t steps) {
  // A step is whole + rest / steps, where the rest is not negative.
  const absl::int128 span = stop - start;
  const absl::int128 whole = span / steps - (span % steps < 0 ? 1 : 0);
  const absl::uint128 rest(span - whole * steps);
  const IntegerLimits limits = IntegerLimitsOf(dtype);
  return Tabulate(
      context, dtype, count, [=, alarm = context.alarm()](int64_t i) {
        const absl::int128 carried(rest == 0 ? rest : rest * i / steps);
        const absl::int128 exact = start + whole * i + carried;
        const absl::int128 kept =
            std::clamp<absl::int128>(exact, limits.lowest, limits.highest);
        if (kept != exact) alarm.Raise(kInvalidCast);
        return static_cast<uint64_t>(kept);
      });
}

}  // namespace

absl::int128 WideInteger(const Scalar& integer) {
  if (integer.dtype() == Dtype::kU64) return integer.As<uint64_t>();
  return integer.As<int64_t>();
}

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
                                int64_t count, const Scalar& start,
                                const Scalar& stop, bool endpoint) {
  const int64_t steps = std::max<int64_t>(1, endpoint ? count - 1 : count);
  if (IsInteger(dtype) && !IsInexact(start.dtype()) &&
      !IsInexact(stop.dtype())) {
    return IntegerRamp(context, dtype, count, WideInteger(start),
                       WideInteger(stop), steps);
  }
  const Ramp real(start.As<double>(), stop.As<double>(), steps);
  if (IsComplex(dtype)) {
    const Ramp imag(start.As<Complex128>().imag(), stop.As<Complex128>().imag(),
                    steps);
    return Tabulate(context, dtype, count, [&](int64_t i) {
      return Complex128(real.At(i), imag.At(i));
    });
  }
  return Tabulate(context, dtype, count,
                  [real, whole = IsInteger(dtype)](int64_t i) {
                    return whole ? std::floor(real.At(i)) : real.At(i);
                  });
}

}  // namespace tensord::kernels
