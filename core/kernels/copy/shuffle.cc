#include "core/kernels/copy/shuffle.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/kernels/copy/item.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/copy/shuffle.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Wider vectors would leave more rectangles too small for them.
template <typename T>
using Tag = hn::CappedTag<T, 32 / sizeof(T)>;

template <typename T>
const T* As(const std::byte* bytes) {
  return reinterpret_cast<const T*>(bytes);
}

template <typename T>
T* As(std::byte* bytes) {
  return reinterpret_cast<T*>(bytes);
}

// Calls visit(begin) for pieces of `width` that cover [0, count), which is at
// least one wide. The last overlaps the one before it.
template <typename Visit>
HWY_INLINE void Cover(int64_t count, int64_t width, Visit visit) {
  for (int64_t begin = 0; begin < count; begin += width)
    visit(std::min(begin, count - width));
}

// Transposes a square of 16 bytes to a side in each half of the vectors, or in
// the whole of narrow ones. Each round interleaves the upper rows with the
// lower, which rotates the bits of an element's position by one.
template <typename D, typename T = hn::TFromD<D>>
HWY_INLINE void TransposeSquares(D d, const std::byte* from, int64_t from_step,
                                 std::byte* to, int64_t to_step) {
  constexpr int kSide = 16 / sizeof(T);
  const hn::Full128<T> half;
  hn::Vec<D> rows[kSide];
  HWY_UNROLL(16)
  for (int i = 0; i < kSide; ++i) {
    const auto lower = hn::LoadU(half, As<T>(from + i * from_step));
    if constexpr (hn::MaxLanes(D()) == kSide) {
      rows[i] = lower;
    } else {
      const auto upper = hn::LoadU(half, As<T>(from + (i + kSide) * from_step));
      rows[i] = hn::Combine(d, upper, lower);
    }
  }
  HWY_UNROLL(4)
  for (int round = 1; round < kSide; round *= 2) {
    hn::Vec<D> mixed[kSide];
    HWY_UNROLL(8)
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kSide; ++i)
    hn::StoreU(rows[i], d, As<T>(to + i * to_step));
}

// A rectangle whose target is dense along its rows. Each way to copy it returns
// whether it suits, and otherwise does nothing.
template <typename T>
struct Rectangle {
  static constexpr int64_t kSize = sizeof(T);
  static constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

  const std::byte* from;
  Steps from_steps;
  std::byte* to;
  int64_t to_step;
  int64_t rows;
  int64_t columns;

  bool Copy() const {
    return Splat() || Interleave<2>() || Interleave<3>() || Interleave<4>() ||
           Deinterleave<2>() || Deinterleave<3>() || Deinterleave<4>() ||
           Transpose(Tag<T>()) || Transpose(hn::Full128<T>()) || Reverse() ||
           Thin<2>() || Thin<3>() || Thin<4>();
  }

  // Stores vector(source) along the first `count` columns of each row.
  template <typename Vector>
  HWY_INLINE bool AlongRows(int64_t count, Vector vector) const {
    if (count < kLanes) return false;
    const Rectangle r = *this;  // Stores of bytes could change the original.
    for (int64_t row = 0; row < r.rows; ++row) {
      const std::byte* const source = r.from + row * r.from_steps.row;
      T* const target = As<T>(r.to + row * r.to_step);
      Cover(count, kLanes, [&](int64_t i) HWY_ATTR {
        hn::StoreU(vector(source + i * r.from_steps.column), Tag<T>(),
                   target + i);
      });
    }
    return true;
  }

  bool Splat() const {
    return from_steps.column == 0 &&
           AlongRows(columns, [](const std::byte* source) HWY_ATTR {
             T element;
             std::memcpy(&element, source, kSize);
             return hn::Set(Tag<T>(), element);
           });
  }

  bool Reverse() const {
    return from_steps.column == -kSize &&
           AlongRows(columns, [](const std::byte* source) HWY_ATTR {
             const Tag<T> d;
             return hn::Reverse(d, hn::LoadU(d, As<T>(source) - (kLanes - 1)));
           });
  }

  template <int kWays>
  static HWY_INLINE void LoadWays(const std::byte* source, hn::Vec<Tag<T>>* v) {
    const Tag<T> d;
    const T* const in = As<T>(source);
    if constexpr (kWays == 2) hn::LoadInterleaved2(d, in, v[0], v[1]);
    if constexpr (kWays == 3) hn::LoadInterleaved3(d, in, v[0], v[1], v[2]);
    if constexpr (kWays == 4)
      hn::LoadInterleaved4(d, in, v[0], v[1], v[2], v[3]);
  }

