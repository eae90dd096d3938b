#include "core/kernels/fft/long_lines.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <optional>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/fft/fft_plan.h"
#include "core/kernels/fft/panels.h"
#include "core/kernels/fft/roots.h"
#include "core/runtime/rounding.h"

// Below TransformLongLines, lines are the rows of a matrix.

namespace tensord::kernels {
namespace {

// `count` positions along the last axis, from `first` on.
Tensor Part(const Tensor& lines, int64_t first, int64_t count,
            int64_t step = 1) {
  return lines.View(
      lines.layout().Sliced(lines.rank() - 1, first, count, step));
}

// A contiguous copy, with zeros up to `extent`.
absl::StatusOr<Tensor> Padded(const Context& context, const Tensor& lines,
                              int64_t extent) {
  Shape shape = lines.shape();
  const int64_t given = std::exchange(shape.back(), extent);
  ABSL_ASSIGN_OR_RETURN(Tensor padded,
                        Tensor::Allocate(context, lines.dtype(), shape));
  ABSL_RETURN_IF_ERROR(Copy(context, lines, Part(padded, 0, given)));
  if (given == extent) return padded;
  ABSL_ASSIGN_OR_RETURN(const Tensor zero,
                        Tensor::Of(context, lines.dtype(), Scalar(0)));
  ABSL_RETURN_IF_ERROR(
      Copy(context, zero, Part(padded, given, extent - given)));
  return padded;
}

// Contiguous real lines of even extent and offset, as complex ones.
Tensor InPairs(const Tensor& lines) {
  Layout pairs = Layout::RowMajor({lines.shape()[0], lines.shape()[1] / 2});
  pairs.offset = lines.layout().offset / 2;
  return {Promote(lines.dtype(), Dtype::kC64), pairs, lines.buffer()};
}

// The height of the squarest matrix of `length` elements, if it suits panels.
std::optional<int64_t> HeightOf(int64_t length) {
  constexpr int64_t kMostLanes = 16;
  auto height = static_cast<int64_t>(std::sqrt(length));
  while (length % height != 0) --height;
  // With small prime factors alone, it is never further from square than this.
  const int64_t widest = std::max(kLongestPanel, height * kMaxRadix);
  if (height < kMostLanes || length / height > widest) return std::nullopt;
  return height;
}

// The complex transform of a length that has a HeightOf.
template <typename T>
class FourSteps {
 public:
  static absl::StatusOr<FourSteps> Make(const Context& context, int64_t length,
                                        bool inverse, double scale) {
    FourSteps steps;
    const int64_t height = *HeightOf(length);
    ABSL_ASSIGN_OR_RETURN(
        steps.first_,
        FftPlan<T>::Make(context, {.length = height, .inverse = inverse}));
    ABSL_ASSIGN_OR_RETURN(steps.second_,
                          FftPlan<T>::Make(context, {.length = length / height,
                                                     .inverse = inverse,
                                                     .scale = scale}));
    ABSL_RETURN_IF_ERROR(steps.PlanTwist(context));
    return steps;
  }

  absl::Status Run(const Context& context, const Tensor& from,
                   const Tensor& to) const {
    const auto matrices = [](const Tensor& lines, int64_t rows) {
      const int64_t columns = lines.shape()[1] / rows;
      return lines.View(
          *lines.layout().Reshaped({lines.shape()[0], rows, columns}));
    };
    const Tensor between = matrices(to, width());
    const Layout& factors = twist_.factors.layout();
    const Twist twist{twist_.factors.View(factors.BroadcastTo(
                          {to.shape()[0], width(), factors.shape.back()})),
                      twist_.bits};
    ABSL_RETURN_IF_ERROR(TransformLines(context, first_,
                                        Transposed(matrices(from, height())),
                                        between, &twist));
    return TransformLines(context, second_, Transposed(between),
                          Transposed(between));
  }

 private:
  int64_t height() const { return first_.transform.length; }
  int64_t width() const { return second_.transform.length; }

  // Result k of column j is multiplied by root j k.
  absl::Status PlanTwist(const Context& context) {
    const int bits = std::bit_width(static_cast<uint64_t>(height())) / 2;
    const int64_t fine = int64_t{1} << bits;
    const int64_t count = fine + CeilDivide(height(), fine);
    ABSL_ASSIGN_OR_RETURN(const RootsOfUnity roots,
                          RootsOfUnity::Make(context, height() * width(),
                                             first_.transform.inverse));
    ABSL_ASSIGN_OR_RETURN(
        const Tensor factors,
        Tensor::Allocate(context, kDtypeOf<std::complex<T>>, {count, width()}));
    twist_ = {Transposed(factors), bits};
    auto* const out = factors.mutable_data<std::complex<T>>();
    return context.ParallelFor(
        {count, 4 * width()}, [&](int, int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t k = i < fine ? i : (i - fine) * fine;
            for (int64_t j = 0; j < width(); ++j) {
              out[i * width() + j] = roots[j * k];
            }
          }
        });
  }

