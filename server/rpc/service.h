// TensorService: authenticates each call, and hands it to its handler.

#ifndef TENSORD_SERVER_RPC_SERVICE_H_
#define TENSORD_SERVER_RPC_SERVICE_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "server/rpc/backend.h"

namespace tensord {

// `backend` must outlive the service.
std::unique_ptr<grpc::Service> MakeService(const Backend& backend);

}  // namespace tensord

#endif  // TENSORD_SERVER_RPC_SERVICE_H_
