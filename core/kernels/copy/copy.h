// Moving elements between layouts, in blocks that suit the cache.

#ifndef TENSORD_CORE_KERNELS_COPY_COPY_H_
#define TENSORD_CORE_KERNELS_COPY_COPY_H_

#include <cstdint>

#include "core/tensor/tensor.h"

namespace tensord::kernels {

// Writes `from`, broadcast if need be, into the view `to`. The two have one
// dtype and do not overlap. Allocates nothing, so only cancellation makes it
// fail.
absl::Status Copy(const Context& context, const Tensor& from, const Tensor& to);

// Writes `count` elements of `from`, starting with the one that is `begin`th in
// row-major order, side by side at `to`. Runs on the calling thread alone.
void CopyRange(const Tensor& from, int64_t begin, int64_t count, void* to);

// A row-major copy in a buffer of its own.
absl::StatusOr<Tensor> Clone(const Context& context, const Tensor& tensor);

// `tensor` if it is contiguous, else a clone.
absl::StatusOr<Tensor> Contiguous(const Context& context, Tensor tensor);

// `tensor` if it is contiguous and writable, else a clone.
absl::StatusOr<Tensor> Writable(const Context& context, Tensor tensor);

// A view under `shape`, which has the same count, or a copy if there is none.
absl::StatusOr<Tensor> Reshape(const Context& context, const Tensor& tensor,
                               ShapeView shape);

// A row-major tensor with `value` everywhere, converted as by a cast.
absl::StatusOr<Tensor> Full(const Context& context, Dtype dtype,
                            ShapeView shape, const Scalar& value);

// Whether a view of `bytes` is too small to keep all of `buffer` alive.
bool IsSmallPartOf(const Buffer& buffer, int64_t bytes);

// `tensor`, or a copy if it would keep a much larger buffer alive, or much more
// text than it shows.
absl::StatusOr<Tensor> Compact(const Context& context, Tensor tensor);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_COPY_COPY_H_
