#include "core/kernels/search/row_codes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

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

// A sum of squares in two halves that take turns, so that an addition does not
// wait for the one before.
class Squares {
 public:
  using V = hn::Vec<hn::ScalableTag<float>>;

  HWY_INLINE Squares()
      : next_(hn::Zero(hn::DFromV<V>())), last_(hn::Zero(hn::DFromV<V>())) {}

  HWY_INLINE void Add(V x) {
    const V sum = hn::MulAdd(x, x, next_);
    next_ = last_;
    last_ = sum;
  }
  HWY_INLINE float Root() const {
    return std::sqrt(hn::ReduceSum(hn::DFromV<V>(), hn::Add(next_, last_)));
  }

 private:
  V next_;
  V last_;
};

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
  const hn::RebindToUnsigned<decltype(d)> words;
  const hn::Rebind<uint8_t, decltype(d)> bytes;
  const auto inverse = hn::Set(d, 1 / scale);
  // Adding this rounds to an integer, and leaves the stored code in the low
  // byte.
  const auto shift = hn::Set(d, 0x1p23F + kCodeOffset);
  Squares squares;
  ForEachVector(width, [&](int64_t at, int64_t count) HWY_ATTR {
    const auto rest =
        hn::Sub(LoadAs(d, row + at, count), LoadAs(d, center + at, count));
    const auto shifted = hn::MulAdd(rest, inverse, shift);
    const auto error =
        hn::NegMulAdd(hn::Sub(shifted, shift), hn::Set(d, scale), rest);
    squares.Add(error);
    std::array<uint8_t, hn::MaxLanes(d)> narrow;
    hn::StoreU(hn::TruncateTo(bytes, hn::BitCast(words, shifted)), bytes,
               narrow.data());
    for (int64_t i = 0; i < count; i += kStepCodes) {
      std::memcpy(codes + (at + i) * kPanelRows, &narrow[i], kStepCodes);
    }
  });
  return squares.Root();
}

template <typename From>
void EncodePanel(const FloatRows& rows, int64_t first, const float* center,
                 std::byte* panel) {
  const hn::ScalableTag<float> d;
  const NormError slack(Dtype::kF32, rows.width);
  PanelHead& head = *reinterpret_cast<PanelHead*>(panel);
  for (int64_t i = 0; i < kPanelRows; ++i) {
    const From* row = rows.row<From>(first + i);
    Squares squares;
    Squares centered;
    auto peak = hn::Zero(d);
    ForEachVector(rows.width, [&](int64_t at, int64_t count) HWY_ATTR {
      PrefetchAhead(row + at, 1);
      const auto x = LoadAs(d, row + at, count);
      const auto rest = hn::Sub(x, LoadAs(d, center + at, count));
      squares.Add(x);
      centered.Add(rest);
      peak = hn::Max(peak, hn::Abs(rest));
    });
    const float norm = squares.Root();
    const float radius = centered.Root();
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

// Adds `kSteps` steps of a panel, from step `step` on, to each query's
// products.
template <int kSteps>
HWY_INLINE void AddSteps(const std::byte* panel, int64_t step,
                         absl::Span<const QueryCodes> queries,
                         int32_t* HWY_RESTRICT products) {
  const hn::ScalableTag<int32_t> d32;
  const hn::ScalableTag<int16_t> d16;
  const hn::ScalableTag<uint8_t> du8;
  const hn::ScalableTag<int8_t> di8;
  constexpr int kLanes = hn::MaxLanes(d32);
  constexpr int kVectors = kPanelRows / kLanes;
  const auto* steps = reinterpret_cast<const uint8_t*>(panel) +
                      sizeof(PanelHead) + step * kStepBytes;
  hn::Vec<decltype(du8)> codes[kSteps * kVectors];
  HWY_UNROLL(16)
  for (int i = 0; i < kSteps * kVectors; ++i) {
    codes[i] = hn::LoadU(du8, steps + i * hn::MaxLanes(du8));
  }
  for (const QueryCodes& query : queries) {
    hn::Vec<decltype(di8)> factors[kSteps];
    HWY_UNROLL(4)
    for (int s = 0; s < kSteps; ++s) {
      int32_t four = 0;
      std::memcpy(&four, query.codes + (step + s) * kStepCodes, kStepCodes);
      factors[s] = hn::BitCast(di8, hn::Set(d32, four));
    }
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      auto sums = hn::Zero(d16);
      HWY_UNROLL(4)
      for (int s = 0; s < kSteps; ++s) {
        sums = hn::Add(sums, hn::SatWidenMulPairwiseAdd(
                                 d16, codes[s * kVectors + v], factors[s]));
      }
      const auto wide = hn::WidenMulPairwiseAdd(d32, sums, hn::Set(d16, 1));
      hn::StoreU(hn::Add(hn::LoadU(d32, products), wide), d32, products);
      products += kLanes;
    }
  }
}

// Each stream is a run of the block's panels.
void MultiplyBlock(const std::byte* block, int64_t width,
                   absl::Span<const QueryCodes> queries, int32_t* products) {
  constexpr int64_t kRun = kBlockPanels / kStreams;
  const int64_t panel_bytes = PanelBytes(width);
  const int64_t run_bytes = kRun * panel_bytes;
  const int64_t steps = CodesPerRow(width) / kStepCodes;
  const int64_t per_panel = std::ssize(queries) * kPanelRows;
  // After its run, a stream goes on in the next block.
  const auto prefetch = [&](int64_t stream, int64_t at, int64_t bytes) {
    at += kStreamAhead;
    PrefetchAt(
        reinterpret_cast<uintptr_t>(block) + at +
            (at < run_bytes ? stream : stream + kStreams - 1) * run_bytes,
        bytes);
  };
  for (int64_t i = 0; i < kRun; ++i) {
    const auto add = [&]<int kSteps>(int64_t step) HWY_ATTR {
      const int64_t at =
          i * panel_bytes + sizeof(PanelHead) + step * kStepBytes;
      HWY_UNROLL(1)
      for (int64_t stream = 0; stream < kStreams; ++stream) {
        const int64_t panel = stream * kRun + i;
        prefetch(stream, at, kSteps * kStepBytes);
        AddSteps<kSteps>(block + panel * panel_bytes, step, queries,
                         products + panel * per_panel);
      }
    };
    for (int64_t stream = 0; stream < kStreams; ++stream) {
      prefetch(stream, i * panel_bytes, sizeof(PanelHead));
      int32_t* sums = products + (stream * kRun + i) * per_panel;
      for (const QueryCodes& query : queries) {
        sums = std::fill_n(sums, kPanelRows, -kCodeOffset * query.sum);
      }
    }
    int64_t step = 0;
    for (; step + kGroupSteps <= steps; step += kGroupSteps) {
      add.template operator()<kGroupSteps>(step);
    }
    for (; step < steps; ++step) add.template operator()<1>(step);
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
                   absl::Span<const QueryCodes> queries, int32_t* products) {
  HWY_DYNAMIC_DISPATCH(MultiplyBlock)(block, width, queries, products);
}

}  // namespace tensord::kernels
#endif  // HWY_ONCE
