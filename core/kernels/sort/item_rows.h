// What sorting and partitioning share. Elements become items that compare as
// plain integers: keys, or where the indices are wanted, keys with the index in
// their low bits. A long row is first dealt into buckets, which threads then
// work on by themselves.

#ifndef TENSORD_CORE_KERNELS_SORT_ITEM_ROWS_H_
#define TENSORD_CORE_KERNELS_SORT_ITEM_ROWS_H_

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
#include "absl/types/span.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/indexing/selection.h"
#include "core/kernels/sort/key_loops.h"
#include "core/kernels/sort/sort.h"
#include "core/kernels/sort/sort_item.h"
#include "core/kernels/sort/split.h"
#include "core/runtime/rounding.h"
#include "hwy/base.h"

namespace tensord::kernels {

inline constexpr int64_t kItemsInL1 = 2048;

// How rows of `length` elements turn into items and back. Both functions take
// `count` positions of a row from `begin` on, and may run on any thread. If
// the rows are short (network.h), the positions may run on through later rows.
template <typename Item>
struct ItemRows {
  int64_t count;
  int64_t length;
  bool indexed;  // Whether the items are from Pack, and not bare keys.
  absl::FunctionRef<void(int64_t row, int64_t begin, int64_t count, Item*)>
      load;
  absl::FunctionRef<void(int64_t row, int64_t begin, int64_t count,
                         const Item*)>
      store;
};

// Where the `i`th item of a sample comes from. The golden ratio keeps the
// sample out of step with any period.
inline int64_t SampledPosition(uint64_t i, int64_t length) {
  uint64_t position;
  hwy::Mul128(i * 0x9e3779b97f4a7c15, length, &position);
  return position;
}

// A few items of a long row, in order.
template <typename Item>
std::vector<Item> SortedSample(const ItemRows<Item>& rows, int64_t row) {
  std::vector<Item> sample(std::min<int64_t>(8192, rows.length / 128));
  for (int i = 0; i < sample.size(); ++i)
    rows.load(row, SampledPosition(i, rows.length), 1, &sample[i]);
  SortItems(sample.data(), sample.size());
  return sample;
}

// A long row, divided at ascending splitters: bucket i has the items that are
// below splitter i and not below the one before. Their order within a bucket
// does not depend on the thread count.
template <typename Item>
class ItemBuckets {
 public:
  // Counts the items of each bucket. `rows` must outlive the result.
  static absl::StatusOr<ItemBuckets> Count(const Context& context,
                                           const ItemRows<Item>& rows,
                                           int64_t row,
                                           std::vector<Item> splitters) {
    ItemBuckets buckets(context, rows, row, std::move(splitters));
    ABSL_RETURN_IF_ERROR(
        buckets.ForEachTile(context, [&](Tile tile, int64_t* counts) {
          buckets.Tally(0, buckets.size(), tile, counts);
        }));
    int64_t next = 0;
    for (int bucket = 0; bucket < buckets.size(); ++bucket) {
      buckets.starts_.push_back(next);
      for (std::vector<int64_t>& block : buckets.cursors_)
        next += std::exchange(block[bucket], next);
    }
    buckets.starts_.push_back(next);
    return buckets;
  }

  int size() const { return std::ssize(splitters_) + 1; }
  // The positions that a bucket has once they lie one after the other.
  int64_t begin(int bucket) const { return starts_[bucket]; }
  int64_t end(int bucket) const { return starts_[bucket + 1]; }

  // Calls take(bucket, position, count, items), on any thread, for runs that
  // cover the positions. Only once.
  template <typename Take>
  absl::Status Deal(const Context& context, Take take) {
    return ForEachTile(context, [&](Tile tile, int64_t* cursors) {
      Split(0, size(), tile, [&](int bucket, Tile share) {
        take(bucket, cursors[bucket], share.count, share.items);
        cursors[bucket] += share.count;
      });
    });
  }

 private:
  // Items, and room for as many. Both may be overwritten.
  struct Tile {
    Item* items;
    Item* spare;
    int count;
  };

  ItemBuckets(const Context& context, const ItemRows<Item>& rows, int64_t row,
              std::vector<Item> splitters)
      : rows_(rows), row_(row), splitters_(std::move(splitters)) {
    const int64_t blocks = std::max<int64_t>(
        8 * context.Workers({rows.length, kDealingCost}),
        std::min<int64_t>(rows.length / kLongBlock, kMostBlocks));
    cursors_.assign(blocks, std::vector<int64_t>(size()));
  }

