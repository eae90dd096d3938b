#include "core/tensor/tensor.h"

#include <atomic>

#include "core/runtime/string_blocks.h"

namespace tensord::inline tensor {

absl::StatusOr<Tensor> Tensor::Allocate(const Context& context, Dtype dtype,
                                        ShapeView shape) {
  ABSL_RETURN_IF_ERROR(Validate(shape));
  ABSL_ASSIGN_OR_RETURN(auto buffer,
                        context.Allocate(CountOf(shape) * SizeOf(dtype)));
  if (IsString(dtype)) buffer->set_strings(std::make_shared<StringBlocks>());
  return Tensor(dtype, Layout::RowMajor(shape), std::move(buffer));
}

absl::StatusOr<Tensor> Tensor::Of(const Context& context, Dtype dtype,
                                  const Scalar& value) {
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, Allocate(context, dtype, {}));
  value.Write(dtype, tensor.mutable_data());
  return tensor;
}

bool Tensor::unique() const {
  if (buffer_.use_count() != 1) return false;
  // use_count() is a relaxed load. This orders the caller's writes after the
  // reads of whichever thread let go last.
  std::atomic_thread_fence(std::memory_order_acquire);
  return true;
}

bool Tensor::writable() const {
  return unique() && (contiguous() || layout_.Unbroadcast().shape == shape());
}

Scalar Tensor::At(int64_t index) const {
  return Scalar::Read(
      dtype_, buffer_->data() + layout_.PositionOf(index) * SizeOf(dtype_));
}

Tensor Transposed(const Tensor& matrices) {
  return matrices.View(
      matrices.layout().Moved(matrices.rank() - 1, matrices.rank() - 2));
}

}  // namespace tensord::inline tensor
