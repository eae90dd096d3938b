// Elements become items that sort as plain integers: keys, or for a stable
// argsort, keys with the index in their low bits. Highway's VQSort sorts those.
// A long row is first dealt into buckets, which threads then sort on their own.

#include "core/kernels/sort.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/kernels/copy.h"
#include "core/kernels/selection.h"
#include "core/kernels/simd/key_loops.h"
#include "core/kernels/simd/partition.h"
#include "core/kernels/sort_item.h"
#include "hwy/base.h"

namespace tensord {
namespace {

constexpr int64_t kTile = 2048;         // Items that stay in L1.
constexpr int64_t kShortRow = 1 << 15;  // Not worth a second thread.
constexpr int64_t kLongSort = 1 << 22;  // Between checks for cancellation.
constexpr int kMaxBuckets = 256;
constexpr int64_t kMaxSamples = 8192;

// How rows of `length` elements turn into items and back. Both functions take
// `count` positions of a row from `begin` on, and may run on any thread.
template <typename Item>
struct Rows {
  int64_t count;
  int64_t length;
  absl::FunctionRef<void(int64_t row, int64_t begin, int64_t count, Item*)>
      load;
  absl::FunctionRef<void(int64_t row, int64_t begin, int64_t count,
                         const Item*)>
      store;
};

// Divides the items of a row among buckets of about equal size, such that no
// item is below one of an earlier bucket.
template <typename Item>
class Splitters {
 public:
  // `buckets` is a power of 2, and at least 2.
  Splitters(const Rows<Item>& rows, int64_t row, int buckets)
      : buckets_(buckets) {
    std::vector<Item> sample(std::min(kMaxSamples, rows.length / 128));
    for (uint64_t i = 0; i < sample.size(); ++i) {
      // The golden ratio keeps the sample out of step with any period.
      uint64_t position;
      hwy::Mul128(i * 0x9e3779b97f4a7c15, rows.length, &position);
      rows.load(row, position, 1, &sample[i]);
    }
    SortItems(sample.data(), sample.size());
    for (int i = 1; i < buckets; ++i)
      lowest_[i] = sample[i * sample.size() / buckets];
  }

  // Calls take(bucket, items, count) for the share of each bucket. It
  // overwrites `items` and as many at `spare`.
  template <typename Take>
  void Deal(Item* items, Item* spare, int count, Take take) const {
    DealAmong(0, buckets_, items, spare, count, take);
  }

 private:
  template <typename Take>
  void DealAmong(int first, int buckets, Item* items, Item* spare, int count,
                 Take take) const {
    if (buckets == 1 || count == 0) return take(first, items, count);
    const int half = buckets / 2;
    const int below = Partition(items, count, lowest_[first + half], spare);
    DealAmong(first, half, spare, items, below, take);
    DealAmong(first + half, half, spare + below, items + below, count - below,
              take);
  }

