#include "core/kernels/search/score_bounds.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "core/kernels/simd/prefetch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/search/score_bounds.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "core/kernels/search/intervals-inl.h"
#include "core/kernels/search/loads-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

using Measure = ScoreFormula::Measure;

template <typename T>
using Register = Intervals<T>::Register;

// Lists the selected rows whose upper bounds are NaN or exceed the threshold,
// which is a number of type T.
template <typename T>
int64_t List(const T* highs, const Contest& contest, const bool* selected,
             int64_t enough, int64_t* listed) {
  const hn::ScalableTag<T> d;
  const hn::CappedTag<uint8_t, 16> bytes;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  constexpr int64_t kRun = hn::MaxLanes(bytes);
  const auto threshold = hn::Set(d, static_cast<T>(contest.threshold));
  int64_t count = 0;
  for (int64_t at = 0; at < contest.count && count <= enough; at += kRun) {
    uint64_t beaten = 0;
    for (int64_t i = 0; i < kRun; i += kLanes) {
      const auto high = hn::LoadU(d, highs + at + i);
      beaten |= hn::BitsFromMask(d, hn::Le(high, threshold)) << i;
    }
    const int64_t length = std::min(kRun, contest.count - at);
    uint64_t left = ~beaten & ((uint64_t{1} << length) - 1);
    if (selected != nullptr && left != 0) {
      const auto* from =
          reinterpret_cast<const uint8_t*>(selected) + contest.first + at;
      const auto flags = length == kRun ? hn::LoadU(bytes, from)
                                        : hn::LoadN(bytes, from, length);
      left &= ~hn::BitsFromMask(bytes, hn::Eq(flags, hn::Zero(bytes)));
    }
    for (; left != 0; left &= left - 1) {
      listed[count++] = contest.first + at + std::countr_zero(left);
    }
  }
  return count;
}

template <typename T>
int64_t ListUnreadAs(const Probe& probe, const Contest& contest, int64_t enough,
                     std::byte* scratch, int64_t* listed) {
  if (!probe.has_mask) {
    std::iota(listed, listed + contest.count, contest.first);
    return contest.count;
  }
  Intervals<T> intervals(probe, contest.first, nullptr, contest.count, scratch);
  Register<T> merits = intervals.Unknown();
  if (probe.query->formula->Has(ScoreFormula::Op::kWhere)) {
    merits = intervals.Run(merits, merits);
  }
  return List(merits.high, contest, probe.query->selected, enough, listed);
}

// A dot product with zeros is exactly 0, unless the row is not finite. Without
// this factor for its radius, all rows of such a query would have to be scored.
double RadiusFactor(const Probe& probe) { return probe.is_zero ? 0 : 1; }

// Clears the flag of each listed row that is nonzero in a column where `vector`
// is. It reads only the flagged rows, and only around such columns.
template <typename T, typename From>
void UnflagOverlapsOf(const FloatRows& rows, absl::Span<const int64_t> listed,
                      const T* vector, bool* flags) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const int64_t width = rows.width;
  const auto zeros = [=](const auto* from, int64_t at) HWY_ATTR {
    return hn::Eq(LoadAs(d, from + at, width - at), hn::Zero(d));
  };
  std::array<uint16_t, kMostSearchWidth / kLanes> starts;
  int64_t count = 0;
  for (int64_t at = 0; at < width; at += kLanes) {
    if (!hn::AllTrue(d, zeros(vector, at))) starts[count++] = at;
  }
  for (size_t i = 0; i < listed.size(); ++i) {
    const From* row = rows.row<From>(listed[i]);
    bool apart = flags[i];
    for (int64_t j = 0; apart && j < count; ++j) {
      apart = hn::AllTrue(
          d, hn::Or(zeros(row, starts[j]), zeros(vector, starts[j])));
    }
    flags[i] = apart;
  }
}

