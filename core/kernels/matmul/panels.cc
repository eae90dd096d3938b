#include "core/kernels/matmul/panels.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <type_traits>
#include <utility>

#include "core/kernels/copy/move.h"
#include "core/kernels/matmul/stage.h"
#include "core/kernels/simd/prefetch.h"
#include "core/runtime/rounding.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/matmul/panels.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The accumulators of a micro-tile fill three quarters of the vector registers.
constexpr int kPanelVectors = HWY_REGISTERS >= 32 ? 4 : 2;

template <typename T>
constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
template <typename T>
constexpr int64_t kPanel = kPanelVectors * kLanes<T>;
// How much of the inner dimension one cache line of a covers.
template <typename T>
constexpr int64_t kStretch = kCacheLine / sizeof(T);

// Several rows are read side by side, since each is too short for the
// hardware's prefetcher to get going.
template <typename T>
void PackByRows(const Matrix b, T* panels, std::byte* scratch) {
  const hn::ScalableTag<T> d;
  const int64_t depth = PanelDepth(b.rows);
  for (int64_t k = 0; k < b.rows; k += kPackedLines) {
    const Matrix lines =
        Stage(b.Block(k, 0, std::min(kPackedLines, b.rows - k), b.columns),
              kDtypeOf<T>, scratch);
    for (int64_t j = 0; j < b.columns; j += kPanel<T>) {
      const int64_t count = b.columns - j;
      const T* from = lines.as<T>() + j;
      T* to = panels + j * depth + k * kPanel<T>;
      for (int64_t line = 0; line < lines.rows; ++line) {
        if (count >= kPanel<T>) {
          for (int64_t i = 0; i < kPanel<T>; i += kLanes<T>) {
            hn::Store(hn::LoadU(d, from + i), d, to + i);
          }
        } else {
          for (int64_t i = 0; i < count; i += kLanes<T>) {
            hn::Store(hn::LoadN(d, from + i, count - i), d, to + i);
          }
        }
        from += lines.row_stride;
        to += kPanel<T>;
      }
    }
  }
}

template <typename T>
void PackByColumns(const Matrix b, T* panels, std::byte* scratch) {
  for (int64_t first = 0; first < b.columns; first += kPanel<T>) {
    const int64_t count = std::min(kPanel<T>, b.columns - first);
    T* panel = panels + first * PanelDepth(b.rows);
    if (count % kLanes<T> != 0) std::fill_n(panel, kPanel<T> * b.rows, T{0});
    for (int64_t j = 0; j < count; j += kPackedLines) {
      const Matrix lines =
          Stage(b.Block(0, first + j, b.rows, std::min(kPackedLines, count - j))
                    .Transposed(),
                kDtypeOf<T>, scratch);
      Transpose(sizeof(T), lines.data, lines.row_stride,
                reinterpret_cast<std::byte*>(panel + j), kPanel<T>, b.rows,
                lines.rows);
    }
  }
}

// Memory to ask for while the arithmetic runs: with each stretch of the inner
// dimension, `lines` cache lines `spread` bytes apart, then `advance` bytes
// further on. Spread thinly like this, the requests never fill the miss queue.
struct Lookahead {
  const std::byte* address;
  int64_t lines;
  int64_t spread;
  int64_t advance;
};

// Writes the first columns of `sums`, whose rows are `width` apart, to a `c`
// that whole vectors do not fit.
template <typename T, int kRows>
HWY_NOINLINE void StoreRagged(const T* sums, int64_t width, const Matrix c,
                              bool accumulate) {
  HWY_UNROLL(1)
  for (int64_t j = 0; j < c.columns; ++j) {
    T* column = c.as<T>() + j * c.column_stride;
    // Each column of a transposed c is a stream of its own, and they are too
    // many for the hardware's prefetcher.
    __builtin_prefetch(column + 2 * kStretch<T>, 1);
    if (accumulate) {
      for (int i = 0; i < kRows; ++i)
        column[i * c.row_stride] += sums[i * width + j];
    } else {
      for (int i = 0; i < kRows; ++i)
        column[i * c.row_stride] = sums[i * width + j];
    }
  }
}

