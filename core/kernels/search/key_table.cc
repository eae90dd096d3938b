#include "core/kernels/search/key_table.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/indexing/positions.h"
#include "core/kernels/indexing/selection.h"
#include "core/kernels/reduce/bin_count.h"
#include "core/kernels/reduce/reduce.h"

namespace tensord::kernels {
namespace {

// Fewer elements do not repay the passes that find their range.
constexpr int64_t kFewestElements = 1024;

// The bytes that a table for so many elements may take.
int64_t RoomFor(int64_t count) { return 8 * std::min<int64_t>(count, 8 << 20); }

// `size` integers from `least` on. An integer's entry is its distance from
// `least`, which wraps round to a large one if it is lower.
struct Range {
  Tensor least;  // A vector of one.
  int64_t size;
};

// The range of a vector, if that has at most `most` integers.
absl::StatusOr<std::optional<Range>> RangeOf(const Context& context,
                                             const Tensor& vector,
                                             int64_t most) {
  ABSL_ASSIGN_OR_RETURN(Tensor least, Reduce(context, Fold::kMin, vector, {0}));
  ABSL_ASSIGN_OR_RETURN(const Tensor highest,
                        Reduce(context, Fold::kMax, vector, {0}));
  const uint64_t span =
      highest.At(0).As<uint64_t>() - least.At(0).As<uint64_t>();
  if (std::cmp_greater_equal(span, most)) return std::nullopt;
  return Range{std::move(least), static_cast<int64_t>(span) + 1};
}

bool SuitsTable(Dtype dtype, int64_t count) {
  return IsInteger(dtype) && count >= kFewestElements;
}

// Calls visit(i, entry), on any thread, for each element in row-major order.
// Those outside the range share the entry after its last.
template <typename Visit>
absl::Status ForEachEntry(const Context& context, const Tensor& tensor,
                          const Range& range, Visit visit) {
  ABSL_ASSIGN_OR_RETURN(const Tensor dense, Contiguous(context, tensor));
  return VisitUnsigned(dense.dtype(), [&]<typename T>() {
    return context.ParallelFor(
        {dense.count(), kJumpCost}, [&](int, int64_t begin, int64_t end) {
          const T* const elements = dense.data<T>();
          const T least = *range.least.data<T>();
          const uint64_t outside = range.size;
          const Visit local = visit;  // Which no store can change.
          for (int64_t i = begin; i < end; ++i) {
            const auto entry = static_cast<T>(elements[i] - least);
            local(i, std::min<uint64_t>(entry, outside));
          }
        });
  });
}

// How often each integer of the range occurs in `vector`.
absl::StatusOr<Tensor> CountEntries(const Context& context, Tensor vector,
                                    const Range& range) {
  if (range.least.At(0).As<uint64_t>() != 0) {
    ABSL_ASSIGN_OR_RETURN(vector,
                          Evaluate(context, Expression(vector) - range.least));
  }
  const Dtype entry_dtype =
      VisitUnsigned(vector.dtype(), []<typename T>() { return kDtypeOf<T>; });
  return BinCount(context,
                  Tensor(entry_dtype, vector.layout(), vector.buffer()),
                  range.size);
}

// For each element, the index of its entry among those that are `present`.
absl::StatusOr<Tensor> Ranks(const Context& context, const Tensor& tensor,
                             const Range& range, const Tensor& present) {
  ABSL_ASSIGN_OR_RETURN(const Tensor table,
                        Tensor::Allocate(context, Dtype::kI64, {range.size}));
  auto* const rank_of = table.mutable_data<int64_t>();
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {present.count(), 2}, [&](int, int64_t begin, int64_t end) {
        const auto* const entries = present.data<int64_t>();
        for (int64_t i = begin; i < end; ++i) rank_of[entries[i]] = i;
      }));
  ABSL_ASSIGN_OR_RETURN(Tensor ranks,
                        Tensor::Allocate(context, Dtype::kI64, tensor.shape()));
  ABSL_RETURN_IF_ERROR(ForEachEntry(
      context, tensor, range,
      [rank_of, out = ranks.mutable_data<int64_t>()](
          int64_t i, uint64_t entry) { out[i] = rank_of[entry]; }));
  return ranks;
}

}  // namespace

absl::StatusOr<std::optional<Tensor>> IsInByTable(const Context& context,
                                                  const Tensor& values,
                                                  const Tensor& set,
                                                  bool invert) {
  const int64_t count = values.count() + set.count();
  if (!SuitsTable(set.dtype(), count)) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const std::optional<Range> range,
                        RangeOf(context, set, RoomFor(count)));
  if (!range) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(
      const Tensor table,
      Full(context, Dtype::kBool, {range->size + 1}, Scalar(invert)));
  bool* const answer_for = table.mutable_data<bool>();
  ABSL_RETURN_IF_ERROR(
      ForEachEntry(context, set, *range, [=](int64_t, uint64_t entry) {
        std::atomic_ref(answer_for[entry])
            .store(!invert, std::memory_order_relaxed);
      }));
  ABSL_ASSIGN_OR_RETURN(
      Tensor answers, Tensor::Allocate(context, Dtype::kBool, values.shape()));
  ABSL_RETURN_IF_ERROR(ForEachEntry(
      context, values, *range,
      [answer_for, out = answers.mutable_data<bool>()](
          int64_t i, uint64_t entry) { out[i] = answer_for[entry]; }));
  return answers;
}

absl::StatusOr<std::optional<Tensors>> UniqueByTable(const Context& context,
                                                     const Tensor& tensor,
                                                     UniqueExtras extras) {
  if (!SuitsTable(tensor.dtype(), tensor.count()) || extras.indices)
    return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const Tensor vector,
                        Reshape(context, tensor, {tensor.count()}));
  ABSL_ASSIGN_OR_RETURN(
      const std::optional<Range> range,
      RangeOf(context, vector, RoomFor(vector.count()) / sizeof(int64_t)));
  if (!range) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const Tensor counts,
                        CountEntries(context, vector, *range));
  ABSL_ASSIGN_OR_RETURN(const Tensor present, FlatNonzero(context, counts));
  Tensors results;
  ABSL_ASSIGN_OR_RETURN(
      results.emplace_back(),
      Evaluate(context, Cast(present, vector.dtype()) + range->least));
  if (extras.inverse) {
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(),
                          Ranks(context, tensor, *range, present));
  }
  if (extras.counts) {
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(),
                          Take(context, counts, present, 0));
  }
  return results;
}

}  // namespace tensord::kernels
