// A client's socket, as the endpoint that gRPC reads and writes.
//
// gRPC's own endpoint keeps a read buffer as large as the largest burst that it
// has seen, and its TLS six more, for as long as a connection is idle. This one
// reads only what has arrived, and only while there is memory for it.

#ifndef TENSORD_SERVER_TRANSPORT_CONNECTION_H_
#define TENSORD_SERVER_TRANSPORT_CONNECTION_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"
#include "grpc/event_engine/event_engine.h"
#include "server/metrics/metrics.h"
#include "server/transport/intake.h"
#include "server/transport/poller.h"
#include "server/transport/socket.h"

namespace tensord::transport {

using grpc_event_engine::experimental::EventEngine;

// A connection's state here and in gRPC. Measured with gRPC 1.83.
inline constexpr int64_t kConnectionBytes = 11 << 10;

// What the connections of a server share.
struct ConnectionContext {
  Overhead& overhead;
  Parcels& parcels;
  metrics::Metrics& metrics;
  // How long a client may take nothing of what is sent to it.
  std::chrono::nanoseconds stall_timeout;
  // Whether replies that wait crowd others out.
  std::function<bool()> short_of_memory;
  // Gets each connection that has passed its handshake.
  std::function<void(std::unique_ptr<EventEngine::Endpoint>)> serve;
  // The sum of Intake::CountStuck.
  std::shared_ptr<std::atomic<int64_t>> stuck_calls =
      std::make_shared<std::atomic<int64_t>>(0);
};

// Thread-safe. It reads on its poller's thread, and writes on the caller's for
// as long as the socket has room.
class Connection final : public Poller::Client {
 public:
  using Callback = absl::AnyInvocable<void(absl::Status)>;

  // `memory` is what has been set aside for it.
  Connection(const ConnectionContext& context, Poller& poller,
             std::unique_ptr<Socket> socket, Overhead::Hold memory);

 private:
  class Endpoint;

  // For the endpoint.
  void Read(Callback on_read, SliceBuffer* buffer);
  bool Write(Callback on_written, SliceBuffer& data);
  void Release();

  Next Serve(uint32_t events) override;
  void Review(Instant now, bool ending) override;

  // Returns the endpoint, once there is one.
  std::unique_ptr<Endpoint> Handshake() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns false if input is waiting for memory.
  bool Receive() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  size_t ReceiveOnce() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Send() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Prompt(Instant now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether it has stuck calls, and those of all connections crowd others out.
  bool IsInTheWay(Instant now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Brings the charge, and what the poller watches for, up to date.
  void Settle() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Close() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ConnectionContext& context_;
  Poller& poller_;
  const Instant accepted_at_ = Instant::clock::now();

  absl::Mutex mutex_;
  Overhead::Hold memory_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Socket> socket_ ABSL_GUARDED_BY(mutex_);  // Null if closed.
  enum class Stage { kHandshake, kServed, kReleased };
  Stage stage_ ABSL_GUARDED_BY(mutex_) = Stage::kHandshake;

  Intake intake_ ABSL_GUARDED_BY(mutex_);
  Callback on_read_ ABSL_GUARDED_BY(mutex_);
  SliceBuffer* input_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::string held_back_ ABSL_GUARDED_BY(mutex_);  // Read, but not yet taken.
  bool readable_ ABSL_GUARDED_BY(mutex_) = true;
  bool hung_up_ ABSL_GUARDED_BY(mutex_) = false;
  int64_t stuck_calls_ ABSL_GUARDED_BY(mutex_) = 0;

  Callback on_written_ ABSL_GUARDED_BY(mutex_);
  SliceBuffer output_ ABSL_GUARDED_BY(mutex_);
  bool watches_for_room_ ABSL_GUARDED_BY(mutex_) = true;
  Instant sent_at_ ABSL_GUARDED_BY(mutex_);  // Or since when output has waited.
  std::optional<Instant> bulk_sent_at_ ABSL_GUARDED_BY(mutex_);
  Instant prompted_at_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::transport

#endif  // TENSORD_SERVER_TRANSPORT_CONNECTION_H_
