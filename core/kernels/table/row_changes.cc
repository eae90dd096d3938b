#include "core/kernels/table/row_changes.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/sort/sort.h"
#include "core/kernels/table/key_index.h"
#include "core/kernels/table/keys.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// The elements in a row.
int64_t WidthOf(const TensorType& column) {
  return CountOf(ShapeView(column.shape).subspan(1));
}

// Calls visit(i, count) for each run of consecutive rows that begins at
// rows[i].
template <typename Visit>
void ForEachRun(RowNumbers rows, int64_t begin, int64_t end, Visit visit) {
  while (begin < end) {
    int64_t count = 1;
    if (rows[begin] != kNoRow) {
      while (begin + count < end && rows[begin + count] == rows[begin] + count)
        ++count;
      visit(begin, count);
    }
    begin += count;
  }
}

// Visits the elements of those of `rows` that are below `count`.
auto FootprintOf(Tensor rows, int64_t width, int64_t count) {
  return [rows = std::move(rows), width, count](VisitRun visit) {
    const RowNumbers all = RowNumbersOf(rows);
    ForEachRun(all, 0, rows.count(), [&](int64_t i, int64_t length) {
      if (all[i] >= count) return;
      visit(all[i] * width, std::min(length, count - all[i]) * width);
    });
  };
}

}  // namespace

absl::StatusOr<Placement> PlaceRows(const Context& context, const Tensor& keys,
                                    const Tensor& rows, int64_t count) {
  ABSL_ASSIGN_OR_RETURN(const Tensor firsts, FirstOccurrences(context, keys));
  ABSL_ASSIGN_OR_RETURN(const Tensor homes, Clone(context, rows));
  Placement placement;
  ABSL_ASSIGN_OR_RETURN(placement.targets,
                        Tensor::Allocate(context, Dtype::kI64, keys.shape()));
  ABSL_ASSIGN_OR_RETURN(placement.is_new,
                        Tensor::Allocate(context, Dtype::kBool, keys.shape()));
  const RowNumbers first = RowNumbersOf(firsts);
  auto* const home = homes.mutable_data<int64_t>();
  auto* const target = placement.targets.mutable_data<int64_t>();
  auto* const is_new = placement.is_new.mutable_data<bool>();
  for (int64_t i = 0; i < std::ssize(first); ++i) {
    is_new[i] = first[i] == i && home[i] == kNoRow;
    if (is_new[i]) home[i] = count + placement.added++;
  }
  // Backwards, so that the last of a repeated key takes the row.
  for (int64_t i = std::ssize(first) - 1; i >= 0; --i) {
    target[i] = std::exchange(home[first[i]], kNoRow);
  }
  return placement;
}

Edit PutRows(const TensorType& after, int64_t count, Tensor values,
             Tensor targets) {
  const int64_t width = WidthOf(after);
  const int64_t bytes = width * SizeOf(after.dtype);
  const bool overwrites = std::ranges::any_of(
      RowNumbersOf(targets),
      [&](int64_t row) { return row != kNoRow && row < count; });
  const int64_t text_bytes = HeldTextBytes(values);
  auto apply = [=, values = std::move(values)](const Context& context,
                                               const Tensor& column) {
    ShareStrings(values, column);
    const RowNumbers rows = RowNumbersOf(targets);
    std::byte* const data = column.mutable_data();
    return context.ParallelFor(
        {targets.count(), 2 * width + 1}, [&](int, int64_t begin, int64_t end) {
          ForEachRun(rows, begin, end, [&](int64_t i, int64_t length) {
            std::memcpy(data + rows[i] * bytes, values.data() + i * bytes,
                        length * bytes);
          });
        });
  };
  return {after.shape, overwrites, std::move(apply),
          FootprintOf(std::move(targets), width, count), text_bytes};
}

