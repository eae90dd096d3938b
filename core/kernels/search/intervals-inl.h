// Runs a ScoreFormula on intervals, for a few hundred rows at a time.

#if defined(TENSORD_CORE_KERNELS_SEARCH_INTERVALS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SEARCH_INTERVALS_INL_H_
#undef TENSORD_CORE_KERNELS_SEARCH_INTERVALS_INL_H_
#else
#define TENSORD_CORE_KERNELS_SEARCH_INTERVALS_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "core/kernels/elementwise/casts.h"
#include "core/kernels/search/score_bounds.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// An interval is finite, or a single infinity, or NaN at both ends. The first
// two promise a value that is not NaN, and the third promises nothing.
template <typename T>
class Intervals {
 public:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using M = hn::Mask<D>;

  struct Ends {
    V low;
    V high;
  };

  // An interval for each row.
  struct Register {
    HWY_INLINE Ends operator[](int64_t at) const {
      return {hn::LoadU(D(), low + at), hn::LoadU(D(), high + at)};
    }
    const T* low;
    const T* high;
  };

  // For `count` rows: those `listed`, or without a list those from `first` on.
  Intervals(const Probe& probe, int64_t first, const int64_t* listed,
            int64_t count, std::byte* scratch)
      : probe_(probe),
        formula_(*probe.query->formula),
        first_(first),
        listed_(listed),
        count_(count),
        next_(reinterpret_cast<T*>(scratch)) {}

  static Register Unknown() {
    static constexpr auto kNans = [] {
      std::array<T, kBoundedRows> nans;
      nans.fill(std::numeric_limits<T>::quiet_NaN());
      return nans;
    }();
    return {kNans.data(), kNans.data()};
  }

  static HWY_INLINE V All(double number) {
    return hn::Set(D(), static_cast<T>(number));
  }
  static HWY_INLINE V NanWhere(M mask, V v) {
    return hn::Or(v, hn::VecFromMask(D(), mask));
  }
  static HWY_INLINE Ends Around(V middle, V radius) {
    return {hn::Sub(middle, radius), hn::Add(middle, radius)};
  }

  // A new register, with ends_at(at) for the vector of rows from each `at` on.
  template <typename EndsAt>
  HWY_INLINE Register Map(EndsAt ends_at) {
    T* const HWY_RESTRICT lows = NewArray();
    T* const HWY_RESTRICT highs = NewArray();
    const int64_t count = count_;
    for (int64_t at = 0; at < count; at += hn::MaxLanes(D())) {
      const auto [low, high] = ends_at(at);
      const M unknown = hn::Not(
          hn::Or(hn::Lt(hn::Sub(high, low), hn::Inf(D())), hn::Eq(low, high)));
      hn::StoreU(NanWhere(unknown, low), D(), lows + at);
      hn::StoreU(NanWhere(unknown, high), D(), highs + at);
    }
    return {lows, highs};
  }

  // The intervals of norms that were computed with this `error`.
  template <typename NormAt>
  HWY_INLINE Register Norms(const NormError& error, NormAt norm_at) {
    const V relative = All(error.relative + formula_.tolerance.relative);
    const V absolute = All(error.absolute + formula_.tolerance.absolute);
    return Map([=](int64_t at) HWY_ATTR {
      const V norm = norm_at(at);
      return NotNegative(Around(norm, hn::MulAdd(norm, relative, absolute)));
    });
  }

  static HWY_INLINE Ends NotNegative(Ends a) {
    return {hn::Max(a.low, hn::Zero(D())), a.high};
  }

  // The rows' merits.
  Register Run(Register measures, Register norms) {
    std::array<Register, ScoreFormula::kMostInstructions> registers;
    size_t done = 0;
    for (const ScoreFormula::Instruction& instruction : formula_.instructions) {
      std::array<Register, 3> operands = {};
      for (int i = 0; i < 3 && instruction.operands[i] >= 0; ++i) {
        operands[i] = registers[instruction.operands[i]];
      }
      registers[done++] = instruction.op == Op::kMeasure ? measures
                          : instruction.op == Op::kRowNorm
                              ? norms
                              : Apply(instruction, operands);
    }
    const Register scores = registers[done - 1];
    if (probe_.query->direction == Direction::kDescending) return scores;
    const ScoreFormula::Instruction& last = formula_.instructions.back();
    if (last.op != Op::kNanIf || probe_.query->nan_wins) return Negate(scores);
    return WithNansLast(Negate(scores), registers[last.operands[1]]);
  }

