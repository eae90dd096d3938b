#include "core/kernels/indexing/selection.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/copy/item.h"
#include "core/kernels/copy/memory_order.h"
#include "core/kernels/copy/move.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/elementwise/sequence.h"
#include "core/kernels/indexing/positions.h"
#include "core/kernels/search/search.h"
#include "core/kernels/simd/prefetch.h"
#include "core/kernels/sort/sort.h"
#include "core/runtime/rounding.h"
#include "core/tensor/convert.h"
#include "core/tensor/strings.h"
#include "hwy/cache_control.h"

namespace tensord::kernels {
namespace {

// Axes [begin, end) of `layout`, at offset 0.
Layout AxesOf(const Layout& layout, int begin, int end) {
  return {Shape(layout.shape.begin() + begin, layout.shape.begin() + end),
          Shape(layout.strides.begin() + begin, layout.strides.begin() + end)};
}

// The same elements, with no axis flipped and the longest stride first.
Layout Ascending(Layout layout) {
  for (int axis = 0; axis < layout.rank(); ++axis) {
    const int64_t extent = layout.shape[axis];
    if (layout.strides[axis] < 0)
      layout = layout.Sliced(axis, extent - 1, extent, -1);
  }
  return layout.Permuted(MemoryOrder(layout));
}

// The same elements, of which there are some. The inner axes are those whose
// strides are shorter than the way between listed positions.
Selection NestedByStride(const Selection& selection) {
  const auto* const listed = selection.listed.data<int64_t>();
  int64_t gap = std::numeric_limits<int64_t>::max();
  for (int64_t i = selection.listed.count() - 1; i > 0; --i) {
    const int64_t way = std::abs(listed[i] - listed[i - 1]);
    if (way > 0) gap = std::min(gap, way);
  }
  Layout rest = selection.outer;
  const Layout& inner = selection.inner;
  rest.shape.insert(rest.shape.end(), inner.shape.begin(), inner.shape.end());
  rest.strides.insert(rest.strides.end(), inner.strides.begin(),
                      inner.strides.end());
  rest = Ascending(rest).Coalesced();
  const int place = std::ranges::count_if(
      rest.strides, [gap](int64_t stride) { return stride >= gap; });
  Selection nested = {AxesOf(rest, 0, place), selection.listed,
                      AxesOf(rest, place, rest.rank())};
  nested.outer.offset = rest.offset;
  return nested;
}

absl::StatusOr<Tensor> MaskPositions(const Context& context, const Layout& view,
                                     const Selector& mask) {
  ABSL_ASSIGN_OR_RETURN(Tensor numbers, FlatNonzero(context, mask.tensor));
  return PositionsIn(context,
                     AxesOf(view, mask.axis, mask.axis + mask.tensor.rank()),
                     std::move(numbers));
}

// Visits a selection that has some element, a run of evenly spaced elements at
// a time.
class Runs {
 public:
  explicit Runs(const Selection& selection)
      : outer_(selection.outer.Coalesced()),
        listed_(selection.listed.data<int64_t>()),
        listed_count_(selection.listed.count()),
        inner_(selection.inner.Coalesced()),
        inner_count_(inner_.count()) {}

  int64_t length() const { return inner_.shape.back(); }
  int64_t stride() const { return inner_.strides.back(); }
  int64_t cost_each() const { return inner_count_ < 8 ? kJumpCost : 2; }

  // Calls visit(number, position, length) for runs that cover the elements with
  // row-major numbers in [begin, end), in order.
  template <typename Visit>
  void ForEach(int64_t begin, int64_t end, Visit visit) const {
    const int64_t slab = listed_count_ * inner_count_;
    for (int64_t outer = begin / slab; begin < end; ++outer) {
      const int64_t stop = std::min(end, (outer + 1) * slab);
      InSlab(outer_.PositionOf(outer), begin - outer * slab, begin, stop,
             visit);
      begin = stop;
    }
  }