template <typename T>
void UnflagOverlaps(const Probe& probe, const FloatRows& rows,
                    absl::Span<const int64_t> listed, bool* flags) {
  rows.VisitType([&]<typename From>() {
    if constexpr (sizeof(From) <= sizeof(T)) {
      UnflagOverlapsOf<T, From>(rows, listed, probe.query->vector.data<T>(),
                                flags);
    }
  });
}

// The merits that rows have if they do not overlap the query. Each term of the
// dot product is then 0 and nothing rounds, so that sparse rows provably tie.
template <typename T, typename NormAt>
Register<T> MeritsWithoutOverlap(const Probe& probe, Intervals<T> intervals,
                                 const NormError& slack, NormAt norm_at) {
  using I = Intervals<T>;
  const Register<T> zeros = intervals.Map([&](int64_t at) HWY_ATTR {
    // NaN unless both vectors are finite.
    const auto zero = hn::Mul(norm_at(at), I::All(0 * probe.norm));
    return typename I::Ends{zero, zero};
  });
  return intervals.Run(zeros, probe.needs_norms
                                  ? intervals.Norms(slack, norm_at)
                                  : I::Unknown());
}

// With r for row - center and w for the coded vector, r . w is the codes'
// product but for at most |r| |w's error| + |r's error| (|w| + |w's error|).
// `length` is |w| rounded up, and `error` has a further slack.relative of it.
// That covers the roundings here, and the relative error of the stored |r|. The
// stored error of r includes the absolute error of |r|, which adds `error` once
// more; a third is to spare.
template <typename T>
int64_t ListByCodesAs(const Probe& probe, const FloatRows& rows,
                      const Contest& contest, const CodedBlock& block,
                      std::byte* scratch, int64_t* listed) {
  using I = Intervals<T>;
  const hn::ScalableTag<T> d;
  const ScoreFormula& formula = *probe.query->formula;
  const ScoreFormula::Tolerance& tolerance = formula.tolerance;
  const int64_t width = probe.query->vector.count();
  const NormError slack(Dtype::kF32, width);
  const double length =
      probe.coded_norm * (1 + slack.relative) + RadiusFactor(probe) * 0x1p-120;
  const double error =
      probe.coded.error * (1 + 2 * slack.relative) + slack.relative * length;

  const auto field = [=](auto PanelHead::* member, int64_t at) HWY_ATTR {
    const auto& head = *reinterpret_cast<const PanelHead*>(
        block.codes + static_cast<size_t>(at) / kPanelRows * PanelBytes(width));
    return LoadAs(d, &(head.*member)[static_cast<size_t>(at) % kPanelRows]);
  };
  const auto limit = I::All(tolerance.limit);
  const auto norm_at = [=](int64_t at) HWY_ATTR {
    const auto norm = field(&PanelHead::norms, at);
    return I::NanWhere(hn::Gt(norm, limit), norm);
  };
  const auto scale = I::All(probe.coded.scale);
  const auto product_at = [=](int64_t at) HWY_ATTR {
    const auto row = static_cast<size_t>(at);
    const auto product =
        LoadAs(d, block.products + row / kPanelRows * block.panel_stride +
                      row % kPanelRows);
    return hn::Mul(hn::Mul(product, field(&PanelHead::scales, at)), scale);
  };
  const auto per_radius = I::All(error);
  const auto per_error = I::All(length + 3 * error);
  const auto doubt_at = [=](int64_t at) HWY_ATTR {
    return hn::MulAdd(field(&PanelHead::radii, at), per_radius,
                      hn::Mul(field(&PanelHead::errors, at), per_error));
  };
  const auto of_center = I::All(probe.center_measure);

  I intervals(probe, contest.first, nullptr, kBlockRows, scratch);
  Register<T> measures;
  if (formula.measure == Measure::kDot) {
    const auto per_norm = I::All(tolerance.relative * length);
    const auto rest = I::All(slack.relative * probe.center_norm * length +
                             RadiusFactor(probe) * tolerance.absolute);
    measures = intervals.Map([=](int64_t at) HWY_ATTR {
      return I::Around(
          hn::Add(product_at(at), of_center),
          hn::Add(doubt_at(at), hn::MulAdd(norm_at(at), per_norm, rest)));
    });
  } else {
    // |r - w|^2 = |r|^2 - 2 r . w + |w|^2, which is at most reach^2. Squaring
    // |r| doubles its relative error, and these lines add less than that again.
    const auto relative = I::All(3 * slack.relative + 2 * tolerance.relative);
    const auto absolute = I::All(tolerance.absolute);
    const auto floor = I::All(slack.absolute);
    const auto lengths = I::All(length);
    measures = intervals.Map([=](int64_t at) HWY_ATTR {
      const auto radius = field(&PanelHead::radii, at);
      // Narrowing the row to f32 moves it by at most 2^-24 of its norm, which
      // is doubled for that norm's own error. `floor` is for underflow.
      const auto blur = hn::MulAdd(norm_at(at), I::All(0x1p-23), floor);
      const auto outer = hn::Add(radius, blur);
      const auto reach = hn::Add(outer, lengths);
      const auto rounding =
          hn::MulAdd(hn::Mul(reach, reach), relative, absolute);
      const auto doubt = hn::MulAdd(outer, hn::Add(blur, blur), doubt_at(at));
      return I::NotNegative(
          I::Around(hn::NegMulAdd(product_at(at), I::All(2),
                                  hn::MulAdd(radius, radius, of_center)),
                    hn::MulAdd(doubt, I::All(2), rounding)));
    });
  }
  const Register<T> merits = intervals.Run(
      measures,
      probe.needs_norms ? intervals.Norms(slack, norm_at) : I::Unknown());
  const int64_t count =
      List(merits.high, contest, probe.query->selected, kBlockRows, listed);
  if (!probe.is_sparse || count < kBlockRows / 8) return count;

  const Register<T> apart = MeritsWithoutOverlap<T>(
      probe, I(probe, contest.first, nullptr, kBlockRows, scratch), slack,
      norm_at);
  std::array<bool, kBlockRows> beaten;
  for (int64_t i = 0; i < count; ++i) {
    beaten[i] = apart.high[listed[i] - contest.first] <= contest.threshold;
  }
  UnflagOverlaps<T>(probe, rows, absl::MakeSpan(listed, count), beaten.data());
  int64_t left = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (!beaten[i]) listed[left++] = listed[i];
  }
  return left;
}

