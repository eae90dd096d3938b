#include "core/kernels/elementwise/sequence.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/kernels/copy/move.h"
#include "core/kernels/elementwise/casts.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

constexpr int kTile = 256;

// Casts at most a tile.
void CastTile(const void* from, Dtype wide, void* to, Dtype dtype, int count) {
  if (const Loop loop = CastLoop(wide, dtype)) return loop(&from, to, count);
  std::array<Opaque<16>, kTile> between;
  const Dtype stopover = CastStopover(wide, dtype);
  CastTile(from, wide, between.data(), stopover, count);
  CastTile(between.data(), stopover, to, dtype, count);
}

// The vector of element(0), element(1), ..., cast to `dtype`. Real ones must
// rise or fall throughout. `inner` is the same, but need not be right for the
// first and the last.
template <typename Position, typename Element, typename Inner>
absl::StatusOr<Tensor> Tabulate(const Context& context, Dtype dtype,
                                int64_t count, Element element, Inner inner) {
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Tensor::Allocate(context, dtype, {count}));
  if constexpr (std::is_same_v<decltype(element(0)), double>) {
    const auto fits = [&](int64_t i) {
      return Scalar(element(static_cast<Position>(i))).CheckFits(dtype).ok();
    };
    if (count > 0 && !(fits(0) && fits(count - 1)))
      context.alarm().Raise(kInvalidCast);
  }
  std::byte* const out = result.mutable_data();
  const int64_t size = SizeOf(dtype);
  const bool streaming = WorthStreamingInOrder(result.bytes());
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {CeilDivide(count, kTile), 2 * kTile},
      [&](int, int64_t first, int64_t last) {
        using Wide = decltype(element(0));
        std::array<Wide, kTile> wide;
        alignas(Buffer::kAlignment) std::array<Opaque<16>, kTile> narrow;
        // A copy, which no store can change, so that the loop is vectorised.
        const Inner at = inner;
        for (int64_t begin = first * kTile; begin < last * kTile;
             begin += kTile) {
          const int length = std::min<int64_t>(kTile, count - begin);
          const auto start = static_cast<Position>(begin);
          for (int i = 0; i < length; ++i) wide[i] = at(start + i);
          for (const int i : {0, length - 1}) wide[i] = element(start + i);
          std::byte* const to = out + begin * size;
          auto* const cast =
              streaming ? reinterpret_cast<std::byte*>(&narrow) : to;
          CastTile(wide.data(), kDtypeOf<Wide>, cast, dtype, length);
          if (streaming) StreamBytes(cast, to, length * size);
        }
        if (streaming) FinishStreaming();
      }));
  return result;
}

template <typename Position, typename Element>
absl::StatusOr<Tensor> Tabulate(const Context& context, Dtype dtype,
                                int64_t count, Element element) {
  return Tabulate<Position>(context, dtype, count, element, element);
}

// A range of real numbers divided into equal steps.
class Ramp {
 public:
  Ramp(double start, double stop, int64_t steps)
      : start_(start), stop_(stop), steps_(static_cast<double>(steps)) {}

  // False if the step underflowed, or the length overflowed.
  bool ordinary() const { return step_ != 0 && std::isfinite(step_); }

  // For an ordinary ramp, between its ends.
  double InnerAt(double i) const { return i * step_ + start_; }

  double At(double i) const {
    if (i == 0) return start_;
    if (i == steps_) return stop_;
    if (ordinary()) return InnerAt(i);
    const double part = i / steps_;
    return step_ == 0 ? part * (stop_ - start_) + start_
                      : (1 - part) * start_ + part * stop_;
  }

 private:
  double start_;
  double stop_;
  double steps_;
  double step_ = (stop_ - start_) / steps_;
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
  return Tabulate<int64_t>(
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
  return Tabulate<uint64_t>(context, dtype, count, [=](uint64_t i) {
    return static_cast<int64_t>(start + i * step);
  });
}

absl::StatusOr<Tensor> RealSequence(const Context& context, Dtype dtype,
                                    int64_t count, double start, double step) {
  const auto inner = [=](double i) { return start + i * step; };
  return Tabulate<double>(
      context, dtype, count,
      [=](double i) { return i == 0 ? start : inner(i); }, inner);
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
    return Tabulate<double>(context, dtype, count, [&](double i) {
      return Complex128(real.At(i), imag.At(i));
    });
  }
  if (real.ordinary() && !IsInteger(dtype)) {
    return Tabulate<double>(
        context, dtype, count, [real](double i) { return real.At(i); },
        [real](double i) { return real.InnerAt(i); });
  }
  return Tabulate<double>(context, dtype, count,
                          [real, whole = IsInteger(dtype)](double i) {
                            return whole ? std::floor(real.At(i)) : real.At(i);
                          });
}

}  // namespace tensord::kernels