  // Calls visit(tile, cursors) with those of the tile's block.
  template <typename Visit>
  absl::Status ForEachTile(const Context& context, Visit visit) {
    const int64_t length = rows_.length;
    const int64_t tiles = CeilDivide(length, kItemsInL1);
    const int64_t blocks = std::ssize(cursors_);
    return context.ParallelFor(
        {blocks, kDealingCost * length / blocks},
        [&](int, int64_t first, int64_t last) {
          std::array<Item, kItemsInL1> items;
          std::array<Item, kItemsInL1> spare;
          for (int64_t block = first; block < last; ++block) {
            // A copy, since neighbouring blocks' cursors share cache lines.
            std::vector<int64_t> cursors = cursors_[block];
            for (int64_t tile = tiles * block / blocks;
                 tile < tiles * (block + 1) / blocks; ++tile) {
              const int64_t begin = tile * kItemsInL1;
              const int count = std::min(kItemsInL1, length - begin);
              rows_.load(row_, begin, count, items.data());
              visit(Tile{items.data(), spare.data(), count}, cursors.data());
            }
            cursors_[block] = std::move(cursors);
          }
        });
  }

  // The items of the buckets before `bucket`, and the others.
  std::pair<Tile, Tile> Halves(Tile tile, int bucket) const {
    const auto [items, spare, count] = tile;
    const int below = SplitAt(items, count, splitters_[bucket - 1], spare);
    return {{spare, items, below},
            {spare + below, items + below, count - below}};
  }

  // Calls take(bucket, share) for those of the buckets [first, last) that have
  // items in `tile`.
  template <typename Take>
  void Split(int first, int last, Tile tile, Take take) const {
    if (tile.count == 0) return;
    if (last - first == 1) return take(first, tile);
    const int middle = (first + last) / 2;
    const auto [lower, upper] = Halves(tile, middle);
    Split(first, middle, lower, take);
    Split(middle, last, upper, take);
  }

  // Adds the size of each such share to `counts`.
  void Tally(int first, int last, Tile tile, int64_t* counts) const {
    if (last - first > kFewBuckets) {
      const int middle = (first + last) / 2;
      const auto [lower, upper] = Halves(tile, middle);
      Tally(first, middle, lower, counts);
      return Tally(middle, last, upper, counts);
    }
    for (int bucket = first, before = 0; bucket < last; ++bucket) {
      const int through =
          bucket + 1 == last
              ? tile.count
              : CountBelow(tile.items, tile.count, splitters_[bucket]);
      counts[bucket] += through - std::exchange(before, through);
    }
  }

  static constexpr int64_t kDealingCost = 8;
  // Among so few, counting the items for each beats moving them.
  static constexpr int kFewBuckets = 6;
  // Between checks for cancellation, as far as the cursors stay small.
  static constexpr int64_t kLongBlock = 1 << 22;
  static constexpr int64_t kMostBlocks = 1024;

