#include "core/kernels/search/row_codes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "core/kernels/simd/prefetch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/search/row_codes.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "core/kernels/search/loads-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

// `value` is positive and far from overflow.
BFloat16 RoundedUp(float value) {
  return std::bit_cast<BFloat16>(
      static_cast<uint16_t>((std::bit_cast<uint32_t>(value) + 0xffff) >> 16));
}

// Calls visit(at, count) for each vector of a row.
template <typename Visit>
HWY_INLINE void ForEachVector(int64_t width, Visit visit) {
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<float>());
  int64_t at = 0;
  for (; at + kLanes <= width; at += kLanes) visit(at, kLanes);
  if (at < width) visit(at, width - at);
}

// Writes a row's codes, kStepBytes between steps, and returns its error's norm.
template <typename From>
HWY_INLINE float WriteCodes(const From* row, const float* center, int64_t width,
                            float scale, std::byte* codes) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> integers;
  const hn::Rebind<uint8_t, decltype(d)> bytes;
  const auto inverse = hn::Set(d, 1 / scale);
  auto squares = hn::Zero(d);
  ForEachVector(width, [&](int64_t at, int64_t count) HWY_ATTR {
    const auto rest =
        hn::Sub(LoadAs(d, row + at, count), LoadAs(d, center + at, count));
    const auto code = hn::NearestInt(hn::Mul(rest, inverse));
    const auto error =
        hn::NegMulAdd(hn::ConvertTo(d, code), hn::Set(d, scale), rest);
    squares = hn::MulAdd(error, error, squares);
    std::array<uint8_t, hn::MaxLanes(d)> narrow;
    hn::StoreU(
        hn::DemoteTo(bytes, hn::Add(code, hn::Set(integers, kCodeOffset))),
        bytes, narrow.data());
    for (int64_t i = 0; i < count; i += kStepCodes) {
      std::memcpy(codes + (at + i) * kPanelRows, &narrow[i], kStepCodes);
    }
  });
  return std::sqrt(hn::ReduceSum(d, squares));
}

template <typename From>
void EncodePanel(const FloatRows& rows, int64_t first, const float* center,
                 std::byte* panel) {
  const hn::ScalableTag<float> d;
  const NormError slack(Dtype::kF32, rows.width);
  PanelHead& head = *reinterpret_cast<PanelHead*>(panel);
  for (int64_t i = 0; i < kPanelRows; ++i) {
    const From* row = rows.row<From>(first + i);
    auto squares = hn::Zero(d);
    auto centered = hn::Zero(d);
    auto peak = hn::Zero(d);
    ForEachVector(rows.width, [&](int64_t at, int64_t count) HWY_ATTR {
      PrefetchAhead(row + at, 1);
      const auto x = LoadAs(d, row + at, count);
      const auto rest = hn::Sub(x, LoadAs(d, center + at, count));
      squares = hn::MulAdd(x, x, squares);
      centered = hn::MulAdd(rest, rest, centered);
      peak = hn::Max(peak, hn::Abs(rest));
    });
    const float norm = std::sqrt(hn::ReduceSum(d, squares));
    const float radius = std::sqrt(hn::ReduceSum(d, centered));
    if (!std::isfinite(norm + radius)) {
      head.norms[i] = head.radii[i] = std::numeric_limits<float>::quiet_NaN();
      head.scales[i] = head.errors[i] = BFloat16(0.0F);
      continue;
    }
    head.norms[i] = norm;
    head.radii[i] = radius;
    head.scales[i] = RoundedUp(
        std::max(hn::ReduceMax(d, peak) / kLargestCode, kSmallestScale));
    const float error =
        WriteCodes(row, center, rows.width, static_cast<float>(head.scales[i]),
                   panel + sizeof(PanelHead) + i * kStepCodes);
    // Narrowing the row to f32 and subtracting the center have rounded too.
    head.errors[i] = RoundedUp(static_cast<float>(error * (1 + slack.relative) +
                                                  2 * slack.absolute +
                                                  (norm + radius) * 0x1p-22));
  }
}

void EncodePanels(const FloatRows& rows, int64_t first, const float* center,
                  uint32_t panels, std::byte* block) {
  rows.VisitType([&]<typename From>() {
    for (; panels != 0; panels &= panels - 1) {
      const int panel = std::countr_zero(panels);
      EncodePanel<From>(rows, first + panel * kPanelRows, center,
                        block + panel * PanelBytes(rows.width));
    }
  });
}

