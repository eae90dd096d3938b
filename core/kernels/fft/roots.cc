#include "core/kernels/fft/roots.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <memory>
#include <numbers>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {

// Symmetry reduces the angle exactly to at most pi / 4.
Complex128 RootOfUnity(int64_t k, int64_t n) {
  const int64_t quarter = (4 * k + n / 2) / n;
  const double angle = std::numbers::pi / 2 * (4 * k - quarter * n) / n;
  const double c = std::cos(angle);
  const double s = std::sin(angle);
  const Complex128 turned[] = {{c, -s}, {-s, -c}, {-c, s}, {s, c}};
  return turned[quarter % 4];
}

absl::StatusOr<RootsOfUnity> RootsOfUnity::Make(const Context& context,
                                                int64_t n, bool inverse) {
  const int bits =
      std::max<int>(6, std::bit_width(static_cast<uint64_t>(n)) / 2);
  const int64_t fine_count = int64_t{1} << bits;
  const int64_t coarse_count = CeilDivide(n, fine_count);
  ABSL_ASSIGN_OR_RETURN(
      std::shared_ptr<Buffer> tables,
      context.Allocate((fine_count + coarse_count) * sizeof(Complex128)));
  auto* const fine = tables->as<Complex128>();
  const auto root = [&](int64_t k) {
    return inverse ? std::conj(RootOfUnity(k, n)) : RootOfUnity(k, n);
  };
  for (int64_t k = 0; k < std::min(n, fine_count); ++k) fine[k] = root(k);
  for (int64_t k = 0; k < coarse_count; ++k) {
    fine[fine_count + k] = root(k << bits);
  }
  return RootsOfUnity(bits, std::move(tables));
}

int64_t Chirp::RoomFor(int64_t n) {
  const int64_t least = 2 * n - 1;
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

template <typename T>
absl::StatusOr<Chirp> Chirp::Make(const Context& context, int64_t n,
                                  bool inverse) {
  using Complex = std::complex<T>;
  const Dtype dtype = kDtypeOf<Complex>;
  const int64_t room = RoomFor(n);
  Chirp made;
  ABSL_ASSIGN_OR_RETURN(made.chirp, Tensor::Allocate(context, dtype, {n}));
  ABSL_ASSIGN_OR_RETURN(made.taps, Full(context, dtype, {room}, Scalar(0)));
  ABSL_ASSIGN_OR_RETURN(const RootsOfUnity roots,
                        RootsOfUnity::Make(context, 2 * n, inverse));
  auto* const chirp = made.chirp.mutable_data<Complex>();
  auto* const taps = made.taps.mutable_data<Complex>();
  ABSL_RETURN_IF_ERROR(context.ParallelFor({n, 8}, [&](int, int64_t begin,
                                                       int64_t end) {
    auto square =
        static_cast<int64_t>(static_cast<__uint128_t>(begin) * begin % (2 * n));
    for (int64_t j = begin; j < end; ++j) {
      const Complex128 root = roots[square];
      chirp[j] = Complex(root);
      taps[j] = taps[j == 0 ? 0 : room - j] =
          Complex(std::conj(root) / static_cast<double>(room));
      square += 2 * j + 1;
      if (square >= 2 * n) square -= 2 * n;
    }
  }));
  return made;
}

template absl::StatusOr<Chirp> Chirp::Make<float>(const Context&, int64_t,
                                                  bool);
template absl::StatusOr<Chirp> Chirp::Make<double>(const Context&, int64_t,
                                                   bool);

}  // namespace tensord::kernels
