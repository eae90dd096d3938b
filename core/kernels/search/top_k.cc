// Each line along the axis collects candidates, and whenever it has enough
// keeps the best k, the worst of which is from then on the limit to beat. Soon
// almost no element does, so the work is a SIMD comparison of the input, in
// memory order, with those limits.

#include "core/kernels/search/top_k.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <variant>

#include "core/kernels/copy/copy.h"
#include "core/kernels/indexing/selection.h"
#include "core/kernels/sort/key_loops.h"
#include "core/kernels/sort/sort.h"
#include "core/kernels/sort/sort_item.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

constexpr int64_t kTile = 1024;         // Elements filtered at once.
constexpr int64_t kLongTask = 1 << 24;  // Between checks for cancellation.

// Sorting a line is as fast if it is short, or not this many times as long as
// k.
constexpr int64_t kShortLine = 128;
constexpr int64_t kLengthPerKept = 8;
// More candidates than this are worth sorting on several threads.
constexpr int64_t kMostKept = 1 << 20;

// Searches a row-major tensor, seen as [outer, length, inner], along its middle
// axis. A task covers one segment of the length, for a group of adjacent lines.
template <typename Key, typename Item>
class Search {
 public:
  Search(const KeyLoops<Key>& loops, const Tensor& tensor, int axis, int64_t k,
         Direction direction)
      : loops_(loops),
        data_(tensor.data()),
        size_(SizeOf(tensor.dtype())),
        outer_(CountOf(ShapeView(tensor.shape()).first(axis))),
        length_(tensor.shape()[axis]),
        inner_(CountOf(ShapeView(tensor.shape()).subspan(axis + 1))),
        k_(k),
        capacity_(std::max<int64_t>(32, 2 * k)),
        direction_(direction) {}

  // `indices` is [outer, k, inner].
  absl::Status Run(const Context& context, int64_t* indices) const {
    const int64_t lines = outer_ * inner_;
    const int64_t most_width = std::min(inner_, kTile);
    const int64_t groups = CeilDivide(inner_, most_width);
    const int workers = context.Workers({lines * length_});
    const int64_t wanted =
        std::max(workers == 1 ? 1 : CeilDivide(2 * workers, outer_ * groups),
                 length_ * most_width / kLongTask);
    const int64_t segments = std::min(wanted, length_ / (k_ * kLengthPerKept));
    const int64_t span = length_ / segments;
    const Work tasks = {
        outer_ * groups * segments,
        most_width * (span + capacity_ * OrderingCost(capacity_))};

    // Each worker's candidates, and the winners of each line and segment.
    const int64_t per_worker = most_width * capacity_ + Buffer::kAlignment;
    const int64_t per_line = segments * k_;
    const int64_t candidates = context.Workers(tasks) * per_worker;
    ABSL_ASSIGN_OR_RETURN(
        const auto scratch,
        context.Allocate((candidates + lines * per_line) * sizeof(Item)));
    Item* const winners = scratch->template as<Item>() + candidates;

    ABSL_RETURN_IF_ERROR(context.ParallelFor(tasks, [&](int worker,
                                                        int64_t first,
                                                        int64_t last) {
      Item* const found = scratch->template as<Item>() + worker * per_worker;
      for (int64_t task = first; task < last; ++task) {
        const int64_t segment = task % segments;
        const int64_t column = task / segments % groups * most_width;
        const int64_t outer = task / segments / groups;
        const int width = std::min(most_width, inner_ - column);
        Scan(data_ + (outer * length_ * inner_ + column) * size_, width,
             span * segment,
             segment + 1 == segments ? length_ : span * (segment + 1), found);
        for (int line = 0; line < width; ++line) {
          std::copy_n(found + line * capacity_, k_,
                      winners + (outer * inner_ + column + line) * per_line +
                          segment * k_);
        }
      }
    }));
    return context.ParallelFor(
        {lines, per_line * OrderingCost(per_line)},
        [&](int, int64_t first, int64_t last) {
          for (int64_t line = first; line < last; ++line) {
            Item* const best = winners + line * per_line;
            KeepBest(best, per_line);
            SortItems(best, k_);
            int64_t* const out =
                indices + line / inner_ * k_ * inner_ + line % inner_;
            for (int64_t i = 0; i < k_; ++i) out[i * inner_] = IndexIn(best[i]);
          }
        });
  }

 private:
  // Moves the best k of at least as many items to the front.
  void KeepBest(Item* items, int64_t count) const {
    if (count > k_) SelectItem(items, count, k_ - 1);
  }

