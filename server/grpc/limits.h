// Bounds on messages and calls. GetServerInfo reports them.

#ifndef TENSORD_SERVER_GRPC_LIMITS_H_
#define TENSORD_SERVER_GRPC_LIMITS_H_

#include <cstdint>

namespace tensord::rpc {

// What a gRPC client accepts unless it is told otherwise.
inline constexpr int64_t kMaxReplyBytes = 4 << 20;
inline constexpr int64_t kMaxRequestBytes = 64 << 20;

// A message that takes no more than its call does is never refused.
inline constexpr int64_t kUncountedMessageBytes = 8 << 10;

// The bytes of a tensor in one streamed message.
inline constexpr int64_t kChunkBytes = 1 << 20;

// How far a client's stream may run ahead of the server's reading.
inline constexpr int64_t kWindowBytes = 2 << 20;

inline constexpr int kMaxPageSize = 1000;

// A stored program's name, description and declarations.
inline constexpr int64_t kMaxProgramInfoBytes = 256 << 10;

// Calls in progress, waiting ones included.
inline constexpr int64_t kMaxCalls = 32'768;

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_LIMITS_H_
