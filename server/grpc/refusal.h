// A reactor that ends its call at once.

#ifndef TENSORD_SERVER_GRPC_REFUSAL_H_
#define TENSORD_SERVER_GRPC_REFUSAL_H_

#include "absl/status/status.h"
#include "server/grpc/messages.h"

namespace tensord::rpc {

// `Raw` is one of gRPC's reactors.
template <typename Raw>
class Refusal final : public Raw {
 public:
  explicit Refusal(const absl::Status& status) { this->Finish(ToGrpc(status)); }

 private:
  void OnDone() override { delete this; }
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_REFUSAL_H_