// A row of a list, and the bytes that its stream comes to next.
template <typename From>
struct Reading {
  Reading() = default;
  // `ahead` is kStreamAhead, in rows and further bytes.
  Reading(const FloatRows& rows, absl::Span<const int64_t> listed, int64_t i,
          std::ldiv_t ahead) {
    const auto row_at = [&](int64_t position) {
      return rows.row<From>(listed[std::min(position, std::ssize(listed) - 1)]);
    };
    row = row_at(i);
    near = reinterpret_cast<uintptr_t>(row_at(i + ahead.quot)) + ahead.rem;
    far = reinterpret_cast<uintptr_t>(row_at(i + ahead.quot + 1)) + ahead.rem -
          rows.width * sizeof(From);
  }

  const From* row;
  // To add the offset in the row to: while that stays in one row, and after.
  uintptr_t near;
  uintptr_t far;
};

// Sets each listed row's measure and the sum of its squares, and a few more.
template <typename T, typename From, Measure kMeasure>
void MeasureRows(const FloatRows& rows, absl::Span<const int64_t> listed,
                 const T* vector, T* measures, T* squares) {
  const hn::ScalableTag<T> d;
  using V = hn::Vec<decltype(d)>;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  constexpr int64_t kSize = sizeof(From);
  constexpr int64_t kLine = kCacheLine / kSize;
  const int64_t width = rows.width;
  const std::ldiv_t ahead = std::ldiv(kStreamAhead, width * kSize);
  const int64_t run = CeilDivide(std::ssize(listed), kStreams);
  for (int64_t i = 0; i < run; ++i) {
    Reading<From> streams[kStreams];
    V sums[kStreams];
    V norms[kStreams];
    HWY_UNROLL(4)
    for (int s = 0; s < kStreams; ++s) {
      streams[s] = {rows, listed, s * run + i, ahead};
      sums[s] = norms[s] = hn::Zero(d);
    }
    const auto add = [&](int64_t at, int64_t lanes) HWY_ATTR {
      const V y = LoadAs(d, vector + at, lanes);
      HWY_UNROLL(4)
      for (int s = 0; s < kStreams; ++s) {
        const V x = LoadAs(d, streams[s].row + at, lanes);
        norms[s] = hn::MulAdd(x, x, norms[s]);
        sums[s] = kMeasure == Measure::kDot
                      ? hn::MulAdd(x, y, sums[s])
                      : hn::MulAdd(hn::Sub(x, y), hn::Sub(x, y), sums[s]);
      }
    };
    for (int64_t at = 0; at < width; at += kLine) {
      const bool near = at * kSize + ahead.rem < width * kSize;
      HWY_UNROLL(4)
      for (const Reading<From>& stream : streams) {
        PrefetchAt((near ? stream.near : stream.far) + at * kSize, 1);
      }
      if (at + kLine <= width) {
        for (int64_t j = 0; j < kLine; j += kLanes) add(at + j, kLanes);
      } else {
        for (int64_t j = at; j < width; j += kLanes) add(j, width - j);
      }
    }
    HWY_UNROLL(4)
    for (int s = 0; s < kStreams; ++s) {
      measures[s * run + i] = hn::ReduceSum(d, sums[s]);
      squares[s * run + i] = hn::ReduceSum(d, norms[s]);
    }
  }
}