 private:
  // The same within one outer position, of which `skip` elements lie before
  // `begin`.
  template <typename Visit>
  void InSlab(int64_t base, int64_t skip, int64_t begin, int64_t end,
              Visit visit) const {
    if (inner_count_ == 1) {
      for (const int64_t* at = listed_ + skip; begin < end; ++begin, ++at) {
        visit(begin, base + *at, 1);
      }
      return;
    }
    const int64_t run = inner_.shape.back();
    const int64_t* at = listed_ + skip / inner_count_;
    int64_t inner = skip % inner_count_;
    int64_t length = run - inner % run;
    while (begin < end) {
      visit(begin, base + *at + inner_.PositionOf(inner),
            std::min(length, end - begin));
      begin += length;
      inner += length;
      length = run;
      if (inner == inner_count_) {
        inner = 0;
        ++at;
      }
    }
  }

  const Layout outer_;
  const int64_t* const listed_;
  const int64_t listed_count_;
  const Layout inner_;
  const int64_t inner_count_;
};

template <typename T>
void CopyRun(const T* from, int64_t from_stride, T* to, int64_t to_stride,
             int64_t length) {
  if (length > 4 && from_stride == 1 && to_stride == 1) {
    std::memcpy(to, from, length * sizeof(T));
    return;
  }
  for (int64_t i = 0; i < length; ++i)
    to[i * to_stride] = from[i * from_stride];
}

// Moves the items with row-major numbers in [begin, end) to their place from
// `to` on. It takes numbers by value, so that no store can change them.
template <typename Move>
void MoveListedItems(Move move, int64_t item_size, const Tensor& tensor,
                     const Layout& outer, const Tensor& listed, int64_t begin,
                     int64_t end, std::byte* to) {
  const int64_t size = SizeOf(tensor.dtype());
  const std::byte* const from = tensor.data();
  const auto* const positions = listed.data<int64_t>();
  const int64_t count = listed.count();
  for (int64_t slab = begin / count; begin < end; ++slab) {
    const int64_t base = outer.PositionOf(slab);
    const int64_t first = slab * count;
    const int64_t stop = std::min(end, first + count);
#pragma unroll 4
    for (; begin < stop; ++begin) {
      move(from + (base + positions[begin - first]) * size,
           to + begin * item_size);
    }
  }
}

// Gathers a selection that has one item (copy/item.h) at each listed position.
absl::Status GatherItems(const Context& context, const Tensor& tensor,
                         const Selection& selection, const Tensor& result) {
  const int64_t length = selection.inner.count();
  const int64_t item_size = length * SizeOf(tensor.dtype());
  const Layout outer = selection.outer.Coalesced();
  std::byte* const to = result.mutable_data();
  return context.ParallelFor({result.count() / length, kJumpCost + length},
                             [&](int, int64_t begin, int64_t end) {
                               VisitItemMove(item_size, [&](auto move) {
                                 MoveListedItems(move, item_size, tensor, outer,
                                                 selection.listed, begin, end,
                                                 to);
                               });
                             });
}

// Gathers runs of adjacent elements. The hardware cannot guess where the next
// one starts, so each is prefetched when it is met and copied a few runs later.
void GatherRows(const Runs& runs, const Tensor& tensor, const Tensor& result,
                int64_t begin, int64_t end) {
  constexpr int64_t kMostDelay = 16;
  constexpr int64_t kBytesAhead = 2048;
  struct Move {
    const std::byte* from = nullptr;
    std::byte* to = nullptr;
    int64_t bytes = 0;
  };
  const int64_t size = SizeOf(tensor.dtype());
  const int64_t row_bytes = runs.length() * size;
  // Rows that begin or end within a line would stream only a part of it.
  const bool streaming =
      WorthStreamingInOrder(result.bytes()) &&
      (row_bytes % kCacheLine == 0 || row_bytes >= 8 * kCacheLine);
  const auto perform = [streaming](const Move& move) {
    if (move.bytes == 0) return;
    if (streaming) return StreamBytes(move.from, move.to, move.bytes);
    std::memcpy(move.to, move.from, move.bytes);
  };
  const int delay = std::clamp<int64_t>(kBytesAhead / row_bytes, 1, kMostDelay);
  std::array<Move, kMostDelay> waiting;
  int oldest = 0;
  const std::byte* const from = tensor.data();
  std::byte* const to = result.mutable_data();
  runs.ForEach(begin, end, [&](int64_t number, int64_t at, int64_t length) {
    const Move move = {from + at * size, to + number * size, length * size};
    for (int64_t i = 0; i < std::min(move.bytes, kBytesAhead);
         i += kCacheLine) {
      hwy::Prefetch(move.from + i);
    }
    perform(std::exchange(waiting[oldest], move));
    if (++oldest == delay) oldest = 0;
  });
  std::ranges::for_each(waiting, perform);
  if (streaming) FinishStreaming();
}

// `to` is of the type of `from`, or wider.
template <typename T, typename Sum = T>
void AddRun(const T* from, int64_t from_stride, Sum* to, int64_t to_stride,
            int64_t length) {
  for (int64_t i = 0; i < length; ++i) {
    Sum& sum = to[i * to_stride];
    if constexpr (kIsHalf<Sum>) {
      sum = T(static_cast<float>(sum) +
              static_cast<float>(from[i * from_stride]));
    } else {
      sum += Convert<Sum>(from[i * from_stride]);
    }
  }
}

// A NaN on either side stays.
template <typename T, Combine kCombine>
void ExtremeRun(const T* from, int64_t from_stride, T* to, int64_t to_stride,
                int64_t length) {
  using Number = std::conditional_t<kIsHalf<T>, float, T>;
  for (int64_t i = 0; i < length; ++i) {
    const auto value = static_cast<Number>(from[i * from_stride]);
    const auto kept = static_cast<Number>(to[i * to_stride]);
    const bool stays =
        kCombine == Combine::kMin ? kept <= value : kept >= value;
    if (!stays && !IsNan(kept)) to[i * to_stride] = from[i * from_stride];
  }
}

// `values` is row-major, and holds one element or one for each selected.
template <typename T, auto kCombineRun, typename Target = T>
absl::Status ScatterRuns(const Context& context, const Selection& selection,
                         const Tensor& values, const Tensor& target) {
  const Runs runs(selection);
  const T* const from = values.data<T>();
  const int64_t from_stride = values.count() == 1 ? 0 : 1;
  auto* const to = target.mutable_data<Target>();
  // Elements that may be the same one go to one thread, which keeps their
  // order.
  const int64_t count = CountOf(selection.shape());
  const int64_t together =
      selection.distinct ? 1 : count / selection.outer.count();
  return context.ParallelFor(
      {count / together, together * runs.cost_each()},
      [&](int, int64_t begin, int64_t end) {
        constexpr int64_t kBetweenChecks = 1 << 18;
        for (int64_t first = begin * together;
             first < end * together && context.CheckCancelled().ok();
             first += kBetweenChecks) {
          runs.ForEach(first, std::min(first + kBetweenChecks, end * together),
                       [=, stride = runs.stride()](int64_t number, int64_t at,
                                                   int64_t length) {
                         kCombineRun(from + number * from_stride, from_stride,
                                     to + at, stride, length);
                       });
        }
      });
}

using ScatterFunction = absl::Status (*)(const Context&, const Selection&,
                                         const Tensor&, const Tensor&);

ScatterFunction ChooseScatter(Dtype dtype, Combine combine) {
  if (combine == Combine::kReplace) {
    return VisitSize(dtype, []<typename T>() -> ScatterFunction {
      return ScatterRuns<T, CopyRun<T>>;
    });
  }
  if (combine != Combine::kAdd) {
    return VisitDtype(dtype, [combine]<typename T>() -> ScatterFunction {
      if constexpr (kIsComplex<T>) {
        return nullptr;
      } else {
        return combine == Combine::kMin
                   ? ScatterRuns<T, ExtremeRun<T, Combine::kMin>>
                   : ScatterRuns<T, ExtremeRun<T, Combine::kMax>>;
      }
    });
  }
  return VisitDtype(dtype, []<typename T>() -> ScatterFunction {
    if constexpr (std::is_same_v<T, bool>) {
      return nullptr;
    } else if constexpr (std::is_integral_v<T>) {
      using Wrapping = std::make_unsigned_t<T>;
      return ScatterRuns<Wrapping, AddRun<Wrapping>>;
    } else {
      return ScatterRuns<T, AddRun<T>>;
    }
  });
}

// Adding to floats of fewer than 64 bits -------------------------------------
//
// One by one, small values would stop counting once an element had grown. So
// the values for an element are summed in 64 bits, in their order, and the
// element is rounded once. Both ways to do that give the same bits.

template <typename T>
using Wide = std::conditional_t<kIsComplex<T>, Complex128, double>;

// The sum of no values, which changes nothing, not even the sign of a zero.
template <typename T>
constexpr auto kEmptySum = -Wide<T>();

template <typename T>
void AddSums(const Wide<T>* sums, T* to, int64_t stride, int64_t length) {
  for (int64_t i = 0; i < length; ++i) {
    to[i * stride] = Convert<T>(Convert<Wide<T>>(to[i * stride]) + sums[i]);
  }
}

// For a target that is not much larger than the list of positions, as a
// histogram is: with a sum for each of its elements.
template <typename T>
absl::StatusOr<Edit> AddDensely(const Context& context, const Shape& shape,
                                const Selection& selection,
                                const Tensor& values) {
  ABSL_ASSIGN_OR_RETURN(const Tensor sums, Full(context, kDtypeOf<Wide<T>>,
                                                shape, Scalar(kEmptySum<T>)));
  ABSL_RETURN_IF_ERROR((ScatterRuns<T, AddRun<T, Wide<T>>, Wide<T>>(
      context, selection, values, sums)));
  return Edit{shape, true,
              [sums](const Context& context, const Tensor& target) {
                T* const to = target.mutable_data<T>();
                return context.ParallelFor(
                    {sums.count(), 2}, [&](int, int64_t begin, int64_t end) {
                      AddSums(sums.data<Wide<T>>() + begin, to + begin, 1,
                              end - begin);
                    });
              },
              [count = sums.count()](VisitRun visit) { visit(0, count); }};
}

// The entries of a selection's list, grouped by their position.
struct Groups {
  static absl::StatusOr<Groups> Of(const Context& context,
                                   const Selection& selection,
                                   int64_t target_count) {
    Groups groups = {.distinct = selection};
    const Tensor listed =
        selection.listed.View(Layout::RowMajor({selection.listed.count()}));
    // Narrow keys sort about twice as fast.
    ABSL_ASSIGN_OR_RETURN(
        const Tensor keys,
        AsDtype(
            context, listed,
            std::in_range<uint32_t>(target_count) ? Dtype::kU32 : Dtype::kI64));
    ABSL_ASSIGN_OR_RETURN(groups.entries,
                          ArgSort(context, keys, 0, Direction::kAscending));
    ABSL_ASSIGN_OR_RETURN(const Tensor sorted,
                          Take(context, listed, groups.entries, 0));
    ABSL_ASSIGN_OR_RETURN(groups.bounds, RunBounds(context, sorted));
    const Layout starts =
        groups.bounds.layout().Sliced(0, 0, groups.bounds.count() - 1);
    ABSL_ASSIGN_OR_RETURN(groups.distinct.listed,
                          Take(context, sorted, groups.bounds.View(starts), 0));
    return groups;
  }

