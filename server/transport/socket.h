// A connected socket that never blocks, with or without TLS.

#ifndef TENSORD_SERVER_TRANSPORT_SOCKET_H_
#define TENSORD_SERVER_TRANSPORT_SOCKET_H_

#include <openssl/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "grpc/event_engine/slice_buffer.h"

namespace tensord::transport {

// One thread at a time may use it.
class Socket {
 public:
  enum class State { kReady, kBlocked, kEnded };
  struct Progress {
    size_t bytes = 0;
    State state = State::kReady;
  };

  // Takes over `descriptor`. `tls` is null for plain text.
  Socket(int descriptor, SSL_CTX* tls);
  Socket(const Socket&) = delete;
  ~Socket();

  int descriptor() const { return descriptor_; }

  // Returns whether it is complete. Call it until it is, before the two below.
  absl::StatusOr<bool> Handshake();
  Progress Read(std::span<char> into);
  // Removes from `queue` what it has sent.
  Progress Write(grpc_event_engine::experimental::SliceBuffer& queue);

  // The memory that TLS takes just now.
  int64_t tls_bytes() const;
  // Whether it has something to send for which it had no room.
  bool wants_to_write() const { return wants_to_write_; }

 private:
  Progress WritePlain(grpc_event_engine::experimental::SliceBuffer& queue);
  Progress WriteRecord(grpc_event_engine::experimental::SliceBuffer& queue);
  // What a call of OpenSSL's that has failed with `result` means.
  State Diagnose(int result);

  const int descriptor_;
  const std::unique_ptr<SSL, void (*)(SSL*)> tls_;
  int64_t tls_state_bytes_ = 0;
  bool wants_to_write_ = false;
};

}  // namespace tensord::transport

#endif  // TENSORD_SERVER_TRANSPORT_SOCKET_H_
