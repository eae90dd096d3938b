// A quickselect whose pivots come from samples, as in Floyd and Rivest's. A
// long row is dealt into buckets in one go, at splitters on either side of each
// wanted position, and only the small buckets between those need more work.
//
// Highway's VQSelect seeds its pivots from the system, so it would give another
// order each time. Here every choice depends on the keys alone, never on the
// indices, so that bare keys and packed ones move alike.

#include "core/kernels/sort/partition.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

#include "core/kernels/sort/item_rows.h"

namespace tensord::kernels {
namespace {

constexpr int kFewItems = 64;          // Sorted faster than they are split.
constexpr int64_t kLongRow = 1 << 18;  // Two copies no longer stay in a cache.
constexpr int kMostPositions = 64;     // For more, a sort is as fast.

using Positions = absl::Span<const int64_t>;

// Those of `kth` that are in [begin, end).
Positions Within(Positions kth, int64_t begin, int64_t end) {
  const auto* const first = std::ranges::lower_bound(kth, begin);
  return absl::MakeConstSpan(first, std::lower_bound(first, kth.end(), end));
}

// The items that have one key.
template <typename Item>
struct Ties {
  Item lowest;
  std::optional<Item> above;  // The lowest of any higher key.
};

template <typename Item>
Ties<Item> TiesOf(Item item, bool indexed) {
  if constexpr (std::is_same_v<Item, ComplexItem>) {
    return {Pack<Item>(KeyIn(item), 0),
            Pack<Item>(KeyIn(item), std::numeric_limits<int64_t>::max())};
  } else if constexpr (std::is_same_v<Item, hwy::uint128_t>) {
    const Item lowest = Pack<Item>(KeyIn(item), 0);
    if (KeyIn(item) == std::numeric_limits<int64_t>::max()) return {lowest};
    return {lowest, Pack<Item>(KeyIn(item) + 1, 0)};
  } else {
    const Item index_bits = indexed ? IndexIn(-1) : 0;
    const Item highest = item | index_bits;
    if (highest == std::numeric_limits<Item>::max())
      return {highest - index_bits};
    return {highest - index_bits, highest + 1};
  }
}

// Partitions rows that fit in a cache, on the calling thread.
template <typename Item>
class Quickselect {
 public:
  Quickselect(const ItemRows<Item>& rows, int64_t row)
      : rows_(rows), row_(row) {}

  // `items` holds the row, and has room for it once more.
  void Run(Item* items, Positions kth) const {
    Select(items, items + rows_.length, 0, rows_.length, kth,
           2 * std::bit_width<uint64_t>(rows_.length));
  }

 private:
  // Stores `count` items at the positions from `begin` on, among which are
  // `kth`. It overwrites them and as many at `spare`. A sort takes over after
  // `levels` splits, so that no input takes quadratic time.
  void Select(Item* items, Item* spare, int begin, int count, Positions kth,
              int levels) const {
    if (kth.empty() || count <= kFewItems || levels == 0) {
      if (!kth.empty()) SortItems(items, count);
      return rows_.store(row_, begin, count, items);
    }
    const Ties<Item> pivot =
        TiesOf(Pivot(items, count, kth[kth.size() / 2] - begin), rows_.indexed);
    int below = SplitAt(items, count, pivot.lowest, spare);
    Positions lower = Within(kth, begin, begin + below);
    if (below == 0) {
      // The pivot is the least key. Its ties are in order as they are.
      below = pivot.above ? SplitAt(items, count, *pivot.above, spare) : count;
    }
    Select(spare, items, begin, below, lower, levels - 1);
    Select(spare + below, items + below, begin + below, count - below,
           Within(kth, begin + below, begin + count), levels - 1);
  }

  // An item that is likely to leave `rank` in the smaller part, near its edge.
  static Item Pivot(const Item* items, int count, int64_t rank) {
    const int size = std::min(64, 1 << (std::bit_width<unsigned>(count) / 2));
    std::array<Item, 64> sample;
    for (int i = 0; i < size; ++i) sample[i] = items[SampledPosition(i, count)];
    SortItems(sample.data(), size);
    const int expected = rank * size / count;
    const int margin = 1 + size / 16;
    return sample[std::clamp(size / 2, expected - margin, expected + margin)];
  }