  Selection distinct;  // Lists each group's position.
  Tensor entries;      // Their numbers, one group after the other.
  Tensor bounds;       // Where each group begins in `entries`, and their end.
};

// Asks for the start of a run, after which the hardware follows it.
template <typename T>
void PrefetchRun(const T* first, int64_t stride, int64_t length) {
  constexpr int64_t kMost = 8 * kCacheLine / sizeof(T);
  const int64_t count = stride == 1 ? std::min(length, kMost) : 1;
  for (int64_t i = 0; i < count; i += kCacheLine / sizeof(T))
    hwy::Prefetch(first + i);
}

// For any other target: a few elements of one group at a time. `values` is as
// for ScatterRuns.
template <typename T>
absl::Status AddGroups(const Context& context, const Groups& groups,
                       const Tensor& values, const Tensor& target) {
  const Runs runs(groups.distinct);
  const int64_t inner = groups.distinct.inner.count();
  const int64_t group_count = groups.distinct.listed.count();
  const int64_t entry_count = groups.entries.count();
  const auto* const positions = groups.distinct.listed.data<int64_t>();
  const auto* const entries = groups.entries.data<int64_t>();
  const auto* const bounds = groups.bounds.data<int64_t>();
  const int64_t from_stride = values.count() == 1 ? 0 : 1;
  const T* const from = values.data<T>();
  T* const to = target.mutable_data<T>();
  const auto add_run = [&](int64_t number, int64_t at, int64_t length) {
    const int64_t line = number / inner;
    const int64_t group = line % group_count;
    const int64_t first =
        line / group_count * entry_count * inner + number % inner;
    const auto values_of = [&](int64_t i, int64_t skipped) {
      return from + (first + entries[i] * inner + skipped) * from_stride;
    };
    // The CPU cannot see past this much work to the next groups' cache misses.
    const int64_t distance = length == 1 ? 16 : 4;
    const int64_t ahead = std::min(group + distance, group_count - 1);
    PrefetchRun(to + at + (positions[ahead] - positions[group]), runs.stride(),
                length);
    const int64_t last = std::min(bounds[ahead + 1], bounds[ahead] + 4);
    for (int64_t i = bounds[ahead]; i < last; ++i)
      PrefetchRun(values_of(i, 0), from_stride, length);
    if (bounds[group + 1] - bounds[group] == 1) {
      return AddRun(values_of(bounds[group], 0), from_stride, to + at,
                    runs.stride(), length);
    }
    constexpr int64_t kAtOnce = 512;
    std::array<Wide<T>, kAtOnce> sums;
    for (int64_t done = 0; done < length; done += kAtOnce) {
      const int64_t count = std::min(kAtOnce, length - done);
      std::fill_n(sums.begin(), count, kEmptySum<T>);
      for (int64_t i = bounds[group]; i < bounds[group + 1]; ++i) {
        AddRun(values_of(i, done), from_stride, sums.data(), 1, count);
      }
      AddSums(sums.data(), to + at + done * runs.stride(), runs.stride(),
              count);
    }
  };
  return context.ParallelFor(
      {CountOf(groups.distinct.shape()),
       runs.cost_each() * CeilDivide(entry_count, group_count)},
      [&](int, int64_t begin, int64_t end) {
        runs.ForEach(begin, end, add_run);
      });
}

// Nothing if no position repeats, or if T is not such a float.
template <typename T>
absl::StatusOr<std::optional<Edit>> AddWidely(const Context& context,
                                              const Shape& shape,
                                              const Selection& selection,
                                              const Tensor& values) {
  if constexpr (IsInexact(kDtypeOf<T>) && !std::is_same_v<T, Wide<T>>) {
    const int64_t listed = selection.listed.count();
    if (listed == 1) return std::nullopt;
    constexpr int64_t kMostSumsPerEntry = 8;
    if (CountOf(shape) / kMostSumsPerEntry <= listed) {
      return AddDensely<T>(context, shape, selection, values);
    }
    ABSL_ASSIGN_OR_RETURN(const Groups groups,
                          Groups::Of(context, selection, CountOf(shape)));
    if (groups.distinct.listed.count() == listed) return std::nullopt;
    return Edit{shape, true,
                [groups, values](const Context& context, const Tensor& target) {
                  return AddGroups<T>(context, groups, values, target);
                },
                [distinct = groups.distinct](VisitRun visit) {
                  VisitSelected(distinct, visit);
                }};
  }
  return std::nullopt;
}

}  // namespace

Shape Selection::shape() const {
  Shape shape = outer.shape;
  shape.insert(shape.end(), listed.shape().begin(), listed.shape().end());
  shape.insert(shape.end(), inner.shape.begin(), inner.shape.end());
  return shape;
}

absl::StatusOr<Selection> Select(const Context& context, const Layout& view,
                                 absl::Span<const Selector> selectors,
                                 int place) {
  // Masks come first, because they decide the shape.
  Tensors parts(selectors.size());
  Shape shape;
  for (int i = 0; i < selectors.size(); ++i) {
    parts[i] = selectors[i].tensor;
    if (parts[i].dtype() == Dtype::kBool) {
      ABSL_ASSIGN_OR_RETURN(parts[i],
                            MaskPositions(context, view, selectors[i]));
    }
    ABSL_ASSIGN_OR_RETURN(shape, BroadcastShapes(shape, parts[i].shape()));
  }
  ABSL_RETURN_IF_ERROR(Validate(shape));

  Selection selection = {.distinct = true};
  Layout rest = view;
  for (int i = selectors.size() - 1; i >= 0; --i) {
    const auto& [tensor, axis, source_axis] = selectors[i];
    const bool is_mask = tensor.dtype() == Dtype::kBool;
    for (int n = is_mask ? tensor.rank() : 1; n > 0; --n) {
      rest = rest.Selected(axis, 0);
    }
    if (!is_mask) selection.distinct = false;
  }
  selection.outer = AxesOf(rest, 0, place);
  selection.outer.offset = view.offset;
  selection.inner = AxesOf(rest, place, rest.rank());

  const bool empty = CountOf(shape) == 0;
  if (empty) {
    ABSL_ASSIGN_OR_RETURN(selection.listed,
                          Tensor::Allocate(context, Dtype::kI64, shape));
  }
  for (int i = 0; i < selectors.size(); ++i) {
    const auto& [tensor, axis, source_axis] = selectors[i];
    // As in NumPy, indices that are never used are checked only at rank 0.
    if (empty && tensor.rank() > 0) continue;
    Tensor part = std::move(parts[i]);
    if (tensor.dtype() != Dtype::kBool) {
      ABSL_ASSIGN_OR_RETURN(part, PositionsAlong(context, part,
                                                 {source_axis, view.shape[axis],
                                                  view.strides[axis]}));
    }
    if (empty) continue;
    if (i > 0) {
      ABSL_ASSIGN_OR_RETURN(
          part, Evaluate(context, Expression(std::move(selection.listed)) +
                                      std::move(part)));
    }
    selection.listed = std::move(part);
  }
  ABSL_RETURN_IF_ERROR(Validate(selection.shape()));
  return selection;
}

absl::StatusOr<Selection> SelectSlices(const Context& context, Layout layout,
                                       const Tensor& indices, int axis) {
  layout.offset = 0;
  return Select(context, layout, {{indices, axis, axis}}, axis);
}

absl::StatusOr<Selection> SelectAlongAxis(const Context& context, Layout layout,
                                          const Tensor& indices, int axis) {
  const IndexedAxis along = {axis, layout.shape[axis], layout.strides[axis]};
  layout.offset = 0;
  layout.shape[axis] = 1;
  ABSL_ASSIGN_OR_RETURN(const Shape shape,
                        BroadcastShapes(layout.shape, indices.shape()));
  ABSL_RETURN_IF_ERROR(Validate(shape));
  Selection selection;
  if (CountOf(shape) == 0) {
    ABSL_ASSIGN_OR_RETURN(selection.listed,
                          Tensor::Allocate(context, Dtype::kI64, shape));
    return selection;
  }
  ABSL_ASSIGN_OR_RETURN(selection.listed,
                        PositionsAlong(context, indices, along));
  if (layout.count() == 1) return selection;

  ABSL_ASSIGN_OR_RETURN(Tensor starts, IntegerSequence(context, Dtype::kI64,
                                                       layout.count(), 0, 1));
  ABSL_ASSIGN_OR_RETURN(starts,
                        PositionsIn(context, layout, std::move(starts)));
  ABSL_ASSIGN_OR_RETURN(
      selection.listed,
      Evaluate(context, Expression(std::move(selection.listed)) +
                            starts.View(Layout::RowMajor(layout.shape))));
  return selection;
}

void VisitView(const Layout& view, VisitRun visit) {
  if (view.count() == 0) return;
  const Layout runs = Ascending(view).Coalesced();
  const int64_t length = runs.strides.back() == 1 ? runs.shape.back() : 1;
  for (int64_t i = 0, count = runs.count(); i < count; i += length) {
    visit(runs.PositionOf(i), length);
  }
}

void VisitSelected(const Selection& selection, VisitRun visit) {
  const int64_t count = CountOf(selection.shape());
  if (count == 0) return;
  const Selection nested = NestedByStride(selection);
  const Runs runs(nested);
  runs.ForEach(0, count, [&](int64_t, int64_t at, int64_t length) {
    if (runs.stride() == 1) return visit(at, length);
    for (int64_t i = 0; i < length; ++i) {
      visit(at + i * runs.stride(), 1);
    }
  });
}

absl::StatusOr<Tensor> Gather(const Context& context, const Tensor& tensor,
                              const Selection& selection) {
  ABSL_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(context, tensor.dtype(),
                                                        selection.shape()));
  if (result.count() == 0) return result;
  ShareStrings(tensor, result);
  if (selection.inner.contiguous() &&
      selection.inner.count() * SizeOf(tensor.dtype()) <= kLargestItem) {
    ABSL_RETURN_IF_ERROR(GatherItems(context, tensor, selection, result));
    return result;
  }
  const Runs runs(selection);
  const bool rows = runs.stride() == 1 && runs.length() > 1;
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {result.count(), runs.cost_each()}, [&](int, int64_t begin, int64_t end) {
        if (rows) return GatherRows(runs, tensor, result, begin, end);
        VisitSize(tensor.dtype(), [&]<typename T>() {
          runs.ForEach(begin, end,
                       [from = tensor.data<T>(), to = result.mutable_data<T>(),
                        stride = runs.stride()](int64_t number, int64_t at,
                                                int64_t length) {
                         CopyRun(from + at, stride, to + number, 1, length);
                       });
        });
      }));
  return result;
}

