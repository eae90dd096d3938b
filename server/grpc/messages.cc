#include "server/grpc/messages.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/log/check.h"
#include "core/ops/wire.h"
#include "grpcpp/impl/proto_utils.h"
#include "server/grpc/limits.h"
#include "server/grpc/string_fields.h"
#include "server/persistence/parsed_size.h"
#include "tensord/internal/v1/status.pb.h"

namespace tensord::rpc {
namespace {

using Codec = grpc::SerializationTraits<google::protobuf::Message>;

// A status travels as metadata, which clients may drop above 8 KiB. The message
// is sent twice, once percent-encoded, and the details are sent in base64. At
// most four details of an error are names, and the others are short.
constexpr size_t kMaxMessageBytes = 1024;
constexpr size_t kMaxDetailBytes = 512;

constexpr std::string_view kRelayedDetails = "tensord/relayed";

// At most about `limit` bytes, cut between characters.
std::string Shortened(std::string_view text, size_t limit) {
  if (text.size() <= limit) return std::string(text);
  while (limit > 0 && (text[limit] & 0xC0) == 0x80) --limit;
  return absl::StrCat(text.substr(0, limit), "...");
}

absl::Status TooLarge(std::string_view limit, int64_t value, int64_t bytes) {
  return WithPrefix(LimitExceeded(limit, value, bytes),
                    "the message is too large, so split its program or "
                    "Upload its tensors: ");
}

bool HasLargeCord(const google::protobuf::Message& message) {
  using Field = google::protobuf::FieldDescriptor;
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    const Field* const field = type.field(i);
    if (field->type() == Field::TYPE_BYTES &&
        field->cpp_string_type() == Field::CppStringType::kCord &&
        message.GetReflection()->GetCord(message, field).size() >
            kUncountedMessageBytes) {
      return true;
    }
  }
  return false;
}

}  // namespace

absl::Status CheckLength(const grpc::ByteBuffer& bytes) {
  const int64_t size = bytes.Length();
  if (size <= kMaxRequestBytes) return absl::OkStatus();
  return TooLarge("max_request_bytes", kMaxRequestBytes, size);
}

absl::StatusOr<int64_t> ParsedBytes(grpc::ByteBuffer& bytes,
                                    const google::protobuf::Descriptor& type,
                                    int64_t limit) {
  const int64_t size = bytes.Length();
  if (size * persistence::kMaxParsedBytesPerByte <= kUncountedMessageBytes) {
    return size * persistence::kMaxParsedBytesPerByte;
  }
  grpc::ProtoBufferReader reader(&bytes);
  const int64_t parsed = persistence::EstimateParsedBytes(reader, type);
  if (parsed <= limit) return parsed;
  return TooLarge("max_parsed_request_bytes", limit, parsed);
}

absl::Status Parse(grpc::ByteBuffer& bytes,
                   google::protobuf::Message& message) {
  if (grpc::ProtoBufferReader reader(&bytes);
      reader.status().ok() && message.ParseFromZeroCopyStream(&reader)) {
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(CheckStringFields(bytes, *message.GetDescriptor()));
  return Error(Reason::kInvalidArgument, "the message is not a valid ",
               message.GetTypeName());
}

grpc::ByteBuffer Serialize(const google::protobuf::Message& message) {
  grpc::ByteBuffer bytes;
  if (!HasLargeCord(message)) {
    bool owned = false;
    CHECK(Codec::Serialize(message, &bytes, &owned).ok());
    return bytes;
  }
  // The codec would put the bytes around the cord in a block as large as the
  // message, which nothing is charged for.
  grpc::ProtoBufferWriter writer(&bytes, /*block_size=*/512,
                                 static_cast<int>(message.ByteSizeLong()));
  CHECK(message.SerializeToZeroCopyStream(&writer));
  return bytes;
}

void WriteError(const absl::Status& status, v1::Error& message) {
  message.set_code(status.raw_code());
  message.set_message(Shortened(status.message(), kMaxMessageBytes));
  message.set_reason(ReasonOf(status));
  if (message.reason().empty())
    message.set_reason(ReasonName(Reason::kInternal));
  for (const auto& [key, value] : DetailsOf(status)) {
    (*message.mutable_metadata())[key] = Shortened(value, kMaxDetailBytes);
  }
}

grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  if (const auto details = status.GetPayload(kRelayedDetails)) {
    return {static_cast<grpc::StatusCode>(status.code()),
            std::string(status.message()), std::string(*details)};
  }
  v1::Error error;
  WriteError(status, error);

  internal::v1::ErrorInfo info;
  info.set_reason(error.reason());
  info.set_domain("tensord");
  info.mutable_metadata()->swap(*error.mutable_metadata());

  internal::v1::RpcStatus rich;
  rich.set_code(error.code());
  rich.set_message(error.message());
  internal::v1::Detail& detail = *rich.add_details();
  detail.set_type_url("type.googleapis.com/google.rpc.ErrorInfo");
  detail.set_value(info.SerializeAsString());
  return {static_cast<grpc::StatusCode>(error.code()), error.message(),
          rich.SerializeAsString()};
}

absl::Status Relayed(const grpc::Status& status) {
  absl::Status relayed(static_cast<absl::StatusCode>(status.error_code()),
                       status.error_message());
  const std::string details = status.error_details();
  relayed.SetPayload(kRelayedDetails, absl::Cord(details));
  return relayed;
}

bool IsRelayed(const absl::Status& status) {
  return status.GetPayload(kRelayedDetails).has_value();
}

std::string ReasonIn(const grpc::Status& status) {
  internal::v1::RpcStatus rich;
  internal::v1::ErrorInfo info;
  const bool has_info = rich.ParseFromString(status.error_details()) &&
                        rich.details_size() > 0 &&
                        info.ParseFromString(rich.details(0).value());
  return has_info ? info.reason() : "";
}

void WriteInfo(std::string_view name, const TensorType& type, uint64_t version,
               v1::TensorInfo& message) {
  message.set_name(name);
  message.set_dtype(ops::ToProto(type.dtype));
  message.mutable_shape()->Assign(type.shape.begin(), type.shape.end());
  message.set_version(version);
}

void WriteInfo(const sessions::TensorInfo& info, v1::TensorInfo& message) {
  WriteInfo(info.name, info.type, info.version, message);
  message.set_table_key(info.table_key);
}

void WriteDuration(absl::Duration duration,
                   google::protobuf::Duration& message) {
  message.set_seconds(
      absl::IDivDuration(duration, absl::Seconds(1), &duration));
  message.set_nanos(absl::ToInt64Nanoseconds(duration));
}

std::vector<sessions::Precondition> FromProto(
    const google::protobuf::RepeatedPtrField<v1::Precondition>& messages) {
  std::vector<sessions::Precondition> preconditions;
  preconditions.reserve(messages.size());
  for (const v1::Precondition& message : messages) {
    preconditions.push_back({message.name(), message.version()});
  }
  return preconditions;
}

}  // namespace tensord::rpc
