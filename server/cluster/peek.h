// Reads single fields of a message that is not parsed. Other fields are skipped
// by their lengths, so a tensor's bytes cost nothing.

#ifndef TENSORD_SERVER_CLUSTER_PEEK_H_
#define TENSORD_SERVER_CLUSTER_PEEK_H_

#include <cstdint>
#include <string>

#include "absl/types/span.h"
#include "grpcpp/support/byte_buffer.h"

namespace tensord::cluster {

// The numbers of the fields that lead to a value, from the outermost.
using FieldPath = absl::Span<const int>;

// The string that a parser would find. Empty if it is far too long for a name
// or a handle, or if the message is malformed.
std::string PeekString(grpc::ByteBuffer& message, FieldPath path);

// The sum of the integers at `path`, which may lead through repeated fields.
int64_t PeekSum(grpc::ByteBuffer& message, FieldPath path);

// The total length of the bytes at `path`.
int64_t PeekLength(grpc::ByteBuffer& message, FieldPath path);

}  // namespace tensord::cluster

#endif  // TENSORD_SERVER_CLUSTER_PEEK_H_
