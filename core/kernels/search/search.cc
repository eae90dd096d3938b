#include "core/kernels/search/search.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/indexing/positions.h"
#include "core/kernels/indexing/selection.h"
#include "core/kernels/sort/order.h"
#include "core/kernels/sort/sort.h"

namespace tensord::kernels {
namespace {

// Searches that advance together, so that their cache misses overlap.
constexpr int kBatch = 16;

// Sets indices[i] to where keys[i] goes in `sorted`, which is known to be in
// [first, last].
template <typename T>
void SearchKeys(const Tensor& sorted, const KeyOf<T>* keys, int count,
                Side side, int64_t first, int64_t last, int64_t* indices) {
  const T* const data = sorted.data<T>();
  const int64_t stride = sorted.strides()[0];
  std::fill_n(indices, count, first);
  // Each answer lies in [indices[i], indices[i] + length].
  for (int64_t length = last - first; length > 0; length /= 2) {
    const int64_t half = length / 2;
    for (int i = 0; i < count; ++i) {
      const auto key = OrderKey(data[(indices[i] + half) * stride]);
      const bool after = side == Side::kLeft ? key < keys[i] : key <= keys[i];
      indices[i] += __builtin_unpredictable(after) ? length - half : 0;
    }
  }
}

// Sets indices[i] to where values[i] goes in `sorted`, for at most kBatch.
template <typename T>
void SearchBatch(const Tensor& sorted, const T* values, int count, Side side,
                 int64_t* indices) {
  std::array<KeyOf<T>, kBatch> keys;
  bool ascending = count == kBatch;
  for (int i = 0; i < count; ++i) {
    keys[i] = OrderKey(values[i]);
    ascending &= i == 0 || keys[i - 1] <= keys[i];
  }
  std::array<int64_t, 2> bounds = {0, sorted.count()};
  // Values that ascend, as a grid's do, go between the first and the last.
  if (ascending) {
    const std::array ends = {keys.front(), keys.back()};
    SearchKeys<T>(sorted, ends.data(), 2, side, 0, sorted.count(),
                  bounds.data());
  }
  SearchKeys<T>(sorted, keys.data(), count, side, bounds[0], bounds[1],
                indices);
}

// Calls visit(begin, count) for batches that cover `values`.
template <typename Visit>
absl::Status ForEachBatch(const Context& context, const Tensor& sorted,
                          const Tensor& values, Visit visit) {
  return context.ParallelFor({values.count(), OrderingCost(sorted.count())},
                             [&](int, int64_t begin, int64_t end) {
                               for (; begin < end; begin += kBatch) {
                                 visit(begin,
                                       std::min<int64_t>(kBatch, end - begin));
                               }
                             });
}

// For each element, the number of the run that `order` sorts it into.
absl::StatusOr<Tensor> RunOfEach(const Context& context, const Tensor& order,
                                 const Tensor& bounds, ShapeView shape) {
  ABSL_ASSIGN_OR_RETURN(Tensor runs,
                        Tensor::Allocate(context, Dtype::kI64, shape));
  const auto* const source = order.data<int64_t>();
  const auto* const starts = bounds.data<int64_t>();
  auto* const out = runs.mutable_data<int64_t>();
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {order.count(), kJumpCost}, [&](int, int64_t begin, int64_t end) {
        int64_t run = std::upper_bound(starts, starts + bounds.count(), begin) -
                      starts - 1;
        for (int64_t i = begin; i < end; ++i) {
          run += i == starts[run + 1];
          out[source[i]] = run;
        }
      }));
  return runs;
}

}  // namespace

absl::StatusOr<Tensor> SearchSorted(const Context& context,
                                    const Tensor& sorted, const Tensor& values,
                                    Side side) {
  ABSL_ASSIGN_OR_RETURN(const Tensor dense, Contiguous(context, values));
  ABSL_ASSIGN_OR_RETURN(Tensor indices,
                        Tensor::Allocate(context, Dtype::kI64, values.shape()));
  auto* const out = indices.mutable_data<int64_t>();
  ABSL_RETURN_IF_ERROR(
      ForEachBatch(context, sorted, dense, [&](int64_t begin, int count) {
        VisitDtype(dense.dtype(), [&]<typename T>() {
          SearchBatch(sorted, dense.data<T>() + begin, count, side,
                      out + begin);
        });
      }));
  return indices;
}