  // Every kWays-th element.
  template <int kWays>
  bool Thin() const {
    // Loading the last column with those that follow it could pass the buffer.
    const int64_t last = columns - 1;
    if (from_steps.column != kWays * kSize ||
        !AlongRows(last, [](const std::byte* source) HWY_ATTR {
          hn::Vec<Tag<T>> ways[kWays];
          LoadWays<kWays>(source, ways);
          return ways[0];
        })) {
      return false;
    }
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(to + row * to_step + last * kSize,
                  from + row * from_steps.row + last * kWays * kSize, kSize);
    }
    return true;
  }

  // A transposition into kWays long rows, as of pixels into planes.
  template <int kWays>
  bool Deinterleave() const {
    if (rows != kWays || columns < kLanes || from_steps.row != kSize ||
        from_steps.column != kWays * kSize) {
      return false;
    }
    Cover(columns, kLanes, [r = *this](int64_t i) HWY_ATTR {
      hn::Vec<Tag<T>> ways[kWays];
      LoadWays<kWays>(r.from + i * kWays * kSize, ways);
      for (int way = 0; way < kWays; ++way)
        hn::StoreU(ways[way], Tag<T>(), As<T>(r.to + way * r.to_step) + i);
    });
    return true;
  }

  // The opposite.
  template <int kWays>
  bool Interleave() const {
    if (columns != kWays || rows < kLanes || from_steps.row != kSize ||
        to_step != kWays * kSize) {
      return false;
    }
    Cover(rows, kLanes, [r = *this](int64_t i) HWY_ATTR {
      const Tag<T> d;
      hn::Vec<Tag<T>> v[kWays];
      for (int way = 0; way < kWays; ++way)
        v[way] = hn::LoadU(d, As<T>(r.from + way * r.from_steps.column) + i);
      T* const out = As<T>(r.to) + i * kWays;
      if constexpr (kWays == 2) hn::StoreInterleaved2(v[0], v[1], d, out);
      if constexpr (kWays == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, out);
      if constexpr (kWays == 4)
        hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, out);
    });
    return true;
  }

  template <typename D>
  bool Transpose(D d) const {
    constexpr int64_t kSide = 16 / kSize;
    constexpr int64_t kWidth = hn::MaxLanes(D());
    if (from_steps.row != kSize || rows < kSide || columns < kWidth)
      return false;
    Cover(columns, kWidth, [d, r = *this](int64_t column) HWY_ATTR {
      Cover(r.rows, kSide, [&](int64_t row) HWY_ATTR {
        TransposeSquares(d, r.from + column * r.from_steps.column + row * kSize,
                         r.from_steps.column,
                         r.to + row * r.to_step + column * kSize, r.to_step);
      });
    });
    return true;
  }
};

bool ShuffleVectors(int64_t size, const std::byte* from, Steps from_steps,
                    std::byte* to, int64_t to_step, int64_t rows,
                    int64_t columns) {
  const auto copy = [&]<typename T>() HWY_ATTR {
    return size == sizeof(T) &&
           Rectangle<T>{from, from_steps, to, to_step, rows, columns}.Copy();
  };
  return copy.operator()<uint32_t>() || copy.operator()<uint64_t>() ||
         copy.operator()<uint16_t>() || copy.operator()<uint8_t>();
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {
namespace {

HWY_EXPORT(ShuffleVectors);

// It takes all by value: a store of bytes could change what a lambda captures,
// which would then be loaded again for each item.
template <typename Move>
void MoveItems(Move move, const std::byte* from, Steps from_steps,
               std::byte* to, Steps to_steps, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* const source = from + row * from_steps.row;
    std::byte* const target = to + row * to_steps.row;
#pragma unroll 4
    for (int64_t i = 0; i < columns; ++i)
      move(source + i * from_steps.column, target + i * to_steps.column);
  }
}

}  // namespace

void Shuffle(int64_t size, const std::byte* from, Steps from_steps,
             std::byte* to, Steps to_steps, int64_t rows, int64_t columns) {
  // Highway reads lanes through typed pointers, which must be aligned.
  const uintptr_t addresses = reinterpret_cast<uintptr_t>(from) |
                              reinterpret_cast<uintptr_t>(to) | from_steps.row |
                              from_steps.column | to_steps.row;
  if (to_steps.column == size && (addresses & (size - 1)) == 0 &&
      HWY_DYNAMIC_DISPATCH(ShuffleVectors)(size, from, from_steps, to,
                                           to_steps.row, rows, columns)) {
    return;
  }
  // A short inner loop would spend its time beginning and ending.
  if (columns < 8 && rows > columns) {
    std::swap(rows, columns);
    std::swap(from_steps.row, from_steps.column);
    std::swap(to_steps.row, to_steps.column);
  }
  VisitItemMove(size, [&](auto move) {
    MoveItems(move, from, from_steps, to, to_steps, rows, columns);
  });
}

}  // namespace tensord::kernels
#endif
