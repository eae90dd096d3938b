// Runs LAPACK over the matrices in the last two axes of a tensor.

#ifndef TENSORD_CORE_KERNELS_LINALG_BATCH_H_
#define TENSORD_CORE_KERNELS_LINALG_BATCH_H_

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <tuple>

#include "absl/functional/function_ref.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// Like VisitDtype, for the four dtypes that LAPACK has.
template <typename Visit>
decltype(auto) VisitLapackDtype(Dtype dtype, Visit&& visit) {
  // clang-format off
  switch (dtype) {
    case Dtype::kF32: return visit.template operator()<float>();
    case Dtype::kF64: return visit.template operator()<double>();
    case Dtype::kC64: return visit.template operator()<Complex64>();
    default:          return visit.template operator()<Complex128>();
  }
  // clang-format on
}

template <typename T>
using RealOf = decltype(std::abs(T{}));

// No product or quotient of three numbers up to this far from 1 leaves Real.
template <typename Real>
inline constexpr Real kModerate = sizeof(Real) == 4 ? 0x1p32 : 0x1p256;

// Of a routine's four forms, the one for T.
template <typename T, typename... Routines>
auto RoutineFor(Routines... s_d_c_z) {
  return std::get<IndexOf(kDtypeOf<T>) - IndexOf(Dtype::kF32)>(
      std::tuple(s_d_c_z...));
}

// The shape of a tensor of rank 2 or more, seen as matrices.
struct MatrixBatch {
  explicit MatrixBatch(ShapeView shape);

  int64_t count() const { return CountOf(batch); }
  int64_t size() const { return rows * columns; }
  int64_t diagonal() const { return std::min(rows, columns); }

  // The batch's shape followed by `extents`.
  Shape With(std::initializer_list<int64_t> extents) const;

  // For a decomposition of each matrix, which costs `weight` products.
  Work WorkOf(int64_t weight) const;
  // The same if it also makes a square factor of this `order`.
  Work WorkOf(int64_t weight, int64_t order) const;
  int64_t CostOf(int64_t weight) const {
    return SaturatingMultiply(count(), WorkOf(weight).cost_each);
  }

  Shape batch;
  int64_t rows;
  int64_t columns;
};

// LIMIT_EXCEEDED unless LAPACK's 32-bit integers can count so many elements.
// It works out the lengths of its work arrays in them, so they must be bounded
// before it is asked.
absl::Status CheckLapackSize(int64_t elements);

// How many reflections LAPACK applies at once, at most. Each takes a row or a
// column of workspace.
inline constexpr int64_t kReflectionsAtOnce = 64;

// Column-major matrices, one after the other, with undefined elements.
absl::StatusOr<Tensor> AllocateMatrices(const Context& context, Dtype dtype,
                                        Shape shape);

// A copy in that layout, which LAPACK may overwrite.
absl::StatusOr<Tensor> CopyMatrices(const Context& context,
                                    const Tensor& matrices, Dtype dtype);

// Identity matrices in that layout, which need not be square.
absl::StatusOr<Tensor> IdentityMatrices(const Context& context, Dtype dtype,
                                        Shape shape);

// Matrix or vector `index` of a tensor from the functions above or Allocate.
template <typename T>
T* ItemOf(const Tensor& tensor, int64_t index, int64_t size) {
  return tensor.buffer()->as<T>() + index * size;
}

// Calls `visit` with spans that cover the real and imaginary parts of `count`
// values, and checks for cancellation between them.
template <typename T, typename Visit>
absl::Status VisitParts(const Context& context, const T* values, int64_t count,
                        Visit visit) {
  constexpr size_t kBetweenChecks = 1 << 18;
  std::span parts(reinterpret_cast<const RealOf<T>*>(values),
                  count * (kIsComplex<T> ? 2 : 1));
  for (; parts.size() > kBetweenChecks; parts = parts.subspan(kBetweenChecks)) {
    visit(parts.first(kBetweenChecks));
    ABSL_RETURN_IF_ERROR(context.CheckCancelled());
  }
  visit(parts);
  return absl::OkStatus();
}

// NO_CONVERGENCE for NaN or an infinity, which LAPACK's iterations are never
// given: some would not end.
template <typename T>
absl::Status CheckFinite(const Context& context, const T* values,
                         int64_t count) {
  bool finite = true;
  ABSL_RETURN_IF_ERROR(VisitParts(context, values, count, [&](auto parts) {
    for (const auto part : parts) finite &= std::isfinite(part);
  }));
  if (finite) return absl::OkStatus();
  return Error(Reason::kNoConvergence, "the matrix holds NaN or an infinity");
}

// The lengths of a routine's work arrays.
struct WorkspaceSize {
  int64_t elements = 0;
  int64_t reals = 0;
  int64_t integers = 0;
};

// The length that a workspace query answered with, as a float that may have
// been rounded down.
template <typename T>
int64_t QueriedLength(T answer) {
  return static_cast<int64_t>(std::real(answer) * (1 + 0x1p-22)) + 1;
}

struct Workspace {
  void* elements;
  void* reals;
  int* integers;
};

using MatrixTask =
    absl::FunctionRef<absl::Status(int64_t index, const Workspace&)>;

// Calls `task` for each item of `work`, in parallel, with work arrays for
// `dtype`. Gives the error of the first item that fails, and says which it is.
absl::Status ForEachMatrix(const Context& context, Work work, Dtype dtype,
                           const WorkspaceSize& size, MatrixTask task);

// The same for a task that Interruptibly may end. On a small matrix it must
// neither allocate nor check for cancellation.
absl::Status ForEachMatrixInterruptibly(const Context& context, Work work,
                                        Dtype dtype, const WorkspaceSize& size,
                                        MatrixTask task);

// The outcome of a routine that iterates, from its `info`.
absl::Status Converged(int info);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_BATCH_H_
