#include "core/kernels/nn/resample.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/copy/memory_order.h"
#include "core/kernels/elementwise/expression_layout.h"
#include "core/kernels/matmul/gemm.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// The most elements that pass from one axis to the next within a thread's
// cache.
constexpr int64_t kCachedElements = 1 << 15;
// The most work, of about a millisecond, that is taken through all axes at
// once.
constexpr int64_t kLongestTask = 1 << 22;

// One axis of tensors that lie densely in one order, as [outer, axis, inner].
struct Pass {
  int64_t outer = 1;
  int64_t before = 0;  // The axis's extent.
  int64_t after = 0;
  int64_t inner = 1;
  int64_t cost = 0;  // Of a run of the result.
  std::shared_ptr<Buffer> table;

  const Taps& taps(int64_t position) const {
    return table->as<Taps>()[position];
  }
  int64_t runs() const { return CeilDivide(inner, kRun); }
  int64_t lines() const { return outer * after; }

  TapLines Lines(Dtype dtype, bool maximum) const {
    return {dtype, maximum, table->as<Taps>(), before, after, inner};
  }
};

absl::StatusOr<Pass> PlanPass(const Context& context, ShapeView shape,
                              const Axes& order, const ResampledAxis& axis) {
  Pass pass = {.before = shape[axis.axis], .after = axis.extent};
  int64_t* side = &pass.outer;
  for (const int other : order) {
    if (other == axis.axis) {
      side = &pass.inner;
    } else {
      *side *= shape[other];
    }
  }
  pass.cost = SaturatingMultiply(std::min(axis.most_taps, pass.before) + 1,
                                 std::min(pass.inner, kRun) + 4);
  ABSL_ASSIGN_OR_RETURN(pass.table, context.Allocate(SaturatingMultiply(
                                        pass.after, sizeof(Taps))));
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {pass.after, 32}, [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          pass.table->as<Taps>()[i] = axis.taps(i);
        }
      }));
  return pass;
}

// In these, the taps of the run's first element lie `gap` apart from `from` on.

template <typename T>
void GiveToMaxima(const T* gradient, const T* from, int64_t gap,
                  const Taps& taps, int64_t count, T* to) {
  for (int64_t j = 0; j < count && taps.count > 0; ++j) {
    int64_t best = j;
    for (int64_t i = 1; i < taps.count; ++i) {
      if (Beats(from[i * gap + j], from[best])) best = i * gap + j;
    }
    to[best] += gradient[j];
  }
}

template <typename T>
void GiveToSums(const T* gradient, int64_t gap, const Taps& taps, int64_t count,
                T* to) {
  for (int64_t i = 0; i < taps.count; ++i, to += gap) {
    const auto weight = static_cast<T>(taps.WeightOf(i) / taps.divisor);
    for (int64_t j = 0; j < count; ++j) to[j] += weight * gradient[j];
  }
}

absl::StatusOr<Tensor> ResampleAxis(const Context& context, const Tensor& x,
                                    const Axes& order, bool maximum,
                                    const ResampledAxis& axis) {
  Shape shape = x.shape();
  shape[axis.axis] = axis.extent;
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        AllocateInOrder(context, x.dtype(), shape, order));
  if (result.count() == 0) return result;
  ABSL_ASSIGN_OR_RETURN(const Pass pass,
                        PlanPass(context, x.shape(), order, axis));
  const TapLines lines = pass.Lines(x.dtype(), maximum);
  std::byte* const to = result.mutable_data();
  const int64_t size = SizeOf(x.dtype());
  const int64_t runs = pass.runs();
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {pass.lines() * runs, pass.cost}, [&](int, int64_t begin, int64_t end) {
        if (runs == 1) {
          return CombineTaps(lines, x.data(), begin, end, pass.inner,
                             to + begin * pass.inner * size);
        }
        for (int64_t task = begin; task < end; ++task) {
          const int64_t line = task / runs;
          const int64_t first = task % runs * kRun;
          CombineTaps(lines, x.data() + first * size, line, line + 1,
                      std::min(kRun, pass.inner - first),
                      to + (line * pass.inner + first) * size);
        }
      }));
  return result;
}