 private:
  using Op = ScoreFormula::Op;

  T* NewArray() { return std::exchange(next_, next_ + kBoundedRows); }

  Register Apply(const ScoreFormula::Instruction& instruction,
                 const std::array<Register, 3>& operands) {
    const auto [a, b, c] = operands;
    const T* const unknown = Unknown().low;
    if (a.low == unknown ||
        (b.low == unknown && instruction.op != Op::kWhere)) {
      return Unknown();
    }
    // clang-format off
    switch (instruction.op) {
      case Op::kQueryNorm: return QueryNorm();
      case Op::kColumn:    return Column(probe_.query->columns[static_cast<int>(instruction.number)]);
      case Op::kConstant:  return Constant(instruction.number);
      case Op::kNegate:    return Negate(a);
      case Op::kAbs:       return Each<Abs>(a);
      case Op::kSquare:    return Each<Square>(a);
      case Op::kSqrt:      return Each<Sqrt>(a);
      case Op::kAdd:       return Each<Add>(a, b);
      case Op::kSubtract:  return Each<Subtract>(a, b);
      case Op::kMultiply:  return Each<Multiply>(a, b);
      case Op::kDivide:    return Each<Divide>(a, b);
      case Op::kMinimum:   return Each<Minimum>(a, b);
      case Op::kMaximum:   return Each<Maximum>(a, b);
      case Op::kCompare:   return Each<Compare>(a, b);
      case Op::kWhere:     return Each<Where>(a, b, c);
      case Op::kRound:     return Round(a, instruction.dtype);
      case Op::kBlur:      return Blur(a, b);
      case Op::kLimit:     return Limit(a);
      case Op::kNanIf:     return a;
      default:             return Unknown();
    }
    // clang-format on
  }

  template <auto kFunction, typename... Registers>
  Register Each(Registers... operands) {
    return Map([=](int64_t at) HWY_ATTR { return kFunction(operands[at]...); });
  }

  Register Constant(double number) {
    T* const points = NewArray();
    std::fill_n(points, count_, static_cast<T>(number));
    return {points, points};
  }

  Register QueryNorm() {
    const V norm = All(probe_.norm);
    return Norms(NormError(Dtype::kF64, probe_.query->vector.count()),
                 [=](int64_t) HWY_ATTR { return norm; });
  }

  Register Column(const Tensor& column) {
    const int64_t stride = column.strides()[0];
    return column.dtype() == Dtype::kBool
               ? Gather(column.data<uint8_t>(), stride)
               : Gather(column.data<T>(), stride);
  }

  template <typename From>
  Register Gather(const From* HWY_RESTRICT from, int64_t stride) {
    if (stride == 0) return Constant(*from);
    T* const HWY_RESTRICT points = NewArray();
    const int64_t count = count_;
    if (listed_ != nullptr) {
      for (int64_t i = 0; i < count; ++i) points[i] = from[listed_[i] * stride];
    } else if (stride == 1) {
      std::copy_n(from + first_, count, points);
    } else {
      for (int64_t i = 0; i < count; ++i) {
        points[i] = from[(first_ + i) * stride];
      }
    }
    return {points, points};
  }

  Register Negate(Register a) {
    return Map([=](int64_t at) HWY_ATTR {
      return Ends{hn::Neg(a[at].high), hn::Neg(a[at].low)};
    });
  }

  Register Round(Register a, Dtype dtype) {
    const auto cast = [this](Dtype from, Dtype to, const void* in, void* out) {
      CastLoop(from, to)(&in, out, count_);
    };
    std::array<std::array<T, kBoundedRows>, 2> ends = {};
    std::array<float, kBoundedRows> narrow;
    std::array<float, kBoundedRows> single;
    for (int i = 0; i < 2; ++i) {
      cast(kDtypeOf<T>, dtype, i == 0 ? a.low : a.high, narrow.data());
      cast(dtype, Dtype::kF32, narrow.data(), single.data());
      std::copy_n(single.data(), count_, ends[i].data());
    }
    const Register rounded = {ends[0].data(), ends[1].data()};
    return Map([=](int64_t at) HWY_ATTR { return rounded[at]; });
  }

  Register Blur(Register a, Register magnitudes) {
    const V relative = All(formula_.tolerance.relative);
    const V absolute = All(formula_.tolerance.absolute);
    return Map([=](int64_t at) HWY_ATTR {
      const V radius = hn::MulAdd(magnitudes[at].high, relative, absolute);
      return Ends{hn::Sub(a[at].low, radius), hn::Add(a[at].high, radius)};
    });
  }

