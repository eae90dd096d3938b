#include "server/grpc/kept_reply.h"

#include <algorithm>

#include "core/ops/wire.h"
#include "server/sessions/request_log.h"

namespace tensord::rpc {
namespace {

bool Fits(const v1::ExecuteResponse& response) {
  return std::ranges::none_of(response.results(),
                              &v1::Result::streamed_bytes) &&
         response.ByteSizeLong() <= persistence::kMaxKeptReplyBytes;
}

absl::Status Encode(const Context& context, bool as_numbers,
                    v1::Tensor& message) {
  if (message.data().empty() == as_numbers) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Tensor tensor, ops::FromProto(context, message));
  message.Clear();
  ops::WriteType(tensor.type(), message);
  (as_numbers ? ops::WriteNumbers : ops::WriteBytes)(tensor, message);
  return absl::OkStatus();
}

}  // namespace

std::string PackReply(const v1::ExecuteResponse& response) {
  if (Fits(response)) return response.SerializeAsString();
  v1::ExecuteResponse brief;
  brief.set_version(response.version());
  brief.set_results_lost(!response.results().empty());
  std::string least = brief.SerializeAsString();
  *brief.mutable_stored() = response.stored();
  *brief.mutable_defined() = response.defined();
  if (Fits(brief)) return brief.SerializeAsString();
  return least;
}

bool UnpackReply(const Context& context, std::string_view packed,
                 v1::Encoding encoding, v1::ExecuteResponse& response) {
  const auto encode = [&](v1::Result& result) {
    return Encode(context, encoding == v1::ENCODING_NUMBERS,
                  *result.mutable_tensor())
        .ok();
  };
  if (!packed.empty() && response.ParseFromString(packed) &&
      std::ranges::all_of(*response.mutable_results(), encode)) {
    return true;
  }
  response.Clear();
  return false;
}

}  // namespace tensord::rpc
