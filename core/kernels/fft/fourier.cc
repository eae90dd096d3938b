#include "core/kernels/fft/fourier.h"

#include <algorithm>
#include <array>
#include <bit>
#include <complex>
#include <cstdint>
#include <memory>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/fft/fft_plan.h"
#include "core/kernels/simd/target.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// Lines are transformed side by side, one to a SIMD lane, as long as they fit
// the L2 cache together.
constexpr int64_t kMaxWidth = 16;
constexpr int64_t kGroupBytes = 512 << 10;

// Where each line along `axis` begins.
Layout LinesOf(const Tensor& tensor, int axis) {
  Layout lines = tensor.layout().Selected(axis, 0);
  lines.offset = 0;
  return lines.Coalesced();
}

// A real transform of even length is a complex one of half the length, on the
// samples taken in pairs.
bool Halves(const Transform& transform) {
  return transform.form != Transform::kComplex && transform.length % 2 == 0;
}

// One line of the input and of the result. The plan transforms forward only:
// the inverse is the conjugate of the transform of the conjugate.
template <typename T>
class Line {
 public:
  using Complex = std::complex<T>;

  // If Halves(transform), `roots` has the first half of those of its length.
  Line(const Transform& transform, const Tensor& x, const Tensor& result,
       const Complex* roots)
      : transform_(transform),
        halves_(Halves(transform)),
        half_(transform.length / 2),
        x_(x.data()),
        result_(result.mutable_data()),
        extent_(x.shape()[transform.axis]),
        x_stride_(x.strides()[transform.axis]),
        result_stride_(result.strides()[transform.axis]),
        roots_(roots),
        scale_(transform.scale),
        sign_(transform.inverse ? -1 : 1) {}

  // Number `j` of the plan's input, for the line that begins at `start`.
  Complex Load(int64_t start, int64_t j) const {
    const auto real = [&](int64_t i) { return Read<T>(start, i); };
    const auto complex = [&](int64_t i) {
      const auto value = Read<Complex>(start, i);
      return Complex(value.real(), sign_ * value.imag());
    };
    if (transform_.form == Transform::kComplex) return complex(j);
    if (transform_.form == Transform::kFromReal) {
      return halves_ ? Complex(real(2 * j), real(2 * j + 1)) : real(j);
    }
    if (!halves_) {
      if (j == 0) return complex(0).real();
      return j <= half_ ? complex(j)
                        : std::conj(complex(transform_.length - j));
    }
    const Complex own = complex(j);
    const Complex mirror = std::conj(complex(half_ - j));
    if (j == 0) return {own.real() + mirror.real(), own.real() - mirror.real()};
    const Complex odd = Times(roots_[j], own - mirror);
    return own + mirror + Complex(-odd.imag(), odd.real());
  }

  // Writes element `j` of the line that begins at `start`, from get(i), the
  // plan's output.
  template <typename Get>
  void Store(int64_t start, int64_t j, Get get) const {
    if (transform_.form == Transform::kToReal) {
      const Complex pair = get(halves_ ? j / 2 : j);
      const T value = halves_ && j % 2 == 1 ? pair.imag() : pair.real();
      return Write(start, j, value * scale_);
    }
    const Complex value =
        transform_.form == Transform::kComplex ? get(j) : OfReal(j, get);
    // Adding 0 keeps the conjugate of a real number from showing as -0i.
    Write(start, j, Complex(value.real(), sign_ * value.imag() + 0) * scale_);
  }

 private:
  // Frequency `j` of a real signal.
  template <typename Get>
  Complex OfReal(int64_t j, Get get) const {
    if (!halves_) return j == 0 ? get(0).real() : get(j);
    if (j == 0) return get(0).real() + get(0).imag();
    if (j == half_) return get(0).real() - get(0).imag();
    const Complex own = get(j) * T{0.5};
    const Complex mirror = std::conj(get(half_ - j)) * T{0.5};
    const Complex odd = Times(roots_[j], own - mirror);
    return own + mirror + Complex(odd.imag(), -odd.real());
  }

  template <typename Element>
  Element Read(int64_t start, int64_t j) const {
    if (j >= extent_) return 0;
    return reinterpret_cast<const Element*>(x_)[start + j * x_stride_];
  }

  template <typename Element>
  void Write(int64_t start, int64_t j, Element value) const {
    reinterpret_cast<Element*>(result_)[start + j * result_stride_] = value;
  }

  const Transform transform_;
  const bool halves_;
  const int64_t half_;
  const std::byte* const x_;
  std::byte* const result_;
  const int64_t extent_;
  const int64_t x_stride_;
  const int64_t result_stride_;
  const Complex* const roots_;
  const T scale_;
  const T sign_;
};