  const ItemRows<Item>& rows_;
  int64_t row_;
  std::vector<Item> splitters_;
  // For each block of tiles and each bucket, first how many items it has and
  // then where they go.
  std::vector<std::vector<int64_t>> cursors_;
  std::vector<int64_t> starts_;
};

// Calls visit(row, items) for each row, on any thread. `items` has room for
// `room` and starts with the row's own.
template <typename Item, typename Visit>
absl::Status ForEachLoadedRow(const Context& context,
                              const ItemRows<Item>& rows, int64_t room,
                              int64_t cost_each, Visit visit) {
  const Work work = {rows.count, rows.length * cost_each};
  // Workers write to different cache lines.
  const int64_t pitch = RoundUp(room, Buffer::kAlignment);
  ABSL_ASSIGN_OR_RETURN(
      const auto scratch,
      context.Allocate(context.Workers(work) * pitch * sizeof(Item)));
  return context.ParallelFor(work, [&](int worker, int64_t begin, int64_t end) {
    Item* const items = scratch->template as<Item>() + worker * pitch;
    for (int64_t row = begin; row < end; ++row) {
      rows.load(row, 0, rows.length, items);
      visit(row, items);
    }
  });
}

// Stores the items of each row in ascending order, and only once it has done
// with loading that row. sort.cc defines it for every type of item.
template <typename Item>
absl::Status SortRows(const Context& context, const ItemRows<Item>& rows);

// Runs fill(in, out) on row-major tensors that have `axis` last, and returns
// `out`, which is of `dtype`, with the axis back in its place.
template <typename Fill>
absl::StatusOr<Tensor> AlongLastAxis(const Context& context,
                                     const Tensor& tensor, int axis,
                                     Dtype dtype, Fill fill) {
  if (tensor.count() == 0)
    return Tensor::Allocate(context, dtype, tensor.shape());
  const int last = tensor.rank() - 1;
  ABSL_ASSIGN_OR_RETURN(
      const Tensor in,
      Contiguous(context, tensor.View(tensor.layout().Moved(axis, last))));
  ABSL_ASSIGN_OR_RETURN(const Tensor out,
                        Tensor::Allocate(context, dtype, in.shape()));
  ABSL_RETURN_IF_ERROR(fill(in, out));
  return out.View(out.layout().Moved(last, axis));
}

// `in` and `out` are row-major. `out` gets the elements, as reorder(rows)
// stores their keys along the last axis.
template <typename Key, typename Reorder>
absl::Status ReorderKeys(const Context& context, const KeyLoops<Key>& loops,
                         const Tensor& in, Direction direction,
                         const Tensor& out, Reorder reorder) {
  const int64_t length = in.shape().back();
  const int64_t rows = in.count() / length;
  const int64_t size = SizeOf(in.dtype());
  const std::byte* const from = in.data();
  std::byte* const to = out.mutable_data();
  std::atomic<bool> lossy = false;
  ABSL_RETURN_IF_ERROR(reorder(ItemRows<Key>{
      rows, length, /*indexed=*/false,
      [&](int64_t row, int64_t begin, int64_t count, Key* keys) {
        if (loops.encode(from + (row * length + begin) * size, count, direction,
                         keys) &&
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

// As ReorderKeys, but `out` gets the indices.
template <typename Item, typename Key, typename Reorder>
absl::Status ReorderPacked(const KeyLoops<Key>& loops, const Tensor& in,
                           Direction direction, const Tensor& out,
                           Reorder reorder) {
  const int64_t length = in.shape().back();
  const int64_t size = SizeOf(in.dtype());
  const std::byte* const from = in.data();
  auto* const to = out.mutable_data<int64_t>();
  return reorder(ItemRows<Item>{
      in.count() / length, length, /*indexed=*/true,
      [&](int64_t row, int64_t begin, int64_t count, Item* items) {
        std::array<Key, kItemsInL1> keys;
        for (const int64_t end = begin + count; begin < end;
             begin += kItemsInL1) {
          const int64_t tile = std::min(kItemsInL1, end - begin);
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

// The indices along `axis`, as i64, in the order in which reorder(rows) stores
// their items. It takes ItemRows of any type and returns a status.
template <typename Reorder>
absl::StatusOr<Tensor> ReorderedIndices(const Context& context,
                                        const Tensor& tensor, int axis,
                                        const AnyKeyLoops& any_loops,
                                        Direction direction, Reorder reorder) {
  return std::visit(
      [&]<typename Key>(const KeyLoops<Key>& loops) {
        return AlongLastAxis(
            context, tensor, axis, Dtype::kI64,
            [&](const Tensor& in, const Tensor& out) {
              return VisitItem<Key>(in.shape().back(), [&]<typename Item>() {
                return ReorderPacked<Item>(loops, in, direction, out, reorder);
              });
            });
      },
      any_loops);
}

// The same for the elements.
template <typename Reorder>
absl::StatusOr<Tensor> ReorderedElements(const Context& context,
                                         const Tensor& tensor, int axis,
                                         const AnyKeyLoops& any_loops,
                                         Direction direction, Reorder reorder) {
  return std::visit(
      [&]<typename Key>(const KeyLoops<Key>& loops) -> absl::StatusOr<Tensor> {
        if constexpr (std::is_integral_v<Key>) {
          return AlongLastAxis(context, tensor, axis, tensor.dtype(),
                               [&](const Tensor& in, const Tensor& out) {
                                 return ReorderKeys(context, loops, in,
                                                    direction, out, reorder);
                               });
        } else {  // Complex keys cannot be decoded.
          ABSL_ASSIGN_OR_RETURN(const Tensor order,
                                ReorderedIndices(context, tensor, axis, loops,
                                                 direction, reorder));
          return TakeAlongAxis(context, tensor, order, axis);
        }
      },
      any_loops);
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SORT_ITEM_ROWS_H_