using Sums = hn::Vec<hn::ScalableTag<int32_t>>;

// Adds `kSteps` steps of a vector's worth of rows, from step `step` on.
template <int kSteps, int kQueries>
HWY_INLINE void AddSteps(const uint8_t* rows, const int8_t* const* queries,
                         int64_t step, Sums* sums) {
  const hn::ScalableTag<int32_t> d32;
  const hn::ScalableTag<int16_t> d16;
  const hn::ScalableTag<uint8_t> du8;
  hn::Vec<decltype(du8)> codes[kSteps];
  HWY_UNROLL(4)
  for (int s = 0; s < kSteps; ++s) {
    codes[s] = hn::LoadU(du8, rows + (step + s) * kStepBytes);
  }
  HWY_UNROLL(8)
  for (int q = 0; q < kQueries; ++q) {
    auto narrow = hn::Zero(d16);
    HWY_UNROLL(4)
    for (int s = 0; s < kSteps; ++s) {
      int32_t four;
      std::memcpy(&four, queries[q] + (step + s) * kStepCodes, kStepCodes);
      const auto query =
          hn::BitCast(hn::ScalableTag<int8_t>(), hn::Set(d32, four));
      narrow =
          hn::Add(narrow, hn::SatWidenMulPairwiseAdd(d16, codes[s], query));
    }
    sums[q] =
        hn::Add(sums[q], hn::WidenMulPairwiseAdd(d32, narrow, hn::Set(d16, 1)));
  }
}

// Meanwhile it asks for as many bytes as it reads, from `ahead` on.
template <int kQueries>
void MultiplyPanel(const uint8_t* codes, int64_t steps,
                   const QueryCodes* const* queries, uintptr_t ahead,
                   int32_t* products) {
  const hn::ScalableTag<int32_t> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  constexpr int64_t kGroupBytes = kGroupSteps * kStepCodes * kLanes;
  const int8_t* query_codes[kQueries];
  for (int q = 0; q < kQueries; ++q) query_codes[q] = queries[q]->codes;
  for (int64_t row = 0; row < kPanelRows; row += kLanes) {
    const uint8_t* rows = codes + row * kStepCodes;
    Sums sums[kQueries];
    HWY_UNROLL(8)
    for (int q = 0; q < kQueries; ++q) {
      sums[q] = hn::Set(d, -kCodeOffset * queries[q]->sum);
    }
    int64_t step = 0;
    for (; step + kGroupSteps <= steps; step += kGroupSteps) {
      PrefetchAt(ahead, kGroupBytes);
      ahead += kGroupBytes;
      AddSteps<kGroupSteps, kQueries>(rows, query_codes, step, sums);
    }
    for (; step < steps; ++step) {
      PrefetchAt(ahead, 1);
      ahead += kGroupBytes / kGroupSteps;
      AddSteps<1, kQueries>(rows, query_codes, step, sums);
    }
    HWY_UNROLL(8)
    for (int q = 0; q < kQueries; ++q) {
      hn::StoreU(sums[q], d, products + q * kBlockRows + row);
    }
  }
}