  // Leaves the best k among the indices [begin, end) of `width` lines, whose
  // first elements are at `data`, at the start of each line's `capacity_`
  // items.
  void Scan(const std::byte* data, int width, int64_t begin, int64_t end,
            Item* items) const {
    // A tile holds several rows only if nothing lies between them.
    const int64_t most_rows = width == inner_ ? kTile / width : 1;
    std::array<Key, kTile> limits;  // Each line's, over and over.
    std::array<Key, kTile> keys;
    std::array<int, kTile> positions;
    std::array<int, kTile> held;
    std::fill_n(held.data(), width, 0);
    int valid_limits = 0;
    for (int64_t index = begin, rows; index < end; index += rows) {
      // There are no limits until the lines have been full once. After that,
      // tiles are small while the limits still let much through.
      const int64_t seen = index - begin;
      const bool limited = seen >= capacity_;
      rows = std::min(
          {most_rows, limited ? 3 * seen : capacity_ - seen, end - index});
      const std::byte* const tile = data + index * inner_ * size_;
      int count = rows * width;
      if (limited) {
        while (valid_limits < count) {
          const int more = std::min(valid_limits, count - valid_limits);
          std::copy_n(limits.data(), more, limits.data() + valid_limits);
          valid_limits += more;
        }
        count = loops_.find_below(tile, count, direction_, limits.data(),
                                  keys.data(), positions.data());
      } else {
        loops_.encode(tile, count, direction_, keys.data());
        std::iota(positions.data(), positions.data() + count, 0);
      }
      for (int i = 0; i < count; ++i) {
        const int at = positions[i];
        const int row = width == 1 ? at : at / width;
        const int line = at - row * width;
        Item* const candidates = items + line * capacity_;
        candidates[held[line]] = Pack<Item>(keys[at], index + row);
        if (++held[line] < capacity_) continue;
        KeepBest(candidates, capacity_);
        held[line] = k_;
        limits[line] = KeyIn(candidates[k_ - 1]);
        valid_limits = width;
      }
    }
    for (int line = 0; line < width; ++line)
      KeepBest(items + line * capacity_, held[line]);
  }

  const KeyLoops<Key> loops_;
  const std::byte* const data_;
  const int64_t size_;
  const int64_t outer_;
  const int64_t length_;
  const int64_t inner_;
  const int64_t k_;
  const int64_t capacity_;
  const Direction direction_;
};

absl::StatusOr<Tensor> TopIndices(const Context& context, const Tensor& tensor,
                                  int axis, int64_t k, Direction direction) {
  Shape shape = tensor.shape();
  shape[axis] = k;
  if (CountOf(shape) == 0) return Tensor::Allocate(context, Dtype::kI64, shape);
  if (const int64_t length = tensor.shape()[axis];
      IsString(tensor.dtype()) || length <= kShortLine ||
      k > std::min(kMostKept, length / kLengthPerKept)) {
    ABSL_ASSIGN_OR_RETURN(const Tensor order,
                          ArgSort(context, tensor, axis, direction));
    return Contiguous(context, order.View(order.layout().Sliced(axis, 0, k)));
  }

  // With its axes in memory order, a transposed view needs no copy.
  Axes order = AllAxes(tensor.rank());
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
    return std::abs(tensor.strides()[a]) > std::abs(tensor.strides()[b]);
  });
  Axes inverse(order.size());
  for (int i = 0; i < order.size(); ++i) inverse[order[i]] = i;
  ABSL_ASSIGN_OR_RETURN(
      const Tensor dense,
      Contiguous(context, tensor.View(tensor.layout().Permuted(order))));
  shape = dense.shape();
  shape[inverse[axis]] = k;
  ABSL_ASSIGN_OR_RETURN(const Tensor indices,
                        Tensor::Allocate(context, Dtype::kI64, shape));
  ABSL_RETURN_IF_ERROR(std::visit(
      [&]<typename Key>(const KeyLoops<Key>& loops) {
        return VisitItem<Key>(tensor.shape()[axis], [&]<typename Item>() {
          return Search<Key, Item>(loops, dense, inverse[axis], k, direction)
              .Run(context, indices.mutable_data<int64_t>());
        });
      },
      KeyLoopsOf(tensor.dtype())));
  return indices.View(indices.layout().Permuted(inverse));
}

}  // namespace

absl::StatusOr<Tensors> TopK(const Context& context, const Tensor& tensor,
                             int axis, int64_t k, Direction direction) {
  ABSL_ASSIGN_OR_RETURN(Tensor indices,
                        TopIndices(context, tensor, axis, k, direction));
  ABSL_ASSIGN_OR_RETURN(Tensor values,
                        TakeAlongAxis(context, tensor, indices, axis));
  return Tensors{std::move(values), std::move(indices)};
}

}  // namespace tensord::kernels
