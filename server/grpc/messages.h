// Between the service's messages and the server's own types.

#ifndef TENSORD_SERVER_GRPC_MESSAGES_H_
#define TENSORD_SERVER_GRPC_MESSAGES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "google/protobuf/duration.pb.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/status.h"
#include "server/sessions/transaction.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

// Fails if `bytes` are more than a request may have.
absl::Status CheckLength(const grpc::ByteBuffer& bytes);

// About the memory that `bytes` will take once they are parsed as `type`. Fails
// if that is above `limit`.
absl::StatusOr<int64_t> ParsedBytes(grpc::ByteBuffer& bytes,
                                    const google::protobuf::Descriptor& type,
                                    int64_t limit);

// Where gRPC parses a streamed message itself, it reports a malformed one as
// the end of the stream.
absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::Message& message);

// The result shares the memory of the message's cords.
grpc::ByteBuffer Serialize(const google::protobuf::Message& message);

// With a google.rpc.ErrorInfo, and short enough for gRPC to deliver.
grpc::Status ToGrpc(const absl::Status& status);

// The same for one request in a stream.
void WriteError(const absl::Status& status, v1::Error& message);

// Another server's status, in a form that ToGrpc gives back unchanged.
absl::Status Relayed(const grpc::Status& status);
bool IsRelayed(const absl::Status& status);
// Empty if the status is gRPC's own.
std::string ReasonIn(const grpc::Status& status);

void WriteInfo(std::string_view name, const TensorType& type, uint64_t version,
               v1::TensorInfo& message);
void WriteInfo(const sessions::TensorInfo& info, v1::TensorInfo& message);

void WriteDuration(absl::Duration duration,
                   google::protobuf::Duration& message);

// They point into `messages`.
std::vector<sessions::Precondition> FromProto(
    const google::protobuf::RepeatedPtrField<v1::Precondition>& messages);

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_MESSAGES_H_
