// Cuts a tensor into the chunks that a stream sends.

#ifndef TENSORD_SERVER_GRPC_CHUNKER_H_
#define TENSORD_SERVER_GRPC_CHUNKER_H_

#include <cstdint>
#include <memory>

#include "absl/strings/cord.h"
#include "core/tensor/tensor.h"
#include "server/sessions/session.h"

namespace tensord::rpc {

// gRPC holds a chunk for as long as its client likes. So chunks borrow only a
// buffer of numbers that nothing else holds, and are otherwise copies from a
// SlowRead.
class Chunker {
 public:
  // Refuses a broadcast view, or repeats of a string, larger than the session's
  // memory, since a few bytes of request could otherwise start a stream without
  // end. It measures strings, in time proportional to their number.
  static absl::StatusOr<Chunker> For(const sessions::Session& session,
                                     Tensor tensor);

  // Of all the chunks.
  int64_t bytes() const { return bytes_; }
  bool done() const { return sent_ == bytes_; }

  // The next bytes, in row-major order. The tensor goes with the last of them.
  // Fails as a SlowRead does.
  absl::StatusOr<absl::Cord> Next();

  // The memory that a chunk takes beyond the tensor's. Ask before the first.
  int64_t copied_bytes() const;

 private:
  Chunker() = default;

  // It has one of these two.
  Tensor borrowed_;
  std::unique_ptr<persistence::SlowRead> read_;
  int64_t bytes_ = 0;
  int64_t sent_ = 0;
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_CHUNKER_H_