  FftPlan<T> first_;
  FftPlan<T> second_;
  Twist twist_;
};

// The complex transform of a transform's points().
template <typename T>
class LongPlan {
 public:
  static absl::StatusOr<LongPlan> Make(const Context& context,
                                       const Transform& transform) {
    LongPlan plan;
    const int64_t n = transform.points();
    if (HeightOf(n)) {
      ABSL_ASSIGN_OR_RETURN(
          plan.steps_,
          FourSteps<T>::Make(context, n, transform.inverse, transform.scale));
      return plan;
    }
    ABSL_ASSIGN_OR_RETURN(const Chirp chirp,
                          Chirp::Make<T>(context, n, transform.inverse));
    const int64_t room = chirp.taps.count();
    ABSL_ASSIGN_OR_RETURN(plan.steps_,
                          FourSteps<T>::Make(context, room, false, 1));
    ABSL_ASSIGN_OR_RETURN(
        plan.back_, FourSteps<T>::Make(context, room, true, transform.scale));
    plan.chirp_ = chirp.chirp;
    ABSL_ASSIGN_OR_RETURN(
        plan.filter_, Apply(context, plan.steps_,
                            chirp.taps.View(chirp.taps.layout().Expanded(0))));
    return plan;
  }

  absl::Status Run(const Context& context, const Tensor& from,
                   const Tensor& to) const {
    if (!back_) return steps_.Run(context, from, to);
    ABSL_ASSIGN_OR_RETURN(Tensor x,
                          Evaluate(context, Expression(from) * chirp_));
    ABSL_ASSIGN_OR_RETURN(x, Padded(context, x, filter_.count()));
    ABSL_ASSIGN_OR_RETURN(x, Apply(context, steps_, x));
    ABSL_ASSIGN_OR_RETURN(
        x, Evaluate(context, Expression(std::move(x)) * filter_));
    ABSL_ASSIGN_OR_RETURN(x, Apply(context, *back_, x));
    ABSL_ASSIGN_OR_RETURN(
        x, Evaluate(context, Expression(Part(x, 0, chirp_.count())) * chirp_));
    return Copy(context, x, to);
  }

  // Runs `plan` into a new tensor.
  template <typename Plan>
  static absl::StatusOr<Tensor> Apply(const Context& context, const Plan& plan,
                                      const Tensor& from) {
    ABSL_ASSIGN_OR_RETURN(
        Tensor to,
        Tensor::Allocate(context, kDtypeOf<std::complex<T>>, from.shape()));
    ABSL_RETURN_IF_ERROR(plan.Run(context, from, to));
    return to;
  }