absl::StatusOr<Tensor> IsIn(const Context& context, const Tensor& values,
                            const Tensor& set, bool invert) {
  if (set.count() == 0)
    return Full(context, Dtype::kBool, values.shape(), Scalar(invert));
  Tensor sorted = set.View(set.layout().Unbroadcast());
  ABSL_ASSIGN_OR_RETURN(sorted, Reshape(context, sorted, {sorted.count()}));
  ABSL_ASSIGN_OR_RETURN(sorted,
                        Sort(context, sorted, 0, Direction::kAscending));
  ABSL_ASSIGN_OR_RETURN(const Tensor dense, Contiguous(context, values));
  ABSL_ASSIGN_OR_RETURN(
      Tensor answers, Tensor::Allocate(context, Dtype::kBool, values.shape()));
  bool* const out = answers.mutable_data<bool>();
  const int64_t last = sorted.count() - 1;
  ABSL_RETURN_IF_ERROR(
      ForEachBatch(context, sorted, dense, [&](int64_t begin, int count) {
        VisitDtype(dense.dtype(), [&]<typename T>() {
          const T* const batch = dense.data<T>() + begin;
          const T* const members = sorted.data<T>();
          std::array<int64_t, kBatch> indices;
          SearchBatch(sorted, batch, count, Side::kLeft, indices.data());
          for (int i = 0; i < count; ++i) {
            const T nearest = members[std::min(indices[i], last)];
            out[begin + i] =
                invert !=
                (OrderKey(nearest) == OrderKey(batch[i]) && !IsNan(nearest));
          }
        });
      }));
  return answers;
}

absl::StatusOr<Tensor> RunBounds(const Context& context, const Tensor& sorted) {
  const int64_t count = sorted.count();
  ABSL_ASSIGN_OR_RETURN(const Tensor marks,
                        Full(context, Dtype::kBool, {count + 1}, Scalar(true)));
  if (count > 1) {
    const auto from = [&](const Tensor& vector, int64_t start) {
      return vector.View(vector.layout().Sliced(0, start, count - 1));
    };
    ABSL_ASSIGN_OR_RETURN(
        const Tensor changes,
        Evaluate(context,
                 Call("not_equal", {from(sorted, 0), from(sorted, 1)})));
    ABSL_RETURN_IF_ERROR(Copy(context, changes, from(marks, 1)));
  }
  return FlatNonzero(context, marks);
}

absl::StatusOr<Tensors> Unique(const Context& context, const Tensor& tensor,
                               UniqueExtras extras) {
  ABSL_ASSIGN_OR_RETURN(const Tensor flat,
                        Reshape(context, tensor, {tensor.count()}));
  Tensor order;
  Tensor sorted;
  if (extras.indices || extras.inverse) {
    ABSL_ASSIGN_OR_RETURN(order,
                          ArgSort(context, flat, 0, Direction::kAscending));
    ABSL_ASSIGN_OR_RETURN(sorted, Take(context, flat, order, 0));
  } else {
    ABSL_ASSIGN_OR_RETURN(sorted,
                          Sort(context, flat, 0, Direction::kAscending));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor bounds, RunBounds(context, sorted));
  const Tensor starts =
      bounds.View(bounds.layout().Sliced(0, 0, bounds.count() - 1));

  Tensors results;
  ABSL_ASSIGN_OR_RETURN(results.emplace_back(),
                        Take(context, sorted, starts, 0));
  if (extras.indices) {
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(),
                          Take(context, order, starts, 0));
  }
  if (extras.inverse) {
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(),
                          RunOfEach(context, order, bounds, tensor.shape()));
  }
  if (extras.counts) {
    const Expression ends =
        bounds.View(bounds.layout().Sliced(0, 1, starts.count()));
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(),
                          Evaluate(context, ends - starts));
  }
  return results;
}

}  // namespace tensord::kernels
