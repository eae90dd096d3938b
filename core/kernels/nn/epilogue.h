// The elementwise arithmetic that follows a kernel, run on each part of its
// result while that is still in the cache. It is an ordinary chain, so the bits
// are those of running it afterwards.

#ifndef TENSORD_CORE_KERNELS_NN_EPILOGUE_H_
#define TENSORD_CORE_KERNELS_NN_EPILOGUE_H_

#include <cstddef>
#include <cstdint>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "core/kernels/elementwise/chain.h"
#include "core/kernels/elementwise/deferred.h"
#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

// The kernel writes sums, a row-major matrix in the dtype that it computes in.
// They are the elements of its result with one axis, the channels, moved last.
class Epilogue {
 public:
  // What one thread has.
  class Worker {
   public:
    std::byte* scratch() const { return cursor_.spare(); }

    // Call it on each block of sums() once that is complete. It may overwrite
    // the block.
    void Finish(int64_t row, int64_t column, int64_t rows, int64_t columns);

    // If `status` is an error, ParallelFor returns it.
    void Check(const absl::Status& status) { status_.Update(status); }

   private:
    friend class Epilogue;

    Worker(const Epilogue& epilogue, Chain::Cursor& cursor)
        : epilogue_(epilogue), cursor_(cursor) {}

    void FinishRange(int64_t begin, int64_t end);

    const Epilogue& epilogue_;
    Chain::Cursor& cursor_;
    absl::Status status_;
  };

  using Kernel =
      absl::AnyInvocable<absl::Status(const Context&, const Epilogue&)>;

  // A result of `type`, which has elements. `kernel` runs when it is evaluated.
  static absl::StatusOr<Deferred> Defer(const Context& context,
                                        const TensorType& type,
                                        int channel_axis, Kernel kernel);

  const Matrix& sums() const { return sums_; }

  // Context::ParallelFor over single tasks. A kernel may start again, with
  // another call, if it writes and finishes all sums anew.
  absl::Status ParallelFor(
      const Context& context, Work work, int64_t scratch_bytes,
      absl::FunctionRef<void(Worker&, int64_t task)> body) const;

 private:
  Epilogue(const Chain& chain, const Matrix& sums, std::byte* results)
      : chain_(chain), sums_(sums), results_(results) {}

  const Chain& chain_;
  const Matrix sums_;
  std::byte* const results_;  // Null if the sums are the result.
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_EPILOGUE_H_