bool Grows(ShapeView shape, const Resampling& how) {
  return std::ranges::any_of(how.axes, [&](const ResampledAxis& axis) {
    return axis.extent > shape[axis.axis];
  });
}

// Whether the axes lie in memory in their order. Then a line of the first pass
// holds all that the others need for their part of the result.
bool Nests(const Axes& order, const Resampling& how) {
  auto place = order.begin();
  return std::ranges::all_of(how.axes, [&](const ResampledAxis& axis) {
    place = std::find(place, order.end(), axis.axis);
    return place != order.end() && axis.extent > 0;
  });
}

// Takes a few lines of the first pass at a time through all the others, so that
// only the result goes to memory. The axes must nest, and none may grow. Gives
// nothing if the lines are too long or too few for that.
absl::StatusOr<std::optional<Tensor>> ResampleInCache(const Context& context,
                                                      const Tensor& x,
                                                      const Axes& order,
                                                      const Resampling& how) {
  absl::InlinedVector<Pass, 3> passes;
  Shape shape = x.shape();
  int64_t cost = 0;  // Of all passes, for a line of the first.
  for (const ResampledAxis& axis : how.axes) {
    ABSL_ASSIGN_OR_RETURN(Pass pass, PlanPass(context, shape, order, axis));
    passes.push_back(pass);
    shape[axis.axis] = axis.extent;
    cost = SaturatingAdd(
        cost, SaturatingMultiply(
                  pass.cost, pass.runs() * pass.lines() / passes[0].lines()));
  }
  const Pass& first = passes[0];
  if (first.inner > kCachedElements || cost > kLongestTask ||
      first.lines() < 2 * context.pool().threads()) {
    return std::nullopt;
  }
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        AllocateInOrder(context, x.dtype(), shape, order));
  const Work work = {first.lines(), cost};
  const int64_t each = std::min(CeilDivide(4 * kRun, first.inner), work.count);
  const int64_t size = SizeOf(x.dtype());
  const int64_t half = RoundUp(each * first.inner * size, Buffer::kAlignment);
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> scratch,
                        context.Allocate(2 * half * context.Workers(work)));
  std::byte* const results = result.mutable_data();
  const int64_t line_bytes = result.bytes() / work.count;
  ABSL_RETURN_IF_ERROR(context.ParallelFor(work, [&](int worker, int64_t begin,
                                                     int64_t end) {
    for (int64_t line = begin; line < end; line += each) {
      const int64_t count = std::min(each, end - line);
      const std::byte* from = x.data();
      for (int i = 0; i < std::ssize(passes); ++i) {
        const Pass& pass = passes[i];
        std::byte* const to = &pass == &passes.back()
                                  ? results + line * line_bytes
                                  : scratch->data() + (2 * worker + i) * half;
        const int64_t start = i == 0 ? line : 0;
        CombineTaps(pass.Lines(x.dtype(), how.maximum), from, start,
                    start + count * (pass.lines() / work.count), pass.inner,
                    to);
        from = to;
      }
    }
  }));
  return result;
}

