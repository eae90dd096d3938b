#include "core/kernels/linalg/batch.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/linalg/interception.h"
#include "core/kernels/linalg/openblas.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {

MatrixBatch::MatrixBatch(ShapeView shape)
    : batch(shape.begin(), shape.end() - 2),
      rows(shape[shape.size() - 2]),
      columns(shape.back()) {}

Shape MatrixBatch::With(std::initializer_list<int64_t> extents) const {
  Shape shape = batch;
  shape.insert(shape.end(), extents);
  return shape;
}

Work MatrixBatch::WorkOf(int64_t weight) const {
  constexpr int64_t kCall = 256;
  const int64_t each = SaturatingMultiply(size(), diagonal());
  return {count(), SaturatingMultiply(SaturatingAdd(each, kCall), weight)};
}

Work MatrixBatch::WorkOf(int64_t weight, int64_t order) const {
  const int64_t factor =
      SaturatingMultiply(SaturatingMultiply(order, order), diagonal());
  return {count(), SaturatingAdd(WorkOf(weight).cost_each, factor)};
}

absl::Status CheckLapackSize(int64_t elements) {
  if (elements <= kMaxBlasSize) return absl::OkStatus();
  return LimitExceeded("LAPACK workspace elements", kMaxBlasSize, elements);
}

absl::StatusOr<Tensor> AllocateMatrices(const Context& context, Dtype dtype,
                                        Shape shape) {
  std::swap(shape.back(), shape[shape.size() - 2]);
  ABSL_ASSIGN_OR_RETURN(const Tensor matrices,
                        Tensor::Allocate(context, dtype, shape));
  return Transposed(matrices);
}

absl::StatusOr<Tensor> CopyMatrices(const Context& context,
                                    const Tensor& matrices, Dtype dtype) {
  ABSL_ASSIGN_OR_RETURN(
      const Tensor copy,
      matrices.dtype() == dtype
          ? Clone(context, Transposed(matrices))
          : Evaluate(context, Cast(Transposed(matrices), dtype)));
  return Transposed(copy);
}

absl::StatusOr<Tensor> IdentityMatrices(const Context& context, Dtype dtype,
                                        Shape shape) {
  std::swap(shape.back(), shape[shape.size() - 2]);
  ABSL_ASSIGN_OR_RETURN(const Tensor matrices,
                        Full(context, dtype, shape, Scalar(0)));
  Layout diagonals = matrices.layout().Selected(matrices.rank() - 1, 0);
  diagonals.shape.back() = MatrixBatch(shape).diagonal();
  ++diagonals.strides.back();
  ABSL_ASSIGN_OR_RETURN(const Tensor one,
                        Tensor::Of(context, dtype, Scalar(1)));
  ABSL_RETURN_IF_ERROR(Copy(context, one, matrices.View(diagonals)));
  return Transposed(matrices);
}

namespace {

absl::Status RunBatch(const Context& context, Work work, Dtype dtype,
                      const WorkspaceSize& size, bool lease_buffer,
                      MatrixTask task) {
  const auto bytes = [](int64_t count, Dtype type) {
    return RoundUp(count * SizeOf(type), Buffer::kAlignment);
  };
  const int64_t reals = bytes(size.elements, dtype);
  const int64_t integers = reals + bytes(size.reals, RealDtype(dtype));
  const int64_t share = integers + bytes(size.integers, Dtype::kI32);
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> scratch,
                        context.Allocate(share * context.Workers(work)));
  context.Explain("linalg: LAPACK on OpenBLAS ", OpenBlasKernels());

  absl::Mutex mutex;
  int64_t first_failed = work.count;
  absl::Status failure;
  ABSL_RETURN_IF_ERROR(
      context.ParallelFor(work, [&](int worker, int64_t begin, int64_t end) {
        std::byte* const mine = scratch->data() + worker * share;
        const Workspace workspace{mine, mine + reals,
                                  reinterpret_cast<int*>(mine + integers)};
        std::optional<BlasBufferLease> lease;
        if (lease_buffer) lease.emplace();
        for (int64_t index = begin; index < end; ++index) {
          absl::Status status = task(index, workspace);
          if (status.ok()) continue;
          const absl::MutexLock lock(mutex);
          if (index < first_failed) {
            first_failed = index;
            failure = std::move(status);
          }
          return;
        }
      }));
  if (failure.ok() || work.count == 1) return failure;
  return WithPrefix(
      failure, absl::StrCat("at position ", first_failed, " of the batch, "));
}

}  // namespace

absl::Status ForEachMatrix(const Context& context, Work work, Dtype dtype,
                           const WorkspaceSize& size, MatrixTask task) {
  return RunBatch(context, work, dtype, size, /*lease_buffer=*/false, task);
}

absl::Status ForEachMatrixInterruptibly(const Context& context, Work work,
                                        Dtype dtype, const WorkspaceSize& size,
                                        MatrixTask task) {
  // Less takes a fraction of a millisecond, and the checks would slow it.
  constexpr int64_t kWorthInterrupting = 1 << 21;
  if (work.cost_each < kWorthInterrupting) {
    return RunBatch(context, work, dtype, size, /*lease_buffer=*/true, task);
  }
  return ForEachMatrix(context, work, dtype, size,
                       [&](int64_t index, const Workspace& workspace) {
                         return Interruptibly(
                             context, [&] { return task(index, workspace); });
                       });
}

absl::Status Converged(int info) {
  if (info == 0) return absl::OkStatus();
  return Error(Reason::kNoConvergence, "the iteration did not converge");
}

}  // namespace tensord::kernels
