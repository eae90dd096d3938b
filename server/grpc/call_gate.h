// Bounds the calls in progress and the memory of their messages, and turns new
// calls away while the server drains.

#ifndef TENSORD_SERVER_GRPC_CALL_GATE_H_
#define TENSORD_SERVER_GRPC_CALL_GATE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "core/runtime/error.h"
#include "server/scheduler/shared_limit.h"
#include "server/transport/overhead.h"
#include "server/transport/parcels.h"

namespace tensord::rpc {

// The most that messages may take at each stage, if the process has the room.
struct MessageLimits {
  int64_t transport = 256 << 20;
  int64_t requests = 512 << 20;
  int64_t replies = 256 << 20;
};

// Thread-safe.
class CallGate {
 public:
  // A call or a message counts for as long as it holds one.
  struct Pass {
    void reset() { *this = {}; }

    scheduler::SharedLimit::Share share;
    transport::Overhead::Hold memory;
  };

  static absl::Status Draining() {
    return Error(Reason::kDraining, "the server is shutting down");
  }

  CallGate(int64_t max_calls, int64_t max_open_streams,
           const MessageLimits& messages = {},
           transport::Overhead::Options overhead = {});

  // For a request or a wait, and for a stream, idle or not. They fail with
  // DRAINING or OVERLOADED.
  absl::StatusOr<Pass> Enter(std::string_view tenant);
  absl::StatusOr<Pass> EnterStream(std::string_view tenant);

  // Makes `message` ready to be parsed, and returns the memory that was set
  // aside for that. It fails with OVERLOADED if the message had no room.
  absl::StatusOr<transport::Overhead::Hold> Collect(grpc::ByteBuffer& message);

  // For a parsed request, and for a reply until it is sent. They fail with
  // OVERLOADED. Each has a limit of its own, so clients that do not read hold
  // up no writer.
  absl::StatusOr<Pass> HoldRequest(std::string_view tenant, int64_t bytes,
                                   transport::Overhead::Hold set_aside = {});
  absl::StatusOr<Pass> HoldReply(std::string_view tenant, int64_t bytes);
  // For the plan of a program with so many steps, of which `own_steps` are in
  // the request and the rest in stored programs. It fails with OVERLOADED.
  absl::StatusOr<transport::Overhead::Hold> HoldPlan(int64_t steps,
                                                     int64_t own_steps);
  // The same for what is made of a program's text.
  absl::StatusOr<transport::Overhead::Hold> HoldText(int64_t bytes) {
    return Take(bytes, bytes);
  }

  // Whether the tenant's messages, or everybody's, are near their limits.
  bool IsShortOfMemory(std::string_view tenant) const {
    return requests_.IsShort(tenant) || replies_.IsShort(tenant);
  }
  int64_t max_parsed_request_bytes() const { return requests_.tenant_value(); }

  absl::Status ProcessIsFull() const;

  void Close() { closed_ = true; }

  transport::Overhead& overhead() { return overhead_; }
  transport::Parcels& parcels() { return parcels_; }
  int64_t open_streams() const { return streams_.used(); }
  int64_t request_bytes() const { return requests_.used(); }
  int64_t reply_bytes() const { return replies_.used(); }

  void ReportLimits(std::string_view tenant,
                    std::map<std::string, int64_t>& limits) const;

 private:
  absl::StatusOr<Pass> Admit(scheduler::SharedLimit& limit,
                             std::string_view tenant,
                             transport::Overhead::Use use);
  absl::StatusOr<Pass> Hold(scheduler::SharedLimit& limit,
                            std::string_view tenant, int64_t bytes,
                            transport::Overhead::Hold set_aside);
  // `bytes` more for something that then takes `total`.
  absl::StatusOr<transport::Overhead::Hold> Take(int64_t bytes, int64_t total);

  transport::Overhead overhead_;
  transport::Parcels parcels_;
  scheduler::SharedLimit calls_;
  scheduler::SharedLimit streams_;
  scheduler::SharedLimit requests_;
  scheduler::SharedLimit replies_;
  std::atomic<bool> closed_ = false;
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_CALL_GATE_H_