void MultiplyBlock(const std::byte* block, int64_t width,
                   absl::Span<const QueryCodes* const> queries,
                   int32_t* products) {
  constexpr std::array kByQueries = {
      MultiplyPanel<1>, MultiplyPanel<2>, MultiplyPanel<3>, MultiplyPanel<4>,
      MultiplyPanel<5>, MultiplyPanel<6>, MultiplyPanel<7>, MultiplyPanel<8>};
  const int64_t count = std::ssize(queries);
  const int64_t most = CeilDivide(count, CeilDivide(count, kByQueries.size()));
  const int64_t panel_bytes = PanelBytes(width);
  for (int64_t panel = 0; panel < kBlockPanels; ++panel) {
    const auto* head =
        reinterpret_cast<const uint8_t*>(block) + panel * panel_bytes;
    // The first vector of rows touches every line of a panel, so the requests
    // run a whole panel ahead.
    const uintptr_t ahead = reinterpret_cast<uintptr_t>(head) +
                            std::max(panel_bytes, kPrefetchDistance);
    PrefetchAt(ahead, sizeof(PanelHead));
    for (int64_t q = 0; q < count; q += most) {
      kByQueries[std::min(most, count - q) - 1](
          head + sizeof(PanelHead), CodesPerRow(width) / kStepCodes,
          &queries[q], ahead + sizeof(PanelHead),
          products + q * kBlockRows + panel * kPanelRows);
    }
  }
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(EncodePanels);
HWY_EXPORT(MultiplyBlock);

namespace {

// Whether the center is small enough, and nearly all of the sample is clearly
// nearer to it than to 0. It would blur the rows that are not.
template <typename From>
bool CenterPays(absl::Span<const From* const> sample,
                absl::Span<const float> center) {
  constexpr double kLargestElement = 1e15;
  size_t nearer = 0;
  for (const From* row : sample) {
    double squares = 0;
    double centered = 0;
    for (size_t i = 0; i < center.size(); ++i) {
      if (!(std::abs(center[i]) < kLargestElement)) return false;
      const double x = static_cast<float>(row[i]);
      squares += x * x;
      centered += (x - center[i]) * (x - center[i]);
    }
    nearer += centered < 0.9 * squares;
  }
  return nearer >= sample.size() * 9 / 10;
}

// The most that the positive ones among a 16-bit lane's numbers add up to, or
// the negative ones.
template <typename T>
double LargestLaneSum(absl::Span<const T> numbers) {
  constexpr size_t kGroupCodes = kGroupSteps * kStepCodes;
  double largest = 0;
  for (size_t group = 0; group < numbers.size(); group += kGroupCodes) {
    std::array<double, 4> sums = {};
    for (size_t i = group; i < std::min(group + kGroupCodes, numbers.size());
         ++i) {
      const double number = numbers[i];
      sums[(i & 2) + (number < 0)] += std::abs(number);
    }
    largest = std::max(largest, std::ranges::max(sums));
  }
  return largest;
}

}  // namespace

absl::StatusOr<Tensor> CenterOf(const Context& context, const FloatRows& rows) {
  constexpr int kSample = 64;
  ABSL_ASSIGN_OR_RETURN(Tensor tensor,
                        Tensor::Allocate(context, Dtype::kF32, {rows.width}));
  const absl::Span<float> center(tensor.mutable_data<float>(), rows.width);
  std::ranges::fill(center, 0);
  rows.VisitType([&]<typename From>() {
    std::array<const From*, kSample> sample;
    for (int s = 0; s < kSample; ++s) {
      sample[s] = rows.row<From>(s * rows.count / kSample);
      for (int64_t i = 0; i < rows.width; ++i) {
        center[i] += static_cast<float>(sample[s][i]) / kSample;
      }
    }
    if (!CenterPays<From>(sample, center)) std::ranges::fill(center, 0);
  });
  return tensor;
}

void EncodeBlock(const FloatRows& rows, int64_t first, const float* center,
                 uint32_t panels, std::byte* block) {
  HWY_DYNAMIC_DISPATCH(EncodePanels)(rows, first, center, panels, block);
}

// The scale is about the finest at which no row's codes, which are at most 255,
// can overflow a 16-bit lane.
QueryCodes EncodeQuery(absl::Span<const double> vector, int8_t* codes) {
  constexpr double kMostInALane = kLargestCode;
  const int64_t width = std::ssize(vector);
  std::fill(codes + width, codes + CodesPerRow(width), 0);
  QueryCodes query = {
      .codes = codes,
      .scale = std::max<double>(LargestLaneSum(vector) / kMostInALane,
                                kSmallestScale)};
  for (;; query.scale *= 1.02) {
    for (int64_t i = 0; i < width; ++i) {
      codes[i] = static_cast<int8_t>(vector[i] / query.scale +
                                     std::copysign(0.5, vector[i]));
    }
    if (LargestLaneSum<int8_t>({codes, vector.size()}) <= kMostInALane) break;
  }
  double squares = 0;
  for (int64_t i = 0; i < width; ++i) {
    const double error = vector[i] - query.scale * codes[i];
    squares += error * error;
    query.sum += codes[i];
  }
  query.error = std::sqrt(squares);
  return query;
}

void MultiplyCodes(const std::byte* block, int64_t width,
                   absl::Span<const QueryCodes* const> queries,
                   int32_t* products) {
  HWY_DYNAMIC_DISPATCH(MultiplyBlock)(block, width, queries, products);
}

}  // namespace tensord::kernels
#endif  // HWY_ONCE
