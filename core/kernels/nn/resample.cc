#include "core/kernels/nn/resample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/copy/memory_order.h"
#include "core/kernels/elementwise/expression_layout.h"
#include "core/kernels/matmul/gemm.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// The most adjacent elements that are worked on at a time.
constexpr int64_t kRun = 512;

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

// Whether `x` replaces the maximum so far.
template <typename T>
bool Beats(T x, T highest) {
  return x > highest || std::isnan(x);
}

double WeightOf(const Taps& taps, int64_t i) {
  return i == taps.count - 1 ? taps.last_weight : taps.weight;
}

// In these, the taps of the run's first element lie `gap` apart from `from` on.

template <typename T>
void TakeMaxima(const T* from, int64_t gap, const Taps& taps, int64_t count,
                T* __restrict to) {
  std::fill_n(to, count, -std::numeric_limits<T>::infinity());
  for (int64_t i = 0; i < taps.count; ++i, from += gap) {
    for (int64_t j = 0; j < count; ++j) {
      to[j] = Beats(from[j], to[j]) ? from[j] : to[j];
    }
  }
}

template <typename T>
void TakeSums(const T* from, int64_t gap, const Taps& taps, int64_t count,
              T* to) {
  std::array<double, kRun> sums;  // In f64, since a window may be long.
  std::fill_n(sums.begin(), count, taps.count > 0 ? -0.0 : 0.0);
  for (int64_t i = 0; i < taps.count; ++i, from += gap) {
    const double weight = WeightOf(taps, i);
    for (int64_t j = 0; j < count; ++j) sums[j] += weight * from[j];
  }
  for (int64_t j = 0; j < count; ++j) to[j] = sums[j] / taps.divisor;
}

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
    const auto weight = static_cast<T>(WeightOf(taps, i) / taps.divisor);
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
  ABSL_RETURN_IF_ERROR(VisitComputeDtype(x.dtype(), [&]<typename T>() {
    T* const data = result.mutable_data<T>();
    const int64_t runs = pass.runs();
    return context.ParallelFor(
        {pass.outer * pass.after * runs, pass.cost},
        [&](int, int64_t begin, int64_t end) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t line = task / runs;
            const int64_t first = task % runs * kRun;
            const Taps& taps = pass.taps(line % pass.after);
            const int64_t source = line / pass.after * pass.before + taps.first;
            (maximum ? TakeMaxima<T>
                     : TakeSums<T>)(x.data<T>() + source * pass.inner + first,
                                    taps.step * pass.inner, taps,
                                    std::min(kRun, pass.inner - first),
                                    data + line * pass.inner + first);
          }
        });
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

// The last axis comes first, so that the first maximum of the first line that
// has one wins.
absl::StatusOr<Tensor> Resample(const Context& context, Tensor x,
                                const Resampling& how) {
  const Axes order = MemoryOrder(x.layout());
  ABSL_ASSIGN_OR_RETURN(x, InOrder(context, x, order));
  for (auto axis = how.axes.rbegin(); axis != how.axes.rend(); ++axis) {
    ABSL_ASSIGN_OR_RETURN(x,
                          ResampleAxis(context, x, order, how.maximum, *axis));
  }
  return x;
}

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