// Calls visit(start, j, q) for `count` positions j of each of `width` lines,
// from line `first` on. A few positions of every line come before the next few,
// which uses whole cache lines whichever way the lines lie. It stops early once
// the request is cancelled.
template <typename Visit>
void ForEachElement(const Context& context, const Layout& lines, int64_t first,
                    int64_t width, int64_t count, Visit visit) {
  constexpr int64_t kBetweenChecks = 1 << 16;
  const int64_t run = width == 1 ? kBetweenChecks : 8;
  std::array<int64_t, kMaxWidth> starts;
  for (int64_t q = 0; q < width; ++q) {
    starts[q] = lines.rank() == 1 ? (first + q) * lines.strides[0]
                                  : lines.PositionOf(first + q);
  }
  for (int64_t begin = 0; begin < count; begin += run) {
    if (count > kBetweenChecks && !context.CheckCancelled().ok()) return;
    const int64_t end = std::min(begin + run, count);
    for (int64_t q = 0; q < width; ++q) {
      for (int64_t j = begin; j < end; ++j) visit(starts[q], j, q);
    }
  }
}

template <typename T>
absl::Status TransformLines(const Context& context, const Tensor& x,
                            const Transform& transform, const Tensor& result) {
  const int64_t n = transform.length;
  const int64_t points = Halves(transform) ? n / 2 : n;
  ABSL_ASSIGN_OR_RETURN(const auto plan, FftPlan<T>::Make(context, points));
  std::shared_ptr<Buffer> roots;
  if (Halves(transform)) {
    ABSL_ASSIGN_OR_RETURN(roots, RootsOfUnity<T>(context, n, points));
  }
  const Line<T> line(transform, x, result,
                     roots ? roots->as<std::complex<T>>() : nullptr);
  const Layout inputs = LinesOf(x, transform.axis);
  const Layout outputs = LinesOf(result, transform.axis);
  const int64_t count = inputs.count();

  const uint64_t fitting = kGroupBytes / (4 * sizeof(T) * plan.room());
  const int64_t group = std::clamp<int64_t>(std::bit_floor(fitting), 1,
                                            std::min(count, kMaxWidth));
  // An odd number of cache lines apart, the four arrays do not contend for
  // sets.
  constexpr int64_t kCacheLine = Buffer::kAlignment / sizeof(T);
  const int64_t array =
      RoundUp(plan.room() * group, 2 * kCacheLine) + 17 * kCacheLine;
  const Work work{CeilDivide(count, group),
                  array * std::bit_width(static_cast<uint64_t>(n))};
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<Buffer> scratch,
      context.Allocate(4 * array * sizeof(T) * context.Workers(work)));
  context.Explain("fft: Highway ", InstructionSet(),
                  plan.convolves() ? " Bluestein" : " Stockham");

  ABSL_RETURN_IF_ERROR(context.ParallelFor(work, [&](int worker, int64_t begin,
                                                     int64_t end) {
    T* const mine = scratch->as<T>() + 4 * array * worker;
    Split<T> data{mine, mine + array};
    Split<T> spare{mine + 2 * array, mine + 3 * array};
    for (int64_t first = begin * group; first < end * group; first += group) {
      const int64_t width = std::min(group, count - first);
      ForEachElement(context, inputs, first, width, points,
                     [=](int64_t start, int64_t j, int64_t q) {
                       data.Set(j * width + q, line.Load(start, j));
                     });
      plan.Run(context, width, data, spare);
      ForEachElement(context, outputs, first, width, transform.result_extent(),
                     [=](int64_t start, int64_t j, int64_t q) {
                       line.Store(start, j, [&](int64_t i) {
                         return data.Get(i * width + q);
                       });
                     });
    }
  }));
  return context.CheckCancelled();
}

}  // namespace

absl::StatusOr<Tensor> Fourier(const Context& context, Tensor x,
                               const Transform& transform, Dtype precision) {
  const Dtype complex = Promote(precision, Dtype::kC64);
  const Dtype from =
      transform.form == Transform::kFromReal ? precision : complex;
  const Dtype to = transform.form == Transform::kToReal ? precision : complex;
  Shape shape = x.shape();
  const int64_t extent =
      std::exchange(shape[transform.axis], transform.result_extent());
  if (x.count() == 0) return Full(context, to, shape, Scalar(0));

  ABSL_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(context, to, shape));
  x = x.View(x.layout().Sliced(transform.axis, 0,
                               std::min(extent, transform.input_extent())));
  ABSL_ASSIGN_OR_RETURN(x, AsDtype(context, std::move(x), from));
  ABSL_RETURN_IF_ERROR(
      precision == Dtype::kF32
          ? TransformLines<float>(context, x, transform, result)
          : TransformLines<double>(context, x, transform, result));
  return result;
}

}  // namespace tensord::kernels