template <typename T, int kRows, int kVectors>
void MultiplyMicroTile(const Matrix& a, const T* panel, const Matrix& c,
                       bool accumulate, const Lookahead& lookahead) {
  const hn::ScalableTag<T> d;
  using Vector = hn::Vec<decltype(d)>;
  constexpr int64_t kWidth = kVectors * kLanes<T>;
  const int64_t row_stride = a.row_stride;
  const int64_t column_stride = a.column_stride;
  const T* column = a.as<T>();
  T* const out = c.as<T>();
  const int64_t out_stride = c.row_stride;

  Vector sums[kRows][kVectors];
  HWY_UNROLL(8)
  for (int i = 0; i < kRows; ++i) {
    __builtin_prefetch(out + i * out_stride + kWidth - 1);
    for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::Zero(d);
  }
  // Takes the column of a that lies `k` elements past `column`.
  const auto step = [&](int64_t k) HWY_ATTR __attribute__((always_inline)) {
    Vector row[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      row[v] = hn::Load(d, panel + v * kLanes<T>);
    }
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) {
      const Vector factor = hn::Set(d, column[i * row_stride + k]);
      for (int v = 0; v < kVectors; ++v) {
        sums[i][v] = hn::MulAdd(factor, row[v], sums[i][v]);
      }
    }
    panel += kPanel<T>;
  };

  const std::byte* ahead = lookahead.address;
  for (int64_t left = a.columns; left > 0; left -= kStretch<T>) {
    HWY_UNROLL(1)
    for (int64_t line = 0; line < lookahead.lines; ++line) {
      __builtin_prefetch(ahead + line * lookahead.spread, 0, 2);
    }
    ahead += lookahead.advance;
    // Written out, a stretch needs no arithmetic on addresses, which would
    // otherwise be a quarter of the instructions.
    if constexpr (std::is_same_v<T, float> && kVectors == kPanelVectors) {
      if (column_stride == 1 && left >= kStretch<T>) {
        HWY_UNROLL(16)
        for (int64_t k = 0; k < kStretch<T>; ++k) step(k);
        column += kStretch<T>;
        continue;
      }
    }
    HWY_UNROLL(1)
    for (int64_t k = std::min(left, kStretch<T>); k > 0; --k) {
      step(0);
      column += column_stride;
    }
  }

  if (c.column_stride == 1 && c.columns == kWidth) {
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) {
      for (int v = 0; v < kVectors; ++v) {
        T* to = out + i * out_stride + v * kLanes<T>;
        if (accumulate) sums[i][v] = hn::Add(sums[i][v], hn::LoadU(d, to));
        hn::StoreU(sums[i][v], d, to);
      }
    }
    return;
  }
  HWY_ALIGN T spilled[kRows * kWidth];
  HWY_UNROLL(8)
  for (int i = 0; i < kRows; ++i) {
    for (int v = 0; v < kVectors; ++v) {
      hn::Store(sums[i][v], d, spilled + i * kWidth + v * kLanes<T>);
    }
  }
  StoreRagged<T, kRows>(spilled, kWidth, c, accumulate);
}

// MultiplyMicroTile for each count of rows, and within it each count of
// vectors.
template <typename T, int... kIndex>
constexpr auto Microkernels(std::integer_sequence<int, kIndex...>) {
  return std::array{&MultiplyMicroTile<T, kIndex / kPanelVectors + 1,
                                       kIndex % kPanelVectors + 1>...};
}

