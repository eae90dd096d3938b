// Cuts a tensor into the chunks that a stream sends.

#ifndef TENSORD_SERVER_RPC_CHUNKER_H_
#define TENSORD_SERVER_RPC_CHUNKER_H_

#include <cstdint>
#include <utility>

#include "absl/strings/cord.h"
#include "core/tensor/tensor.h"

namespace tensord {

// A chunk of a contiguous tensor borrows its buffer, which stays unchanged for
// as long as gRPC holds the chunk. Any other is gathered when it is asked for.
class Chunker {
 public:
  // A tensor up to this size is copied out of a much larger buffer, which a
  // patch would otherwise have to copy whole while the stream lasts.
  static constexpr int64_t kMaxDetachedBytes = 16 << 20;

  // Refuses a broadcast view larger than the budget, since a few bytes of
  // request could otherwise start a stream without end.
  static absl::StatusOr<Chunker> For(const Context& context, Tensor tensor);

  bool done() const { return sent_ == count_; }

  // The next bytes, in row-major order. The tensor goes with the last of them.
  absl::Cord Next();

  // The memory that a chunk takes beyond the tensor's. Ask before the first.
  int64_t copied_bytes() const;

 private:
  explicit Chunker(Tensor tensor)
      : tensor_(std::move(tensor)), count_(tensor_.count()) {}

  Tensor tensor_;
  int64_t count_;
  int64_t sent_ = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_RPC_CHUNKER_H_