// `x` is what the pass read, and is needed only for a maximum.
absl::StatusOr<Tensor> AxisGradient(const Context& context,
                                    const Tensor& gradient, const Tensor* x,
                                    int64_t extent, const Axes& order,
                                    const ResampledAxis& axis) {
  Shape shape = gradient.shape();
  shape[axis.axis] = extent;
  // Terms are added to an element one by one, so many of them need f64.
  constexpr int64_t kMostTerms = 1024;
  if (gradient.dtype() == Dtype::kF32 && x == nullptr &&
      axis.extent / extent > kMostTerms) {
    ABSL_ASSIGN_OR_RETURN(
        Tensor wide,
        EvaluateInOrder(context, Cast(gradient, Dtype::kF64), order));
    ABSL_ASSIGN_OR_RETURN(
        wide, AxisGradient(context, wide, nullptr, extent, order, axis));
    return EvaluateInOrder(context, Cast(wide, Dtype::kF32), order);
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor zeros,
                        Full(context, gradient.dtype(), shape, Scalar(0)));
  Tensor result = zeros.View(LayoutInOrder(shape, order));
  if (gradient.count() == 0) return result;
  ABSL_ASSIGN_OR_RETURN(const Pass pass, PlanPass(context, shape, order, axis));
  ABSL_RETURN_IF_ERROR(VisitComputeDtype(gradient.dtype(), [&]<typename T>() {
    T* const data = result.mutable_data<T>();
    const int64_t between_checks = 1 + (1 << 20) / pass.cost;
    // Windows overlap, so one task takes all of those along a line.
    return context.ParallelFor(
        {pass.outer * pass.runs(), SaturatingMultiply(pass.cost, pass.after)},
        [&](int, int64_t begin, int64_t end) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t outer = task / pass.runs();
            const int64_t first = task % pass.runs() * kRun;
            const int64_t count = std::min(kRun, pass.inner - first);
            for (int64_t i = 0; i < pass.after; ++i) {
              if ((i + 1) % between_checks == 0 &&
                  !context.CheckCancelled().ok()) {
                return;
              }
              const Taps& taps = pass.taps(i);
              const T* const from = gradient.data<T>() +
                                    (outer * pass.after + i) * pass.inner +
                                    first;
              const int64_t at =
                  (outer * pass.before + taps.first) * pass.inner + first;
              const int64_t gap = taps.step * pass.inner;
              if (x != nullptr) {
                GiveToMaxima(from, x->data<T>() + at, gap, taps, count,
                             data + at);
              } else {
                GiveToSums(from, gap, taps, count, data + at);
              }
            }
          }
        });
  }));
  return result;
}

}  // namespace

absl::StatusOr<Tensor> Resample(const Context& context, Tensor x,
                                const Resampling& how) {
  const Axes order = MemoryOrder(x.layout());
  ABSL_ASSIGN_OR_RETURN(x, InOrder(context, x, order));
  const bool grows = Grows(x.shape(), how);
  if (how.axes.size() > 1 && x.count() > 0 && !grows && Nests(order, how)) {
    ABSL_ASSIGN_OR_RETURN(std::optional<Tensor> result,
                          ResampleInCache(context, x, order, how));
    if (result) return *std::move(result);
  }
  // A pass along the last axis may have nothing to fill its vectors with, so it
  // runs when the tensor is smallest.
  auto axes = how.axes;
  if (grows) std::ranges::reverse(axes);
  for (const ResampledAxis& axis : axes) {
    ABSL_ASSIGN_OR_RETURN(x,
                          ResampleAxis(context, x, order, how.maximum, axis));
  }
  return x;
}

// Maxima are taken along the last axis first, so that the first maximum of the
// first line that has one wins.
absl::StatusOr<Tensor> ResampleGradient(const Context& context, Tensor gradient,
                                        const Tensor& x,
                                        const Resampling& how) {
  const Axes order = MemoryOrder(x.layout());
  const int count = std::ssize(how.axes);
  Tensors read(count);  // By the pass along each axis.
  if (how.maximum) {
    ABSL_ASSIGN_OR_RETURN(read.back(), InOrder(context, x, order));
    for (int i = count - 1; i > 0; --i) {
      ABSL_ASSIGN_OR_RETURN(read[i - 1], ResampleAxis(context, read[i], order,
                                                      true, how.axes[i]));
    }
  }
  ABSL_ASSIGN_OR_RETURN(gradient, InOrder(context, gradient, order));
  for (int i = 0; i < count; ++i) {
    ABSL_ASSIGN_OR_RETURN(
        gradient,
        AxisGradient(context, gradient, how.maximum ? &read[i] : nullptr,
                     x.shape()[how.axes[i].axis], order, how.axes[i]));
  }
  return gradient;
}

}  // namespace tensord::kernels
