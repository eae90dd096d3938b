// Bounds the calls in progress and the memory of their messages, and turns new
// calls away while the server drains.

#ifndef TENSORD_SERVER_RPC_CALL_GATE_H_
#define TENSORD_SERVER_RPC_CALL_GATE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "core/runtime/error.h"
#include "server/rpc/limits.h"
#include "server/rpc/shared_limit.h"

namespace tensord {

// Thread-safe.
class CallGate {
 public:
  // A call counts for as long as it holds one.
  using Pass = SharedLimit::Share;

  static absl::Status Draining() {
    return Error(Reason::kDraining, "the server is shutting down");
  }

  CallGate(int64_t max_calls, int64_t max_open_streams,
           int64_t message_memory_limit = kMessageMemoryBytes)
      : calls_("max_calls", max_calls),
        streams_("max_open_streams", max_open_streams),
        requests_("request_memory_limit", message_memory_limit),
        replies_("reply_memory_limit", message_memory_limit) {}

  // For a request or a wait, and for a stream, idle or not. They fail with
  // DRAINING or OVERLOADED.
  absl::StatusOr<Pass> Enter(std::string_view tenant) {
    if (closed_) return Draining();
    return calls_.Take(tenant);
  }
  absl::StatusOr<Pass> EnterStream(std::string_view tenant) {
    if (closed_) return Draining();
    return streams_.Take(tenant);
  }

  // For a parsed request, and for a reply until it is sent. They fail with
  // OVERLOADED. Neither can use up the room of the other, so clients that do
  // not read hold up no writer.
  absl::StatusOr<Pass> HoldRequest(std::string_view tenant, int64_t bytes) {
    if (bytes <= kUncountedMessageBytes) return Pass();
    return requests_.Take(tenant, bytes);
  }
  absl::StatusOr<Pass> HoldReply(std::string_view tenant, int64_t bytes) {
    if (bytes <= kUncountedMessageBytes) return Pass();
    return replies_.Take(tenant, bytes);
  }
  bool IsShortOfMemory(std::string_view tenant) const {
    return requests_.IsShort(tenant) || replies_.IsShort(tenant);
  }
  int64_t max_parsed_request_bytes() const { return requests_.tenant_value(); }

  void Close() { closed_ = true; }

  int64_t open_streams() const { return streams_.used(); }
  int64_t request_bytes() const { return requests_.used(); }
  int64_t reply_bytes() const { return replies_.used(); }

  void ReportLimits(std::string_view tenant,
                    std::map<std::string, int64_t>& limits) const {
    for (const SharedLimit* limit :
         {&calls_, &streams_, &requests_, &replies_}) {
      limit->Report(tenant, limits);
    }
    limits["max_parsed_request_bytes"] = max_parsed_request_bytes();
  }

 private:
  SharedLimit calls_;
  SharedLimit streams_;
  SharedLimit requests_;
  SharedLimit replies_;
  std::atomic<bool> closed_ = false;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_RPC_CALL_GATE_H_