template <typename T>
void MultiplyPanelsOf(const PanelProduct& product) {
  static constexpr auto kKernels = Microkernels<T>(
      std::make_integer_sequence<int, kMicroTileRows * kPanelVectors>());
  const auto& [a, bytes, c, accumulate, streams_panels, unused_rows] = product;
  const T* panels = reinterpret_cast<const T*>(bytes);
  const int64_t inner = a.columns;
  const int64_t depth = PanelDepth(inner + unused_rows);
  const int64_t panel_count = CeilDivide(c.columns, kPanel<T>);
  const int64_t row_bytes = a.row_stride * int64_t{sizeof(T)};

  Lookahead lookahead{bytes, 0, row_bytes, kCacheLine};
  int64_t rows_ahead = 0;  // How many rows of the next strip a panel asks for.
  if (streams_panels) {
    const int64_t lines =
        CeilDivide(kPanel<T>, CeilDivide(c.rows, kMicroTileRows));
    // The next panels are asked for as that many streams.
    const int64_t size = panel_count * kPanel<T> * depth * sizeof(T);
    lookahead = {bytes + size, lines, size / lines, kCacheLine};
  } else if (a.column_stride == 1) {
    rows_ahead = CeilDivide(kMicroTileRows, panel_count);
  }

  for (int64_t i = 0, rows = 0; i < c.rows; i += rows) {
    // A micro-tile with few rows waits for its accumulators, so the last two
    // share what is left.
    const int64_t left = c.rows - i;
    rows = left <= kMicroTileRows
               ? left
               : std::min<int64_t>(kMicroTileRows, CeilDivide(left, 2));
    const Matrix strip = a.Block(i, 0, rows, inner);
    for (int64_t p = 0; p < panel_count; ++p) {
      const int64_t j = p * kPanel<T>;
      const int64_t columns = std::min(kPanel<T>, c.columns - j);
      if (rows_ahead > 0) {
        lookahead.address = strip.data + (rows + p * rows_ahead) * row_bytes;
        lookahead.lines = p * rows_ahead < kMicroTileRows ? rows_ahead : 0;
      }
      kKernels[(rows - 1) * kPanelVectors + (columns - 1) / kLanes<T>](
          strip, panels + j * depth, c.Block(i, j, rows, columns), accumulate,
          lookahead);
      lookahead.address += lookahead.advance * (inner / kStretch<T>);
    }
  }
}

int64_t PanelBytes() { return kPanel<double> * sizeof(double); }

void Pack(const Matrix& b, Dtype dtype, std::byte* panels, std::byte* scratch) {
  VisitAccumulatorDtype(dtype, [&]<typename T>() {
    if (std::abs(b.column_stride) <= std::abs(b.row_stride)) {
      PackByRows(b, reinterpret_cast<T*>(panels), scratch);
    } else {
      PackByColumns(b, reinterpret_cast<T*>(panels), scratch);
    }
  });
}

void Multiply(const PanelProduct& product) {
  VisitAccumulatorDtype(product.c.dtype,
                        [&]<typename T>() { MultiplyPanelsOf<T>(product); });
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(PanelBytes);
HWY_EXPORT(Pack);
HWY_EXPORT(Multiply);

int64_t PanelWidth(Dtype dtype) {
  return HWY_DYNAMIC_DISPATCH(PanelBytes)() / SizeOf(dtype);
}

int64_t PackedBytes(int64_t inner, int64_t columns, Dtype dtype) {
  return SaturatingMultiply(
      PanelDepth(inner), RoundUp(columns, PanelWidth(dtype)) * SizeOf(dtype));
}

int64_t PackingScratchBytes(int64_t inner, int64_t columns, Dtype dtype) {
  return RoundUp(kPackedLines * std::max(inner, columns) * SizeOf(dtype),
                 Buffer::kAlignment);
}

void PackPanels(const Matrix& b, Dtype dtype, std::byte* panels,
                std::byte* scratch) {
  HWY_DYNAMIC_DISPATCH(Pack)(b, dtype, panels, scratch);
}

void MultiplyPanels(const PanelProduct& product) {
  HWY_DYNAMIC_DISPATCH(Multiply)(product);
}

}  // namespace tensord::kernels
#endif  // HWY_ONCE
