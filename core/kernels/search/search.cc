#include "core/kernels/search/search.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/indexing/positions.h"
#include "core/kernels/indexing/selection.h"
#include "core/kernels/search/key_table.h"
#include "core/kernels/sort/order.h"
#include "core/kernels/sort/sort.h"
#include "core/kernels/text/lookup.h"
#include "core/kernels/text/predicates.h"

namespace tensord::kernels {
namespace {

// Searches that advance together, so that their cache misses overlap.
constexpr int kBatch = 16;

// Where each of `keys` goes in `sorted`, which is known to be in [first, last].
template <typename Stored, Side kSide, size_t kCount>
std::array<int64_t, kCount> SearchKeys(
    const Tensor& sorted, const std::array<KeyOf<Stored>, kCount>& keys,
    int64_t first, int64_t last) {
  const Stored* const data = sorted.data<Stored>();
  const int64_t stride = sorted.strides()[0];
  std::array<int64_t, kCount> indices;
  indices.fill(first);
  // Each answer lies in [indices[i], indices[i] + length].
  for (int64_t length = last - first; length > 0; length /= 2) {
    const Stored* const middle = data + length / 2 * stride;
    const int64_t step = length - length / 2;
    for (int i = 0; i < kCount; ++i) {
      const auto key = OrderKey(middle[indices[i] * stride]);
      const bool after = kSide == Side::kLeft ? key < keys[i] : key <= keys[i];
      indices[i] =
          __builtin_unpredictable(after) ? indices[i] + step : indices[i];
    }
  }
  return indices;
}

template <typename Stored, Side kSide>
std::array<int64_t, kBatch> SearchKeys(
    const Tensor& sorted, const std::array<KeyOf<Stored>, kBatch>& keys) {
  std::array<int64_t, 2> bounds = {0, sorted.count()};
  // Values that ascend, as a grid's do, go between the first and the last.
  if (std::ranges::is_sorted(keys)) {
    bounds = SearchKeys<Stored, kSide>(
        sorted, std::array{keys.front(), keys.back()}, 0, sorted.count());
  }
  return SearchKeys<Stored, kSide>(sorted, keys, bounds[0], bounds[1]);
}

// `sorted`, or its order keys if so many searches repay working those out once.
absl::StatusOr<Tensor> Searchable(const Context& context, const Tensor& sorted,
                                  int64_t searches) {
  return VisitDtype(
      sorted.dtype(), [&]<typename T>() -> absl::StatusOr<Tensor> {
        if constexpr (IsFloat(kDtypeOf<T>)) {
          if (searches < sorted.count()) return sorted;
          ABSL_ASSIGN_OR_RETURN(
              Tensor keys,
              Tensor::Allocate(context, kDtypeOf<KeyOf<T>>, sorted.shape()));
          auto* const out = keys.mutable_data<KeyOf<T>>();
          ABSL_RETURN_IF_ERROR(context.ParallelFor(
              {keys.count(), 2}, [&](int, int64_t begin, int64_t end) {
                const T* const in = sorted.data<T>();
                const int64_t stride = sorted.strides()[0];
                for (int64_t i = begin; i < end; ++i)
                  out[i] = OrderKey(in[i * stride]);
              }));
          return keys;
        }
        return sorted;
      });
}

// Where each of at most kBatch values goes in `sorted`, a Searchable.
template <Side kSide, typename T>
std::array<int64_t, kBatch> SearchBatch(const Tensor& sorted, const T* values,
                                        int count) {
  std::array<KeyOf<T>, kBatch> keys;
  for (int i = 0; i < kBatch; ++i)
    keys[i] = OrderKey(values[std::min(i, count - 1)]);
  if constexpr (IsFloat(kDtypeOf<T>)) {
    if (sorted.dtype() != kDtypeOf<T>)
      return SearchKeys<KeyOf<T>, kSide>(sorted, keys);
  }
  return SearchKeys<T, kSide>(sorted, keys);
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
  if (IsString(sorted.dtype())) {
    return SearchSortedStrings(context, sorted, values, side);
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor dense, Contiguous(context, values));
  ABSL_ASSIGN_OR_RETURN(Tensor indices,
                        Tensor::Allocate(context, Dtype::kI64, values.shape()));
  auto* const out = indices.mutable_data<int64_t>();
  ABSL_ASSIGN_OR_RETURN(const Tensor searchable,
                        Searchable(context, sorted, values.count()));
  ABSL_RETURN_IF_ERROR(
      ForEachBatch(context, sorted, dense, [&](int64_t begin, int count) {
        VisitDtype(dense.dtype(), [&]<typename T>() {
          const auto search = side == Side::kLeft
                                  ? SearchBatch<Side::kLeft, T>
                                  : SearchBatch<Side::kRight, T>;
          const auto found = search(searchable, dense.data<T>() + begin, count);
          std::copy_n(found.begin(), count, out + begin);
        });
      }));
  return indices;
}

absl::StatusOr<Tensor> IsIn(const Context& context, const Tensor& values,
                            const Tensor& set, bool invert) {
  if (set.count() == 0)
    return Full(context, Dtype::kBool, values.shape(), Scalar(invert));
  Tensor flat = set.View(set.layout().Unbroadcast());
  ABSL_ASSIGN_OR_RETURN(flat, Reshape(context, flat, {flat.count()}));
  if (IsString(set.dtype())) return StringsAreIn(context, values, flat, invert);
  ABSL_ASSIGN_OR_RETURN(const Tensor dense, Contiguous(context, values));
  ABSL_ASSIGN_OR_RETURN(std::optional<Tensor> looked_up,
                        IsInByTable(context, dense, flat, invert));
  if (looked_up) return *std::move(looked_up);

  ABSL_ASSIGN_OR_RETURN(const Tensor sorted,
                        Sort(context, flat, 0, Direction::kAscending));
  ABSL_ASSIGN_OR_RETURN(const Tensor searchable,
                        Searchable(context, sorted, values.count()));
  ABSL_ASSIGN_OR_RETURN(
      Tensor answers, Tensor::Allocate(context, Dtype::kBool, values.shape()));
  bool* const out = answers.mutable_data<bool>();
  const int64_t last = sorted.count() - 1;
  ABSL_RETURN_IF_ERROR(
      ForEachBatch(context, sorted, dense, [&](int64_t begin, int count) {
        VisitDtype(dense.dtype(), [&]<typename T>() {
          const T* const batch = dense.data<T>() + begin;
          const T* const members = sorted.data<T>();
          const auto indices =
              SearchBatch<Side::kLeft>(searchable, batch, count);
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
    const Tensor before = from(sorted, 0);
    const Tensor after = from(sorted, 1);
    ABSL_ASSIGN_OR_RETURN(
        const Tensor changes,
        IsString(sorted.dtype())
            ? TestStrings(context, Predicate::kNotEqual, before, after)
            : Evaluate(context, Call("not_equal", {before, after})));
    ABSL_RETURN_IF_ERROR(Copy(context, changes, from(marks, 1)));
  }
  return FlatNonzero(context, marks);
}

absl::StatusOr<Tensors> Unique(const Context& context, const Tensor& tensor,
                               UniqueExtras extras) {
  ABSL_ASSIGN_OR_RETURN(const Tensor dense, Contiguous(context, tensor));
  ABSL_ASSIGN_OR_RETURN(std::optional<Tensors> counted,
                        UniqueByTable(context, dense, extras));
  if (counted) return *std::move(counted);

  ABSL_ASSIGN_OR_RETURN(const Tensor flat,
                        Reshape(context, dense, {dense.count()}));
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

  Tensors results = {sorted};
  if (starts.count() < sorted.count()) {
    ABSL_ASSIGN_OR_RETURN(results[0], Take(context, sorted, starts, 0));
  }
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
