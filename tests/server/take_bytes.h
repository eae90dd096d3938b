// Takes a message out of a connection's input, as gRPC does.

#ifndef TENSORD_TESTS_SERVER_TAKE_BYTES_H_
#define TENSORD_TESTS_SERVER_TAKE_BYTES_H_

#include <cstddef>
#include <vector>

#include "grpcpp/support/byte_buffer.h"
#include "server/transport/intake.h"

namespace tensord::transport {

// The first `count` bytes, in the slices that they are in.
inline grpc::ByteBuffer TakeBytes(SliceBuffer& from, size_t count) {
  SliceBuffer taken;
  from.MoveFirstNBytesIntoSliceBuffer(count, taken);
  std::vector<grpc::Slice> slices;
  while (taken.Count() > 0) {
    slices.emplace_back(taken.TakeFirst().TakeCSlice(), grpc::Slice::STEAL_REF);
  }
  return {slices.data(), slices.size()};
}

}  // namespace tensord::transport

#endif  // TENSORD_TESTS_SERVER_TAKE_BYTES_H_