  const ItemRows<Item>& rows_;
  const int64_t row_;
};

// Splitters that very likely leave each of `kth` in a small bucket, or in one
// whose keys are all the same.
template <typename Item>
std::vector<Item> SplittersAround(const ItemRows<Item>& rows, int64_t row,
                                  Positions kth) {
  const std::vector<Item> sample = SortedSample(rows, row);
  const int size = std::ssize(sample);
  // The sample is cut only on a grid, so that close positions share their cuts.
  constexpr int kGrid = 128;
  std::array<bool, kGrid + 1> cuts = {};
  for (const int64_t position : kth) {
    const double share = (position + 0.5) / rows.length;
    // Over four standard deviations of the share of the sample that is lower.
    const double margin =
        (8 + 4 * std::sqrt(size * share * (1 - share))) / size;
    cuts[static_cast<int>(std::floor(kGrid * std::max(share - margin, 0.0)))] =
        true;
    cuts[static_cast<int>(std::ceil(kGrid * std::min(share + margin, 1.0)))] =
        true;
  }

  const auto ties = [&](int i) { return TiesOf(sample[i], rows.indexed); };
  std::vector<Item> splitters;
  const auto add = [&](const Item& item) {
    if (splitters.empty() || splitters.back() < item) splitters.push_back(item);
  };
  for (int cut = 1; cut < kGrid; ++cut) {
    if (!cuts[cut]) continue;
    const int i = cut * size / kGrid;
    const auto [lowest, above] = ties(i);
    add(lowest);
    const bool frequent =
        ties(i - 1).lowest == lowest || ties(i + 1).lowest == lowest;
    if (frequent && above) add(*above);
  }
  return splitters;
}

template <typename Item>
absl::Status PartitionRows(const Context& context, const ItemRows<Item>& rows,
                           Positions kth);

template <typename Item>
absl::Status PartitionLongRow(const Context& context,
                              const ItemRows<Item>& rows, int64_t row,
                              Positions kth) {
  const std::vector<Item> splitters = SplittersAround(rows, row, kth);
  ABSL_ASSIGN_OR_RETURN(
      auto buckets, ItemBuckets<Item>::Count(context, rows, row, splitters));

  // A bucket that needs more work waits in a buffer. The rest are stored.
  std::vector<std::shared_ptr<Buffer>> waiting(buckets.size());
  for (int i = 0; i < buckets.size(); ++i) {
    const bool one_key =
        i > 0 &&
        TiesOf(splitters[i - 1], rows.indexed).above ==
            (i < splitters.size() ? std::optional(splitters[i]) : std::nullopt);
    if (one_key || Within(kth, buckets.begin(i), buckets.end(i)).empty())
      continue;
    ABSL_ASSIGN_OR_RETURN(
        waiting[i],
        context.Allocate((buckets.end(i) - buckets.begin(i)) * sizeof(Item)));
  }
  ABSL_RETURN_IF_ERROR(buckets.Deal(
      context, [&](int i, int64_t position, int count, const Item* items) {
        if (!waiting[i]) return rows.store(row, position, count, items);
        std::copy_n(items, count,
                    waiting[i]->as<Item>() + (position - buckets.begin(i)));
      }));

  for (int i = 0; i < buckets.size(); ++i) {
    if (!waiting[i]) continue;
    const int64_t start = buckets.begin(i);
    const auto load = [&](int64_t, int64_t begin, int64_t count, Item* items) {
      std::copy_n(waiting[i]->as<Item>() + begin, count, items);
    };
    const auto store = [&](int64_t, int64_t begin, int64_t count,
                           const Item* items) {
      rows.store(row, start + begin, count, items);
    };
    const ItemRows<Item> bucket = {1, buckets.end(i) - start, rows.indexed,
                                   load, store};
    std::vector<int64_t> wanted;
    for (const int64_t position : Within(kth, start, buckets.end(i)))
      wanted.push_back(position - start);
    // A sample that misled may do so again and again.
    ABSL_RETURN_IF_ERROR(bucket.length > rows.length / 2
                             ? SortRows(context, bucket)
                             : PartitionRows(context, bucket, wanted));
  }
  return absl::OkStatus();
}

template <typename Item>
absl::Status PartitionRows(const Context& context, const ItemRows<Item>& rows,
                           Positions kth) {
  if (kth.size() > kMostPositions || (!kth.empty() && rows.length <= kFewItems))
    return SortRows(context, rows);
  if (rows.length > kLongRow) {
    for (int64_t row = 0; row < rows.count; ++row)
      ABSL_RETURN_IF_ERROR(PartitionLongRow(context, rows, row, kth));
    return absl::OkStatus();
  }
  return ForEachLoadedRow(context, rows, 2 * rows.length,
                          PartitionCost(kth.size()),
                          [&](int64_t row, Item* items) {
                            Quickselect(rows, row).Run(items, kth);
                          });
}

}  // namespace

absl::StatusOr<Tensor> Partition(const Context& context, const Tensor& tensor,
                                 int axis, absl::Span<const int64_t> kth) {
  return ReorderedElements(
      context, tensor, axis, LosslessKeyLoopsOf(tensor.dtype()),
      Direction::kAscending,
      [&](const auto& rows) { return PartitionRows(context, rows, kth); });
}

absl::StatusOr<Tensor> ArgPartition(const Context& context,
                                    const Tensor& tensor, int axis,
                                    absl::Span<const int64_t> kth) {
  return ReorderedIndices(
      context, tensor, axis, LosslessKeyLoopsOf(tensor.dtype()),
      Direction::kAscending,
      [&](const auto& rows) { return PartitionRows(context, rows, kth); });
}

int64_t PartitionCost(int64_t positions) {
  return OrderingCost(SaturatingMultiply(positions, kFewItems));
}

}  // namespace tensord::kernels