  Register Limit(Register a) {
    const V limit = All(formula_.tolerance.limit);
    return Map([=](int64_t at) HWY_ATTR {
      return Ends{NanWhere(hn::Gt(a[at].high, limit), a[at].low), a[at].high};
    });
  }

  // A NaN loses even to a merit of -inf, which so has to give up its bounds.
  Register WithNansLast(Register merits, Register nan_flags) {
    return Map([=](int64_t at) HWY_ATTR {
      const V least = hn::Neg(hn::Inf(D()));
      const M nan = hn::Eq(nan_flags[at].low, All(1));
      const Ends merit = merits[at];
      const V low = NanWhere(hn::Eq(merit.low, least), merit.low);
      return Ends{hn::IfThenElse(nan, least, low),
                  hn::IfThenElse(nan, least, merit.high)};
    });
  }

  // Min and Max may drop a NaN, so those that use them put it back. One end
  // that is NaN is enough for Map.

  static HWY_INLINE Ends Abs(Ends a) {
    const V low = hn::Max(hn::Max(a.low, hn::Neg(a.high)), hn::Zero(D()));
    return {NanWhere(hn::IsNaN(a.low), low), hn::Max(hn::Neg(a.low), a.high)};
  }
  static HWY_INLINE Ends Square(Ends a) {
    const auto [low, high] = Abs(a);
    return {hn::Mul(low, low), hn::Mul(high, high)};
  }
  static HWY_INLINE Ends Sqrt(Ends a) {
    return {hn::Sqrt(a.low), hn::Sqrt(a.high)};
  }
  static HWY_INLINE Ends Add(Ends a, Ends b) {
    return {hn::Add(a.low, b.low), hn::Add(a.high, b.high)};
  }
  static HWY_INLINE Ends Subtract(Ends a, Ends b) {
    return {hn::Sub(a.low, b.high), hn::Sub(a.high, b.low)};
  }

  // Of an op's results at the four corners. If one is NaN then an operand is
  // unknown or a single point, so one of the first two is NaN too.
  static HWY_INLINE Ends Hull(V lows, V highs, V third, V fourth) {
    const V low = hn::Min(hn::Min(lows, highs), hn::Min(third, fourth));
    return {NanWhere(hn::IsEitherNaN(lows, highs), low),
            hn::Max(hn::Max(lows, highs), hn::Max(third, fourth))};
  }
  static HWY_INLINE Ends Multiply(Ends a, Ends b) {
    return Hull(hn::Mul(a.low, b.low), hn::Mul(a.high, b.high),
                hn::Mul(a.low, b.high), hn::Mul(a.high, b.low));
  }
  static HWY_INLINE Ends Divide(Ends a, Ends b) {
    const V zero = hn::Zero(D());
    const M has_zero = hn::And(hn::Le(b.low, zero), hn::Ge(b.high, zero));
    return Hull(NanWhere(has_zero, hn::Div(a.low, b.low)),
                hn::Div(a.high, b.high), hn::Div(a.low, b.high),
                hn::Div(a.high, b.low));
  }

  static HWY_INLINE Ends Minimum(Ends a, Ends b) {
    return {NanWhere(hn::IsEitherNaN(a.low, b.low), hn::Min(a.low, b.low)),
            hn::Min(a.high, b.high)};
  }
  static HWY_INLINE Ends Maximum(Ends a, Ends b) {
    return {NanWhere(hn::IsEitherNaN(a.low, b.low), hn::Max(a.low, b.low)),
            hn::Max(a.high, b.high)};
  }
  static HWY_INLINE Ends Compare(Ends a, Ends b) {
    const V sign =
        hn::IfThenElse(hn::Lt(a.high, b.low), All(-1),
                       NanWhere(hn::Not(hn::Gt(a.low, b.high)), All(1)));
    return {sign, sign};
  }
  static HWY_INLINE Ends Where(Ends condition, Ends a, Ends b) {
    const M no = hn::Eq(condition.low, hn::Zero(D()));
    return {
        NanWhere(hn::IsNaN(condition.low), hn::IfThenElse(no, b.low, a.low)),
        hn::IfThenElse(no, b.high, a.high)};
  }

  const Probe& probe_;
  const ScoreFormula& formula_;
  const int64_t first_;
  const int64_t* const listed_;
  const int64_t count_;
  T* next_;
};

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_CORE_KERNELS_SEARCH_INTERVALS_INL_H_