absl::StatusOr<Tensor> Take(const Context& context, const Tensor& tensor,
                            const Tensor& indices, int axis) {
  ABSL_ASSIGN_OR_RETURN(const Selection selection,
                        SelectSlices(context, tensor.layout(), indices, axis));
  return Gather(context, tensor, selection);
}

absl::StatusOr<Tensor> TakeAlongAxis(const Context& context,
                                     const Tensor& tensor,
                                     const Tensor& indices, int axis) {
  ABSL_ASSIGN_OR_RETURN(
      const Selection selection,
      SelectAlongAxis(context, tensor.layout(), indices, axis));
  return Gather(context, tensor, selection);
}

absl::StatusOr<Edit> Scatter(const Context& context, const TensorType& target,
                             Selection selection, Tensor values,
                             Combine combine) {
  const Shape shape = selection.shape();
  if (!BroadcastsTo(values.shape(), shape)) {
    return Error(
        Reason::kShapeMismatch, "values of shape ", ShapeText(values.shape()),
        " do not broadcast to the selection's shape ", ShapeText(shape));
  }
  if (CountOf(shape) == 0) {
    return Edit{target.shape, false,
                [](const Context&, const Tensor&) { return absl::OkStatus(); }};
  }
  ABSL_ASSIGN_OR_RETURN(values,
                        ValuesToWrite(context, std::move(values),
                                      {target.dtype, selection.shape()}));
  // An edit cannot be cancelled, so its work must be bounded by memory that
  // exists: the target's, the positions', or else that of the values.
  const int64_t bound = std::max(target.count(), selection.listed.count());
  if (values.count() > 1 || CountOf(shape) > bound) {
    ABSL_ASSIGN_OR_RETURN(
        values,
        Contiguous(context, values.View(values.layout().BroadcastTo(shape))));
  }
  if (combine == Combine::kAdd) {
    ABSL_ASSIGN_OR_RETURN(
        std::optional<Edit> edit, VisitDtype(target.dtype, [&]<typename T>() {
          return AddWidely<T>(context, target.shape, selection, values);
        }));
    if (edit) return *std::move(edit);
  }
  const int64_t text_bytes = HeldTextBytes(values);
  return Edit{target.shape, true,
              [scatter = ChooseScatter(target.dtype, combine), selection,
               values = std::move(values)](const Context& context,
                                           const Tensor& target) {
                ShareStrings(values, target);
                return scatter(context, selection, values, target);
              },
              [selection = std::move(selection)](VisitRun visit) {
                VisitSelected(selection, visit);
              },
              text_bytes};
}

}  // namespace tensord::kernels