 private:
  FourSteps<T> steps_;
  // For Bluestein's method alone.
  std::optional<FourSteps<T>> back_;
  Tensor chirp_;
  Tensor filter_;
};

// Converts the frequencies of a halved transform, as MirrorFrequencies does.
template <typename T>
absl::Status MirrorLines(const Context& context, const Transform& transform,
                         const Tensor& from, const Tensor& to) {
  using Complex = std::complex<T>;
  constexpr int64_t kRun = 512;
  ABSL_ASSIGN_OR_RETURN(
      const RootsOfUnity roots,
      RootsOfUnity::Make(context, transform.length, transform.inverse));
  std::array<Complex, kRun> near;
  for (int64_t j = 0; j < kRun; ++j) near[j] = roots[j];
  const int64_t points = transform.points();
  const int64_t runs = CeilDivide(points / 2, kRun);
  const Complex* const sources = from.data<Complex>();
  Complex* const targets = to.mutable_data<Complex>();
  const auto convert_ends = [&](const Complex* x, Complex* y) {
    const T first = x[0].real();
    if (transform.form == Transform::kToReal) {
      y[0] = {first + x[points].real(), first - x[points].real()};
    } else {
      y[points] = first - x[0].imag();
      y[0] = first + x[0].imag();
    }
  };
  return context.ParallelFor(
      {from.shape()[0] * runs, 4 * kRun}, [&](int, int64_t begin, int64_t end) {
        for (int64_t item = begin; item < end; ++item) {
          const Complex* const x = sources + item / runs * from.strides()[0];
          Complex* const y = targets + item / runs * to.strides()[0];
          const int64_t first = 1 + item % runs * kRun;
          if (first == 1) convert_ends(x, y);
          MirrorFrequencies<T>(
              transform,
              {x, y, first, std::min(kRun, points / 2 + 1 - first),
               Complex(MirrorFactor(transform, roots[first])), near.data()});
        }
      });
}

// Clears the imaginary part of each line's first frequency.
template <typename T>
void MakeFirstReal(const Tensor& lines) {
  auto* const data = lines.mutable_data<std::complex<T>>();
  for (int64_t i = 0; i < lines.shape()[0]; ++i) {
    data[i * lines.strides()[0]].imag(0);
  }
}

template <typename T>
absl::Status FromReal(const Context& context, const Transform& transform,
                      const LongPlan<T>& plan, const Tensor& from,
                      const Tensor& to) {
  if (transform.halves()) {
    ABSL_RETURN_IF_ERROR(
        plan.Run(context, InPairs(from), Part(to, 0, transform.points())));
    return MirrorLines<T>(context, transform, to, to);
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor all,
                        LongPlan<T>::Apply(context, plan, from));
  MakeFirstReal<T>(all);
  return Copy(context, Part(all, 0, transform.result_extent()), to);
}

template <typename T>
absl::Status ToReal(const Context& context, const Transform& transform,
                    const LongPlan<T>& plan, const Tensor& from,
                    const Tensor& to) {
  const int64_t points = transform.points();
  ABSL_ASSIGN_OR_RETURN(Tensor x, Tensor::Allocate(context, from.dtype(),
                                                   {from.shape()[0], points}));
  if (transform.halves()) {
    ABSL_RETURN_IF_ERROR(MirrorLines<T>(context, transform, from, x));
    return plan.Run(context, x, InPairs(to));
  }
  const int64_t half = points / 2;
  ABSL_RETURN_IF_ERROR(Copy(context, from, Part(x, 0, half + 1)));
  MakeFirstReal<T>(x);
  ABSL_ASSIGN_OR_RETURN(const Tensor opposites,
                        Evaluate(context, Call("conj", {Part(from, 1, half)})));
  ABSL_RETURN_IF_ERROR(Copy(context, opposites, Part(x, points - 1, half, -1)));
  ABSL_ASSIGN_OR_RETURN(x, LongPlan<T>::Apply(context, plan, x));
  const Tensor parts(to.dtype(), Layout::RowMajor({x.shape()[0], 2 * points}),
                     x.buffer());
  return Copy(context, Part(parts, 0, points, 2), to);
}

}  // namespace

template <typename T>
absl::Status TransformLongLines(const Context& context,
                                const Transform& transform, const Tensor& from,
                                const Tensor& to) {
  // So few lines at a time that each pass finds them in the cache.
  constexpr int64_t kBytesPerThread = 2 << 20;
  ABSL_ASSIGN_OR_RETURN(const auto plan, LongPlan<T>::Make(context, transform));
  const int64_t extent = transform.input_extent();
  Tensor x = from;
  if (!x.contiguous() || x.shape().back() < extent ||
      (!IsComplex(x.dtype()) && x.layout().offset % 2 != 0)) {
    ABSL_ASSIGN_OR_RETURN(x, Padded(context, from, extent));
  }
  const int64_t count = x.count() / extent;
  const int64_t at_once = CeilDivide(kBytesPerThread * context.pool().threads(),
                                     transform.points() * 2 * sizeof(T));
  const auto run =
      transform.form == Transform::kFromReal ? FromReal<T> : ToReal<T>;
  for (int64_t first = 0; first < count; first += at_once) {
    const auto some = [&](const Tensor& lines) {
      return lines.View(
          lines.layout()
              .Reshaped({count, lines.shape().back()})
              ->Sliced(0, first, std::min(at_once, count - first)));
    };
    ABSL_RETURN_IF_ERROR(
        transform.form == Transform::kComplex
            ? plan.Run(context, some(x), some(to))
            : run(context, transform, plan, some(x), some(to)));
  }
  return absl::OkStatus();
}

template absl::Status TransformLongLines<float>(const Context&,
                                                const Transform&, const Tensor&,
                                                const Tensor&);
template absl::Status TransformLongLines<double>(const Context&,
                                                 const Transform&,
                                                 const Tensor&, const Tensor&);

}  // namespace tensord::kernels
