// Protobuf refuses a message that has a `string` which is not UTF-8, and does
// not tell its caller why.

#ifndef TENSORD_SERVER_GRPC_STRING_FIELDS_H_
#define TENSORD_SERVER_GRPC_STRING_FIELDS_H_

#include "absl/status/status.h"
#include "google/protobuf/descriptor.h"
#include "grpcpp/support/byte_buffer.h"

namespace tensord::rpc {

// INVALID_UTF8, with the way to the field, if `bytes` have such a string when
// they are read as `type`. It stops where they are malformed in another way.
absl::Status CheckStringFields(grpc::ByteBuffer& bytes,
                               const google::protobuf::Descriptor& type);

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_STRING_FIELDS_H_