  const int buckets_;
  std::array<Item, kMaxBuckets> lowest_;
};

// A sample sort of one row, with `items` as scratch of its length.
template <typename Item>
absl::Status SortLongRow(const Context& context, const Rows<Item>& rows,
                         int64_t row, int workers, Item* items) {
  const int64_t length = rows.length;
  const int buckets = std::bit_ceil<uint64_t>(std::clamp<int64_t>(
      std::max<int64_t>(workers, length / kLongSort), 2, kMaxBuckets));
  const Splitters<Item> splitters(rows, row, buckets);

  // For each block of the row and each bucket, first how many items it has and
  // then where they go.
  using Cursors = std::array<int64_t, kMaxBuckets>;
  const int64_t blocks = std::max(8 * workers, buckets);
  std::vector<Cursors> cursors(blocks);
  const auto for_each_tile = [&](auto visit) {
    return context.ParallelFor(
        {blocks, 8 * length / blocks}, [&](int, int64_t first, int64_t last) {
          std::array<Item, kTile> tile;
          std::array<Item, kTile> spare;
          for (int64_t block = first; block < last; ++block) {
            const int64_t end = length * (block + 1) / blocks;
            for (int64_t begin = length * block / blocks; begin < end;
                 begin += kTile) {
              const int count = std::min(kTile, end - begin);
              rows.load(row, begin, count, tile.data());
              splitters.Deal(tile.data(), spare.data(), count,
                             [&](int bucket, const Item* share, int size) {
                               visit(share, size, cursors[block][bucket]);
                               cursors[block][bucket] += size;
                             });
            }
          }
        });
  };
  ABSL_RETURN_IF_ERROR(for_each_tile([](const Item*, int, int64_t) {}));
  std::vector<int64_t> starts(buckets + 1, length);
  for (int64_t bucket = 0, next = 0; bucket < buckets; ++bucket) {
    starts[bucket] = next;
    for (Cursors& block : cursors) next += std::exchange(block[bucket], next);
  }
  ABSL_RETURN_IF_ERROR(
      for_each_tile([items](const Item* share, int size, int64_t to) {
        std::copy_n(share, size, items + to);
      }));

  return context.ParallelFor(
      {buckets, OrderingCost(length) * length / buckets},
      [&](int, int64_t first, int64_t last) {
        for (int64_t bucket = first; bucket < last; ++bucket) {
          const int64_t begin = starts[bucket];
          const int64_t count = starts[bucket + 1] - begin;
          SortItems(items + begin, count);
          rows.store(row, begin, count, items + begin);
        }
      });
}

template <typename Item>
absl::Status SortRows(const Context& context, const Rows<Item>& rows) {
  const int64_t length = rows.length;
  const int64_t cost = OrderingCost(length);
  const int workers = context.Workers({rows.count * length, cost});
  const bool rows_balance =
      rows.count % workers == 0 || rows.count >= 4 * workers;
  if (length > kLongSort || (length > kShortRow && !rows_balance)) {
    ABSL_ASSIGN_OR_RETURN(const auto scratch,
                          context.Allocate(length * sizeof(Item)));
    for (int64_t row = 0; row < rows.count; ++row) {
      ABSL_RETURN_IF_ERROR(SortLongRow(context, rows, row, workers,
                                       scratch->template as<Item>()));
    }
    return absl::OkStatus();
  }
  const Work work = {rows.count, length * cost};
  // Workers write to different cache lines.
  const int64_t pitch = hwy::RoundUpTo(length, Buffer::kAlignment);
  ABSL_ASSIGN_OR_RETURN(
      const auto scratch,
      context.Allocate(context.Workers(work) * pitch * sizeof(Item)));
  return context.ParallelFor(work, [&](int worker, int64_t begin, int64_t end) {
    Item* const items = scratch->template as<Item>() + worker * pitch;
    for (int64_t row = begin; row < end; ++row) {
      rows.load(row, 0, length, items);
      SortItems(items, length);
      rows.store(row, 0, length, items);
    }
  });
}

// `in` and `out` are row-major, and are sorted along their last axis.
template <typename Key>
absl::Status SortValues(const Context& context, const KeyLoops<Key>& loops,
                        const Tensor& in, Direction direction,
                        const Tensor& out) {
  const int64_t length = in.shape().back();
  const int64_t rows = in.count() / length;
  const int64_t size = SizeOf(in.dtype());
  const std::byte* const from = in.data();
  std::byte* const to = out.mutable_data();
  std::atomic<bool> lossy = false;
  ABSL_RETURN_IF_ERROR(SortRows<Key>(
      context,
      {rows, length,
       [&](int64_t row, int64_t begin, int64_t count, Key* keys) {
         if (loops.encode(from + (row * length + begin) * size, count,
                          direction, keys) &&
             !lossy) {
           lossy = true;
         }
       },
       [&](int64_t row, int64_t begin, int64_t count, const Key* keys) {
         loops.decode(keys, count, direction,
                      to + (row * length + begin) * size);
       }}));
  if (!lossy) return absl::OkStatus();
  return context.ParallelFor(
      {rows, 2 * length}, [&](int, int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          loops.restore(from + row * length * size, length, direction,
                        to + row * length * size);
        }
      });
}

// As SortValues, but `out` gets the indices.
template <typename Item, typename Key>
absl::Status SortIndices(const Context& context, const KeyLoops<Key>& loops,
                         const Tensor& in, Direction direction,
                         const Tensor& out) {
  const int64_t length = in.shape().back();
  const int64_t size = SizeOf(in.dtype());
  const std::byte* const from = in.data();
  auto* const to = out.mutable_data<int64_t>();
  return SortRows<Item>(
      context,
      {in.count() / length, length,
       [&](int64_t row, int64_t begin, int64_t count, Item* items) {
         std::array<Key, kTile> keys;
         for (const int64_t end = begin + count; begin < end; begin += kTile) {
           const int64_t tile = std::min(kTile, end - begin);
           loops.encode(from + (row * length + begin) * size, tile, direction,
                        keys.data());
           for (int64_t i = 0; i < tile; ++i)
             *items++ = Pack<Item>(keys[i], begin + i);
         }
       },
       [&](int64_t row, int64_t begin, int64_t count, const Item* items) {
         std::transform(items, items + count, to + row * length + begin,
                        [](const Item& item) { return IndexIn(item); });
       }});
}

// Runs sort(loops, in, out) on row-major tensors that have `axis` last.
template <typename SortLast>
absl::StatusOr<Tensor> AlongAxis(const Context& context, const Tensor& tensor,
                                 int axis, Dtype dtype, SortLast sort) {
  if (tensor.count() == 0)
    return Tensor::Allocate(context, dtype, tensor.shape());
  const int last = tensor.rank() - 1;
  ABSL_ASSIGN_OR_RETURN(
      const Tensor in,
      Contiguous(context, tensor.View(tensor.layout().Moved(axis, last))));
  ABSL_ASSIGN_OR_RETURN(const Tensor out,
                        Tensor::Allocate(context, dtype, in.shape()));
  ABSL_RETURN_IF_ERROR(
      std::visit([&](const auto& loops) { return sort(loops, in, out); },
                 KeyLoopsOf(tensor.dtype())));
  return out.View(out.layout().Moved(last, axis));
}

}  // namespace

