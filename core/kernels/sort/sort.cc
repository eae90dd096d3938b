// Highway's VQSort sorts the items of a row, or of each bucket of a long one.
// Short rows go through a sorting network.

#include "core/kernels/sort/sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "core/kernels/sort/item_rows.h"
#include "core/kernels/sort/narrow_arg_sort.h"
#include "core/kernels/sort/network.h"
#include "core/kernels/text/string_sort.h"

namespace tensord::kernels {
namespace {

constexpr int64_t kShortRow = 1 << 15;  // Not worth a second thread.
constexpr int64_t kLongSort = 1 << 22;  // Between checks for cancellation.
constexpr int kMaxBuckets = 256;

// A sample sort of one row, with `items` as scratch of its length.
template <typename Item>
absl::Status SortLongRow(const Context& context, const ItemRows<Item>& rows,
                         int64_t row, int workers, Item* items) {
  const int64_t length = rows.length;
  const int count = std::bit_ceil<uint64_t>(std::clamp<int64_t>(
      std::max<int64_t>(workers, length / kLongSort), 2, kMaxBuckets));
  const std::vector<Item> sample = SortedSample(rows, row);
  std::vector<Item> splitters;
  for (int i = 1; i < count; ++i)
    splitters.push_back(sample[i * sample.size() / count]);
  ABSL_ASSIGN_OR_RETURN(
      auto buckets,
      ItemBuckets<Item>::Count(context, rows, row, std::move(splitters)));
  ABSL_RETURN_IF_ERROR(buckets.Deal(
      context, [items](int, int64_t position, int size, const Item* share) {
        std::copy_n(share, size, items + position);
      }));
  return context.ParallelFor(
      {count, OrderingCost(length) * length / count},
      [&](int, int64_t first, int64_t last) {
        for (int bucket = first; bucket < last; ++bucket) {
          const int64_t begin = buckets.begin(bucket);
          const int64_t size = buckets.end(bucket) - begin;
          SortItems(items + begin, size);
          rows.store(row, begin, size, items + begin);
        }
      });
}

template <typename Item>
absl::Status SortShortRows(const Context& context, const ItemRows<Item>& rows) {
  const int length = rows.length;
  return context.ParallelFor(
      {CeilDivide(rows.count, kNetworkRows), kNetworkRows * length * kJumpCost},
      [&](int, int64_t first, int64_t last) {
        std::array<Item, kNetworkRows * kLongestNetwork> items;
        for (int64_t group = first; group < last; ++group) {
          const int64_t row = group * kNetworkRows;
          const int count = std::min<int64_t>(kNetworkRows, rows.count - row);
          rows.load(row, 0, count * length, items.data());
          SortByNetwork(items.data(), count, length);
          // The indices have counted on from the first row.
          for (int i = 1; rows.indexed && i < count; ++i) {
            for (int j = 0; j < length; ++j)
              items[i * length + j] -= i * length;
          }
          rows.store(row, 0, count * length, items.data());
        }
      });
}

}  // namespace

template <typename Item>
absl::Status SortRows(const Context& context, const ItemRows<Item>& rows) {
  const int64_t length = rows.length;
  if constexpr (std::is_integral_v<Item>) {
    static_assert(!SuitsNarrowArgSort(kLongestNetwork));
    if (length <= kLongestNetwork && rows.count >= kNetworkRows)
      return SortShortRows(context, rows);
  }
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
  return ForEachLoadedRow(context, rows, length, cost,
                          [&](int64_t row, Item* items) {
                            SortItems(items, length);
                            rows.store(row, 0, length, items);
                          });
}

template absl::Status SortRows(const Context&, const ItemRows<int32_t>&);
template absl::Status SortRows(const Context&, const ItemRows<int64_t>&);
template absl::Status SortRows(const Context&, const ItemRows<hwy::uint128_t>&);
template absl::Status SortRows(const Context&, const ItemRows<ComplexItem>&);

absl::StatusOr<Tensor> Sort(const Context& context, const Tensor& tensor,
                            int axis, Direction direction) {
  if (IsString(tensor.dtype())) {
    ABSL_ASSIGN_OR_RETURN(const Tensor order,
                          ArgSortStrings(context, tensor, axis, direction));
    return TakeAlongAxis(context, tensor, order, axis);
  }
  return ReorderedElements(
      context, tensor, axis, KeyLoopsOf(tensor.dtype()), direction,
      [&](const auto& rows) { return SortRows(context, rows); });
}

absl::StatusOr<Tensor> ArgSort(const Context& context, const Tensor& tensor,
                               int axis, Direction direction) {
  if (IsString(tensor.dtype())) {
    return ArgSortStrings(context, tensor, axis, direction);
  }
  const AnyKeyLoops loops = KeyLoopsOf(tensor.dtype());
  if (const auto* wide = std::get_if<KeyLoops<int64_t>>(&loops);
      wide != nullptr && SuitsNarrowArgSort(tensor.shape()[axis])) {
    return AlongLastAxis(context, tensor, axis, Dtype::kI64,
                         [&](const Tensor& in, const Tensor& out) {
                           return NarrowArgSort(context, *wide, in, direction,
                                                out);
                         });
  }
  return ReorderedIndices(
      context, tensor, axis, loops, direction,
      [&](const auto& rows) { return SortRows(context, rows); });
}

int64_t OrderingCost(int64_t length) {
  return 8 + 2 * std::bit_width<uint64_t>(length);
}

}  // namespace tensord::kernels
