// The calls that do more than look something up. Each function starts a reactor
// that deletes itself when gRPC is done with it.

#ifndef TENSORD_SERVER_GRPC_REACTORS_H_
#define TENSORD_SERVER_GRPC_REACTORS_H_

#include "server/grpc/incoming_call.h"
#include "server/grpc/reactor.h"

namespace tensord::rpc {

grpc::ServerUnaryReactor* StartExecute(IncomingCall call,
                                       const grpc::ByteBuffer& request,
                                       grpc::ByteBuffer& response);

grpc::ServerUnaryReactor* StartCallProgram(IncomingCall call,
                                           const grpc::ByteBuffer& request,
                                           grpc::ByteBuffer& response);

grpc::ServerUnaryReactor* StartDefineProgram(IncomingCall call,
                                             const grpc::ByteBuffer& request,
                                             grpc::ByteBuffer& response);

grpc::ServerUnaryReactor* StartDeleteProgram(IncomingCall call,
                                             const grpc::ByteBuffer& request,
                                             grpc::ByteBuffer& response);

grpc::ServerUnaryReactor* StartGetTensorInfo(IncomingCall call,
                                             const grpc::ByteBuffer& request,
                                             grpc::ByteBuffer& response);

RawConversation* StartExecuteStream(IncomingCall call);

RawReader* StartUpload(IncomingCall call, grpc::ByteBuffer& response);

RawWriter* StartDownload(IncomingCall call, const grpc::ByteBuffer& request);

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_REACTORS_H_
