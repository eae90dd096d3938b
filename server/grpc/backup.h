// DumpSession and RestoreSession. Each function starts a reactor that deletes
// itself when gRPC is done with it.

#ifndef TENSORD_SERVER_GRPC_BACKUP_H_
#define TENSORD_SERVER_GRPC_BACKUP_H_

#include "server/grpc/incoming_call.h"
#include "server/grpc/reactor.h"

namespace tensord::rpc {

RawWriter* StartDump(IncomingCall call, const grpc::ByteBuffer& request);

RawReader* StartRestore(IncomingCall call, grpc::ByteBuffer& response);

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_BACKUP_H_
