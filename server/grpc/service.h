// TensorService: authenticates each call, and hands it to its handler.

#ifndef TENSORD_SERVER_GRPC_SERVICE_H_
#define TENSORD_SERVER_GRPC_SERVICE_H_

#include <memory>

#include "server/grpc/backend.h"
#include "tensord/v1/service.grpc.pb.h"

namespace tensord::rpc {

template <template <typename> typename Method,
          template <typename> typename... Others>
struct MethodStack {
  using Type = Method<typename MethodStack<Others...>::Type>;
};
template <template <typename> typename Method>
struct MethodStack<Method> {
  using Type = Method<v1::TensorService::Service>;
};

// The generated CallbackService, except that the methods take raw bytes.
using RawService =
    MethodStack<v1::TensorService::WithRawCallbackMethod_GetServerInfo,
                v1::TensorService::WithRawCallbackMethod_OpenSession,
                v1::TensorService::WithRawCallbackMethod_GetSession,
                v1::TensorService::WithRawCallbackMethod_CloseSession,
                v1::TensorService::WithRawCallbackMethod_ListSessions,
                v1::TensorService::WithRawCallbackMethod_DeleteSession,
                v1::TensorService::WithRawCallbackMethod_ListServers,
                v1::TensorService::WithRawCallbackMethod_SettleSession,
                v1::TensorService::WithRawCallbackMethod_ReleaseServer,
                v1::TensorService::WithRawCallbackMethod_Upload,
                v1::TensorService::WithRawCallbackMethod_Download,
                v1::TensorService::WithRawCallbackMethod_GetTensorInfo,
                v1::TensorService::WithRawCallbackMethod_ListTensors,
                v1::TensorService::WithRawCallbackMethod_Execute,
                v1::TensorService::WithRawCallbackMethod_ExecuteStream,
                v1::TensorService::WithRawCallbackMethod_DefineProgram,
                v1::TensorService::WithRawCallbackMethod_GetProgramInfo,
                v1::TensorService::WithRawCallbackMethod_ListPrograms,
                v1::TensorService::WithRawCallbackMethod_CallProgram,
                v1::TensorService::WithRawCallbackMethod_DeleteProgram,
                v1::TensorService::WithRawCallbackMethod_DumpSession,
                v1::TensorService::WithRawCallbackMethod_RestoreSession>::Type;

// `backend` must outlive the service.
std::unique_ptr<RawService> MakeService(const Backend& backend);

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_SERVICE_H_
