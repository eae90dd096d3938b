#include "core/kernels/fft/fft_plan.h"

#include <bit>
#include <complex>
#include <cstdint>
#include <ranges>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/kernels/fft/panels.h"
#include "core/kernels/fft/roots.h"

namespace tensord::kernels {
namespace {

using Radices = absl::InlinedVector<int, 8>;

// Their product is `length`, unless that has a prime factor above kMaxRadix.
Radices RadicesOf(int64_t length) {
  Radices radices;
  // Radix 8 overflows AVX2's registers, so it only takes an odd factor of 2.
  int twos = std::countr_zero(static_cast<uint64_t>(length));
  if (twos % 2 == 1) radices.push_back(twos == 1 ? 2 : 8);
  for (twos -= twos % 2 * 3; twos > 0; twos -= 2) radices.push_back(4);
  for (int radix = 3; radix <= kMaxRadix; radix += 2) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return radices;
}

template <typename T>
absl::Status PlanPasses(const Context& context, FftPlan<T>& plan) {
  const Radices radices = RadicesOf(plan.room);
  ABSL_ASSIGN_OR_RETURN(const RootsOfUnity roots,
                        RootsOfUnity::Make(context, plan.room));
  ABSL_ASSIGN_OR_RETURN(
      plan.factors, context.Allocate(absl::c_accumulate(radices, plan.room) *
                                     sizeof(std::complex<T>)));
  auto* next = plan.factors->template as<std::complex<T>>();
  int64_t done = 1;
  for (const int radix : radices) {
    const int64_t length = plan.room / done / radix;
    plan.passes.push_back({radix, length, next, next + radix});
    for (int j = 0; j < radix; ++j) *next++ = RootOfUnity(j, radix);
    for (int64_t p = 1; p < length; ++p) {
      for (int j = 1; j < radix; ++j) *next++ = roots[p * j * done];
    }
    done *= radix;
  }
  return absl::OkStatus();
}

// A pass leaves in its jth part the frequencies that are j modulo its radix.
template <typename T>
absl::Status PlanOrder(const Context& context, FftPlan<T>& plan) {
  ABSL_ASSIGN_OR_RETURN(plan.order,
                        context.Allocate(plan.room * sizeof(int32_t)));
  auto* const order = plan.order->template as<int32_t>();
  order[0] = 0;
  for (const FftPass<T>& pass : std::views::reverse(plan.passes)) {
    for (int64_t k = pass.length - 1; k >= 0; --k) {
      const int32_t place = order[k];
      for (int j = 0; j < pass.radix; ++j) {
        order[k * pass.radix + j] = j * pass.length + place;
      }
    }
  }
  return absl::OkStatus();
}

template <typename T>
absl::Status PlanSlots(const Context& context, FftPlan<T>& plan) {
  const Transform& transform = plan.transform;
  const int64_t points = transform.points();
  ABSL_ASSIGN_OR_RETURN(plan.slots,
                        context.Allocate(2 * (points + 1) * sizeof(int32_t)));
  const auto* const order = plan.order->template as<int32_t>();
  ABSL_ASSIGN_OR_RETURN(plan.results,
                        context.Allocate(points * sizeof(int32_t)));
  auto* slot = plan.slots->template as<int32_t>();
  const bool real_parts_only =
      transform.form == Transform::kToReal && !transform.halves();
  for (int64_t k = 0; k < points; ++k) {
    const int64_t forward = transform.inverse && k > 0 ? points - k : k;
    const int32_t place = plan.convolves() ? forward : order[forward];
    plan.results->template as<int32_t>()[place] = k;
    *slot++ = 2 * place;
    if (!real_parts_only) *slot++ = 2 * place + 1;
  }
  slot[0] = 2 * plan.room;
  slot[1] = 2 * plan.room + 1;
  return absl::OkStatus();
}

template <typename T>
absl::Status PlanMirror(const Context& context, FftPlan<T>& plan) {
  const Transform& transform = plan.transform;
  const int64_t points = transform.points();
  ABSL_ASSIGN_OR_RETURN(
      const RootsOfUnity roots,
      RootsOfUnity::Make(context, transform.length, transform.inverse));
  ABSL_ASSIGN_OR_RETURN(plan.mirror_steps,
                        context.Allocate(points / 2 * sizeof(MirrorStep<T>)));
  const auto* const results = plan.results->template as<int32_t>();
  const auto* const slots = plan.slots->template as<int32_t>();
  auto* step = plan.mirror_steps->template as<MirrorStep<T>>();
  // The frequencies are either the input, which is in order, or the results.
  const bool in_order = transform.form == Transform::kToReal;
  for (int32_t front = 1; front < points; ++front) {
    const int64_t k = in_order ? front : results[front];
    const int32_t back = in_order ? points - k : slots[2 * (points - k)] / 2;
    if (front > back) continue;
    *step++ = {front, back, std::complex<T>(MirrorFactor(transform, roots[k]))};
  }
  return absl::OkStatus();
}

template <typename T>
absl::StatusOr<FftPlan<T>> PlanConvolution(const Context& context,
                                           int64_t points) {
  ABSL_ASSIGN_OR_RETURN(
      FftPlan<T> plan,
      FftPlan<T>::Make(context, {.length = Chirp::RoomFor(points)}));
  ABSL_ASSIGN_OR_RETURN(Chirp chirp,
                        Chirp::Make<T>(context, points, /*inverse=*/false));
  ABSL_RETURN_IF_ERROR(TransformLines(context, plan, chirp.taps, chirp.taps));
  plan.chirp = std::move(chirp.chirp);
  plan.filter = std::move(chirp.taps);
  return plan;
}

}  // namespace

template <typename T>
absl::StatusOr<FftPlan<T>> FftPlan<T>::Make(const Context& context,
                                            const Transform& transform) {
  FftPlan plan{.room = transform.points()};
  if (absl::c_accumulate(RadicesOf(plan.room), int64_t{1}, std::multiplies()) ==
      plan.room) {
    ABSL_RETURN_IF_ERROR(PlanPasses(context, plan));
    ABSL_RETURN_IF_ERROR(PlanOrder(context, plan));
  } else {
    ABSL_ASSIGN_OR_RETURN(plan, PlanConvolution<T>(context, plan.room));
  }
  plan.transform = transform;
  ABSL_RETURN_IF_ERROR(PlanSlots(context, plan));
  if (transform.halves()) ABSL_RETURN_IF_ERROR(PlanMirror(context, plan));
  return plan;
}

template struct FftPlan<float>;
template struct FftPlan<double>;

}  // namespace tensord::kernels
