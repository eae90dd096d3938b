#include "core/kernels/fft/fft_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <memory>
#include <numbers>
#include <utility>

#include "core/tensor/shape.h"

namespace tensord::kernels {
namespace {

// Elements from which a pass lasts long enough to ask about cancellation.
constexpr int64_t kLongPass = 1 << 16;

// Covers [first, last) with calls of visit(begin, end), unless the request is
// cancelled on the way.
template <typename Visit>
void InPieces(const Context& context, int64_t first, int64_t last,
              Visit visit) {
  for (int64_t begin = first; begin < last; begin += kLongPass) {
    if (last - first > kLongPass && !context.CheckCancelled().ok()) return;
    visit(begin, std::min(begin + kLongPass, last));
  }
}

template <typename T>
void Clear(const Context& context, Split<T> data, int64_t first, int64_t last) {
  InPieces(context, first, last, [&](int64_t begin, int64_t end) {
    std::fill(data.real + begin, data.real + end, T{0});
    std::fill(data.imag + begin, data.imag + end, T{0});
  });
}

// exp(-2 pi i j / n). Symmetry reduces the angle exactly to at most pi / 4.
Complex128 Root(int64_t j, int64_t n) {
  const int64_t quarter = (4 * j + n / 2) / n;
  const double angle = std::numbers::pi / 2 * (4 * j - quarter * n) / n;
  const double c = std::cos(angle);
  const double s = std::sin(angle);
  const Complex128 turned[] = {{c, -s}, {-s, -c}, {-c, s}, {s, c}};
  return turned[quarter % 4];
}

template <typename T>
absl::StatusOr<std::shared_ptr<Buffer>> AllocateComplex(const Context& context,
                                                        int64_t count) {
  return context.Allocate(SaturatingMultiply(count, sizeof(std::complex<T>)));
}

// Fills `out` with Root(power(j), n). Each is a product from two tables of
// about sqrt(n) roots, since a sine costs more than an element's whole share of
// the transform.
template <typename T, typename Power>
absl::Status FillRoots(const Context& context, int64_t n, int64_t count,
                       Power power, std::complex<T>* out) {
  const int bits =
      std::max<int>(6, std::bit_width(static_cast<uint64_t>(n)) / 2);
  const int64_t fine_count = std::min(n, int64_t{1} << bits);
  const int64_t coarse_count = ((n - 1) >> bits) + 1;
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<Buffer> tables,
      AllocateComplex<double>(context, fine_count + coarse_count));
  auto* const fine = tables->as<Complex128>();
  Complex128* const coarse = fine + fine_count;
  for (int64_t j = 0; j < fine_count; ++j) fine[j] = Root(j, n);
  for (int64_t j = 0; j < coarse_count; ++j) coarse[j] = Root(j << bits, n);
  return context.ParallelFor({count, 4}, [&](int, int64_t begin, int64_t end) {
    for (int64_t j = begin; j < end; ++j) {
      const int64_t k = power(j);
      out[j] = std::complex<T>(
          Times(coarse[k >> bits], fine[k & ((int64_t{1} << bits) - 1)]));
    }
  });
}

// Appends the radices of `length`, and returns what they leave of it.
int64_t Factor(int64_t length, absl::InlinedVector<int, 16>& radices) {
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int radix = 2; radix <= kMaxRadix; ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length;
}

// The first number from `least` on that has no prime factor above 5.
int64_t SmoothLength(int64_t least) {
  int64_t best = std::bit_ceil(static_cast<uint64_t>(least));
  for (int64_t fives = 1; fives < best; fives *= 5) {
    for (int64_t odd = fives; odd < best; odd *= 3) {
      int64_t length = odd;
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

}  // namespace

template <typename T>
absl::StatusOr<std::shared_ptr<Buffer>> RootsOfUnity(const Context& context,
                                                     int64_t n, int64_t count) {
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<Buffer> roots,
                        AllocateComplex<T>(context, count));
  ABSL_RETURN_IF_ERROR(FillRoots(
      context, n, count, [](int64_t j) { return j; },
      roots->as<std::complex<T>>()));
  return roots;
}

template <typename T>
absl::StatusOr<FftPlan<T>> FftPlan<T>::Make(const Context& context,
                                            int64_t length) {
  FftPlan plan;
  plan.length_ = plan.room_ = length;
  if (Factor(length, plan.radices_) > 1) {
    ABSL_ASSIGN_OR_RETURN(plan.chirp_, AllocateComplex<T>(context, length));
    plan.room_ = SmoothLength(2 * length - 1);
    plan.radices_.clear();
    Factor(plan.room_, plan.radices_);
  }
  ABSL_ASSIGN_OR_RETURN(plan.roots_,
                        RootsOfUnity<T>(context, plan.room_, plan.room_));
  if (plan.convolves()) ABSL_RETURN_IF_ERROR(plan.PrepareConvolution(context));
  return plan;
}

template <typename T>
absl::Status FftPlan<T>::PrepareConvolution(const Context& context) {
  auto* const chirp = chirp_->as<std::complex<T>>();
  const auto square = [&](int64_t j) {
    return static_cast<int64_t>(static_cast<__uint128_t>(j) * j %
                                (2 * length_));
  };
  ABSL_RETURN_IF_ERROR(FillRoots(context, 2 * length_, length_, square, chirp));

  ABSL_ASSIGN_OR_RETURN(filter_, AllocateComplex<T>(context, room_));
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<Buffer> other,
                        AllocateComplex<T>(context, room_));
  Split<T> data{filter_->as<T>(), filter_->as<T>() + room_};
  Split<T> spare{other->as<T>(), other->as<T>() + room_};
  Clear(context, data, 0, room_);
  InPieces(context, 0, length_, [&](int64_t begin, int64_t end) {
    for (int64_t j = begin; j < end; ++j) {
      const std::complex<T> tap = std::conj(chirp[j]) / static_cast<T>(room_);
      data.Set(j, tap);
      data.Set(j == 0 ? 0 : room_ - j, tap);
    }
  });
  RunPasses(context, 1, data, spare);
  if (data.real != filter_->as<T>()) filter_ = std::move(other);
  return context.CheckCancelled();
}

template <typename T>
void FftPlan<T>::RunPasses(const Context& context, int64_t width,
                           Split<T>& data, Split<T>& spare) const {
  int64_t done = 1;
  for (const int radix : radices_) {
    if (room_ * width >= kLongPass && !context.CheckCancelled().ok()) return;
    RunPass(Pass<T>{.from = data,
                    .to = spare,
                    .radix = radix,
                    .length = room_ / done / radix,
                    .width = width * done,
                    .roots = roots_->as<std::complex<T>>(),
                    .root_step = done});
    std::swap(data, spare);
    done *= radix;
  }
}

template <typename T>
void FftPlan<T>::Run(const Context& context, int64_t width, Split<T>& data,
                     Split<T>& spare) const {
  if (!convolves()) return RunPasses(context, width, data, spare);

  const auto multiply = [&](int64_t count, auto factor_at) {
    InPieces(context, 0, count, [&](int64_t begin, int64_t end) {
      for (int64_t j = begin; j < end; ++j) {
        const std::complex<T> factor = factor_at(j);
        for (int64_t i = j * width; i < (j + 1) * width; ++i) {
          data.Set(i, Times(data.Get(i), factor));
        }
      }
    });
  };
  const auto chirp = [&](int64_t j) {
    return chirp_->as<std::complex<T>>()[j];
  };
  const Split<T> filter{filter_->as<T>(), filter_->as<T>() + room_};

  multiply(length_, chirp);
  Clear(context, data, length_ * width, room_ * width);
  RunPasses(context, width, data, spare);
  multiply(room_, [&](int64_t j) { return filter.Get(j); });
  // Swapping the parts before and after makes a transform its inverse.
  std::swap(data.real, data.imag);
  RunPasses(context, width, data, spare);
  std::swap(data.real, data.imag);
  multiply(length_, chirp);
}

template class FftPlan<float>;
template class FftPlan<double>;
template absl::StatusOr<std::shared_ptr<Buffer>> RootsOfUnity<float>(
    const Context&, int64_t, int64_t);
template absl::StatusOr<std::shared_ptr<Buffer>> RootsOfUnity<double>(
    const Context&, int64_t, int64_t);

}  // namespace tensord::kernels