absl::StatusOr<Tensor> Sort(const Context& context, const Tensor& tensor,
                            int axis, Direction direction) {
  if (IsComplex(tensor.dtype())) {
    ABSL_ASSIGN_OR_RETURN(const Tensor order,
                          ArgSort(context, tensor, axis, direction));
    return TakeAlongAxis(context, tensor, order, axis);
  }
  return AlongAxis(context, tensor, axis, tensor.dtype(),
                   [&]<typename Key>(const KeyLoops<Key>& loops,
                                     const Tensor& in, const Tensor& out) {
                     if constexpr (std::is_integral_v<Key>) {
                       return SortValues(context, loops, in, direction, out);
                     } else {
                       return Error(Reason::kInternal,
                                    "complex keys cannot be decoded");
                     }
                   });
}

absl::StatusOr<Tensor> ArgSort(const Context& context, const Tensor& tensor,
                               int axis, Direction direction) {
  return AlongAxis(
      context, tensor, axis, Dtype::kI64,
      [&]<typename Key>(const KeyLoops<Key>& loops, const Tensor& in,
                        const Tensor& out) {
        return VisitItem<Key>(in.shape().back(), [&]<typename Item>() {
          return SortIndices<Item>(context, loops, in, direction, out);
        });
      });
}

int64_t OrderingCost(int64_t length) {
  return 8 + 2 * std::bit_width<uint64_t>(length);
}

}  // namespace tensord