absl::StatusOr<Removal> PlanRemoval(const Context& context, const Tensor& rows,
                                    int64_t count) {
  ABSL_ASSIGN_OR_RETURN(Tensor sorted,
                        Sort(context, rows, 0, Direction::kAscending));
  ABSL_ASSIGN_OR_RETURN(sorted, Writable(context, std::move(sorted)));
  auto* gone = sorted.mutable_data<int64_t>();
  int64_t* const end = std::unique(gone, gone + sorted.count());
  gone = std::upper_bound(gone, end, kNoRow);

  Removal removal = {.removed = end - gone};
  const int64_t left = count - removal.removed;
  const int64_t* beyond = std::lower_bound(gone, end, left);
  const int64_t holes = beyond - gone;
  const Shape shape = {removal.removed + holes};
  ABSL_ASSIGN_OR_RETURN(removal.changed,
                        Tensor::Allocate(context, Dtype::kI64, shape));
  ABSL_ASSIGN_OR_RETURN(removal.places,
                        Tensor::Allocate(context, Dtype::kI64, shape));
  int64_t* changed =
      std::copy(gone, end, removal.changed.mutable_data<int64_t>());
  std::copy_n(gone, holes,
              std::fill_n(removal.places.mutable_data<int64_t>(),
                          removal.removed, kNoRow));
  for (int64_t row = left; row < count; ++row) {
    if (beyond != end && *beyond == row) {
      ++beyond;
    } else {
      *changed++ = row;
    }
  }
  return removal;
}

Edit RemoveRows(const TensorType& after, Removal removal) {
  const int64_t width = WidthOf(after);
  const int64_t bytes = width * SizeOf(after.dtype);
  auto apply = [=](const Context& context, const Tensor& column) {
    const auto from = RowNumbersOf(removal.changed).subspan(removal.removed);
    const auto to = RowNumbersOf(removal.places).subspan(removal.removed);
    std::byte* const data = column.mutable_data();
    return context.ParallelFor({std::ssize(from), 2 * width + 1},
                               [&](int, int64_t begin, int64_t end) {
                                 for (int64_t i = begin; i < end; ++i) {
                                   std::memcpy(data + to[i] * bytes,
                                               data + from[i] * bytes, bytes);
                                 }
                               });
  };
  return {after.shape, removal.removed > 0, std::move(apply),
          FootprintOf(std::move(removal.changed), width,
                      after.shape[0] + removal.removed)};
}

absl::StatusOr<Tensor> RowsAmong(const Context& context, const Tensor& mask,
                                 const Tensor& positions) {
  constexpr int64_t kBlock = 128;  // Its count fits a byte.
  ABSL_ASSIGN_OR_RETURN(const Tensor adjacent, Contiguous(context, mask));
  const auto* const passes = adjacent.data<uint8_t>();
  const int64_t count = mask.count();
  const int64_t blocks = CeilDivide(count, kBlock);
  ABSL_ASSIGN_OR_RETURN(const Tensor counts,
                        Tensor::Allocate(context, Dtype::kI64, {blocks}));
  // For each block, the true elements before it.
  auto* const before = counts.mutable_data<int64_t>();
  for (int64_t block = 0, seen = 0; block < blocks; ++block) {
    before[block] = seen;
    if (block + 1 == blocks) break;
    uint8_t within = 0;
    for (int64_t i = 0; i < kBlock; ++i) within += passes[block * kBlock + i];
    seen += within;
  }

  ABSL_ASSIGN_OR_RETURN(Tensor rows, Clone(context, positions));
  auto* const out = rows.mutable_data<int64_t>();
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {rows.count(), kBlock}, [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t block =
              std::upper_bound(before, before + blocks, out[i]) - before - 1;
          int64_t row = block * kBlock;
          for (int64_t seen = before[block] + passes[row]; seen <= out[i];) {
            seen += passes[++row];
          }
          out[i] = row;
        }
      }));
  return rows;
}

}  // namespace tensord::kernels