template <typename T>
int64_t BoundRowsAs(const Probe& probe, const FloatRows& rows,
                    absl::Span<const int64_t> listed, double threshold,
                    std::byte* scratch, BoundedRow* bounded) {
  using I = Intervals<T>;
  const hn::ScalableTag<T> d;
  const ScoreFormula& formula = *probe.query->formula;
  const bool dot = formula.measure == Measure::kDot;
  std::array<T, kBoundedRows> sums = {};
  std::array<T, kBoundedRows> squares = {};
  rows.VisitType([&]<typename From>() {
    if constexpr (sizeof(From) <= sizeof(T)) {
      const auto measure =
          dot ? MeasureRows<T, From, Measure::kDot>
              : MeasureRows<T, From, Measure::kSquaredDistance>;
      measure(rows, listed, probe.query->vector.data<T>(), sums.data(),
              squares.data());
    }
  });

  const NormError slack(kDtypeOf<T>, rows.width);
  const auto limit = I::All(formula.tolerance.limit);
  const auto norm_at = [&](int64_t at) HWY_ATTR {
    const auto norm = hn::Sqrt(hn::LoadU(d, &squares[at]));
    return I::NanWhere(hn::Gt(norm, limit), norm);
  };
  const auto length = I::All(
      probe.norm + NormError(Dtype::kF64, rows.width).absolute + 0x1p-120);
  const auto relative =
      I::All(RadiusFactor(probe) * formula.tolerance.relative);
  const auto absolute =
      I::All(RadiusFactor(probe) * formula.tolerance.absolute);
  const Contest all = {.count = std::ssize(listed), .threshold = threshold};
  I intervals(probe, 0, listed.data(), all.count, scratch);
  const Register<T> measures = intervals.Map([&](int64_t at) HWY_ATTR {
    const auto sum = hn::LoadU(d, &sums[at]);
    const auto most =
        hn::Mul(hn::Add(norm_at(at), I::All(slack.absolute)), length);
    const auto terms = dot ? most : I::NanWhere(hn::IsNaN(most), sum);
    const auto ends = I::Around(sum, hn::MulAdd(terms, relative, absolute));
    return dot ? ends : I::NotNegative(ends);
  });
  const Register<T> merits = intervals.Run(
      measures,
      probe.needs_norms ? intervals.Norms(slack, norm_at) : I::Unknown());
  std::array<int64_t, kBoundedRows> left;  // Positions in `listed`.
  const int64_t count = List(merits.high, all, nullptr, all.count, left.data());
  std::array<bool, kBoundedRows> zero = {};
  bool any_zero = false;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t at = left[i];
    bounded[i] = {listed[at], merits.low[at], merits.high[at]};
    zero[at] = sums[at] == 0;
    any_zero |= zero[at];
  }
  if (!dot || !any_zero) return count;

  // Terms that cancel or underflow may give another sum in another order.
  UnflagOverlaps<T>(probe, rows, listed, zero.data());
  const Register<T> apart = MeritsWithoutOverlap<T>(
      probe, I(probe, 0, listed.data(), all.count, scratch), slack, norm_at);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t at = left[i];
    if (zero[at]) bounded[i] = {listed[at], apart.low[at], apart.high[at]};
  }
  return count;
}

