// Between the protocol's messages and the core's types.

#ifndef TENSORD_CORE_OPS_WIRE_H_
#define TENSORD_CORE_OPS_WIRE_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "core/tensor/tensor.h"
#include "tensord/v1/tensor.pb.h"

namespace tensord::ops {

// These refuse numbers that name no dtype. DTYPE_UNSPECIFIED gives `fallback`,
// or is refused too.
absl::StatusOr<Dtype> AnyDtypeFromProto(v1::Dtype dtype);
absl::StatusOr<Dtype> AnyDtypeFromProto(v1::Dtype dtype, Dtype fallback);

// The same for the dtype that an op computes in, which cannot be `string`.
absl::StatusOr<Dtype> FromProto(v1::Dtype dtype);
absl::StatusOr<Dtype> FromProto(v1::Dtype dtype, Dtype fallback);

v1::Dtype ToProto(Dtype dtype);

absl::StatusOr<Scalar> FromProto(const v1::Scalar& scalar);

// A validated type.
absl::StatusOr<TensorType> TypeFromProto(v1::Dtype dtype, ShapeView shape);

// The validated type of `tensor`, whatever its elements.
absl::StatusOr<TensorType> TypeFromProto(const v1::Tensor& tensor);

// Whether it has `data` or any list.
bool HasElements(const v1::Tensor& tensor);

absl::StatusOr<Tensor> FromProto(const Context& context,
                                 const v1::Tensor& tensor);

// Sets the dtype and the shape.
void WriteType(const TensorType& type, v1::Tensor& message);

// Each adds the elements, in row-major order. The caller has bounded their
// size.
void WriteBytes(const Tensor& tensor, v1::Tensor& message);
void WriteNumbers(const Tensor& tensor, v1::Tensor& message);

// The most bytes that WriteNumbers can add to a serialised message. The type
// of strings leaves out their text.
int64_t NumbersWireSize(const TensorType& type);
int64_t NumbersWireSize(const Tensor& tensor);

// Turns every non-zero byte into 1, as bools in memory must be.
void NormalizeBools(absl::Span<std::byte> bytes);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_WIRE_H_
