// A tensor: a dtype, a layout, and a share of a buffer.

#ifndef TENSORD_CORE_TENSOR_TENSOR_H_
#define TENSORD_CORE_TENSOR_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "core/runtime/context.h"
#include "core/tensor/dtype.h"
#include "core/tensor/layout.h"
#include "core/tensor/scalar.h"
#include "core/tensor/shape.h"

namespace tensord::inline tensor {

// A value: copies and views cost O(1) and share the buffer, so only the code
// that allocated a tensor, or that finds it writable(), may write to it.
class Tensor {
 public:
  // No tensor at all; it can only be assigned to.
  Tensor() = default;

  // Row-major, with undefined elements: write them all before anyone reads.
  // Validates the shape.
  static absl::StatusOr<Tensor> Allocate(const Context& context, Dtype dtype,
                                         ShapeView shape);

  // A rank-0 tensor of `value`, converted as by a cast.
  static absl::StatusOr<Tensor> Of(const Context& context, Dtype dtype,
                                   const Scalar& value);

  Tensor(Dtype dtype, Layout layout, std::shared_ptr<Buffer> buffer)
      : dtype_(dtype), layout_(std::move(layout)), buffer_(std::move(buffer)) {}

  Dtype dtype() const { return dtype_; }
  const Layout& layout() const { return layout_; }
  const Shape& shape() const { return layout_.shape; }
  const Shape& strides() const { return layout_.strides; }
  int rank() const { return layout_.rank(); }
  int64_t count() const { return layout_.count(); }
  // The size of a row-major copy, which for a broadcast view can far exceed the
  // buffer's. Strings take more: see strings.h.
  int64_t bytes() const { return count() * SizeOf(dtype_); }
  TensorType type() const { return {dtype_, shape()}; }
  bool contiguous() const { return layout_.contiguous(); }
  const std::shared_ptr<Buffer>& buffer() const { return buffer_; }

  // Whether nothing else holds the buffer.
  bool unique() const;
  // Whether writing an element would change nothing but that element of this
  // tensor.
  bool writable() const;

  // Element (0, ..., 0), from which the strides count.
  template <typename T = std::byte>
  const T* data() const {
    return reinterpret_cast<const T*>(First());
  }
  template <typename T = std::byte>
  T* mutable_data() const {
    buffer_->WillChange();
    return reinterpret_cast<T*>(First());
  }

  // The element that is `index`th in row-major order. Not for bulk use.
  Scalar At(int64_t index) const;

  // The same buffer under another layout: x.View(x.layout().Sliced(0, 2, 5)).
  Tensor View(Layout layout) const {
    return {dtype_, std::move(layout), buffer_};
  }

 private:
  std::byte* First() const {
    return buffer_->data() + layout_.offset * SizeOf(dtype_);
  }

  Dtype dtype_ = Dtype::kBool;
  Layout layout_;
  std::shared_ptr<Buffer> buffer_;
};

using Tensors = absl::InlinedVector<Tensor, 2>;

// A view with the last two axes swapped.
Tensor Transposed(const Tensor& matrices);

}  // namespace tensord::inline tensor

#endif  // TENSORD_CORE_TENSOR_TENSOR_H_