// The loops of one dtype.
template <typename T>
constexpr BoundLoops kLoops = {ListUnreadAs<T>, ListByCodesAs<T>,
                               BoundRowsAs<T>};

const BoundLoops* LoopsOf(Dtype dtype) {
  return dtype == Dtype::kF32 ? &kLoops<float> : &kLoops<double>;
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(LoopsOf);

namespace {

double Dot(absl::Span<const double> a, absl::Span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// `vector` is the query's, which it overwrites.
void Encode(absl::Span<double> vector, const float* center, int8_t* codes,
            Probe& probe) {
  const bool dot = probe.query->formula->measure == ScoreFormula::Measure::kDot;
  double squares = 0;
  for (size_t i = 0; i < vector.size(); ++i) {
    squares += double{center[i]} * center[i];
    if (!dot) vector[i] -= center[i];
    probe.center_measure += vector[i] * (dot ? center[i] : vector[i]);
  }
  probe.center_norm = std::sqrt(squares);
  probe.coded_norm = std::sqrt(Dot(vector, vector));
  probe.coded = EncodeQuery(vector, codes);
}

}  // namespace

absl::StatusOr<Probe> Probe::Of(const Context& context, const Query& query,
                                const Tensor* center) {
  const ScoreFormula& formula = *query.formula;
  Probe probe = {.query = &query,
                 .loops = HWY_DYNAMIC_DISPATCH(LoopsOf)(formula.dtype),
                 .has_mask = query.selected != nullptr ||
                             formula.Has(ScoreFormula::Op::kWhere),
                 .needs_norms = formula.Has(ScoreFormula::Op::kRowNorm)};
  const int64_t width = query.vector.count();
  ABSL_ASSIGN_OR_RETURN(
      probe.storage,
      context.Allocate(width * int64_t{sizeof(double)} + CodesPerRow(width)));
  const absl::Span<double> vector(probe.storage->as<double>(), width);
  if (formula.dtype == Dtype::kF32) {
    std::copy_n(query.vector.data<float>(), width, vector.data());
  } else {
    std::copy_n(query.vector.data<double>(), width, vector.data());
  }
  if (formula.measure == ScoreFormula::Measure::kDot) {
    const int64_t zeros = std::ranges::count(vector, 0);
    probe.is_zero = zeros == width;
    probe.is_sparse = 2 * zeros > width;
  }
  probe.norm = std::sqrt(Dot(vector, vector));
  if (!(probe.norm <= formula.tolerance.limit)) {
    probe.norm = std::numeric_limits<double>::quiet_NaN();
  } else if (center != nullptr) {
    Encode(vector, center->data<float>(),
           reinterpret_cast<int8_t*>(vector.data() + width), probe);
  }
  return probe;
}

// A register for each instruction, and for the measure, the norm and the merit.
int64_t Probe::scratch_bytes() const {
  return (std::ssize(query->formula->instructions) + 3) * 2 * kBoundedRows *
         SizeOf(query->formula->dtype);
}

}  // namespace tensord::kernels
#endif  // HWY_ONCE
