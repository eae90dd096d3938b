// Puts a tensor together from the chunks that a stream brings.

#ifndef TENSORD_SERVER_GRPC_ASSEMBLER_H_
#define TENSORD_SERVER_GRPC_ASSEMBLER_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/strings/cord.h"
#include "core/kernels/text/codec.h"
#include "core/tensor/tensor.h"

namespace tensord::rpc {

// The chunks may be cut anywhere. After an error, drop it.
class Assembler {
 public:
  // Allocates the elements. The text of a string gets its memory when its
  // length arrives.
  static absl::StatusOr<Assembler> For(const Context& context,
                                       const TensorType& type);

  // Copies the next bytes into place. Fails with SIZE_MISMATCH if they go on
  // after the last element, and for strings with INVALID_UTF8 or MEMORY_LIMIT.
  absl::Status Add(const Context& context, const absl::Cord& chunk);

  // Fails with SIZE_MISMATCH unless the tensor is whole.
  absl::StatusOr<Tensor> Finish() &&;

 private:
  Assembler() = default;

  void Place(std::string_view piece);
  absl::Status WrongSize(std::string_view sent) const;

  // It has one of these two.
  Tensor numbers_;
  std::optional<kernels::StringDecoder> strings_;
  int64_t placed_ = 0;  // The bytes of `numbers_` that have arrived.
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_ASSEMBLER_H_
