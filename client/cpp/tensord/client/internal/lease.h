// Keeps a handle on one session: alive, and wherever the session goes.

#ifndef TENSORD_CLIENT_INTERNAL_LEASE_H_
#define TENSORD_CLIENT_INTERNAL_LEASE_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "tensord/client/internal/connection.h"

namespace tensord::client::internal {

// Renews a handle from a thread of its own until it is closed, by Close or by
// the destructor. A named session's handle is replaced when it is lost, as long
// as the name leads to a session with the same id. Thread-safe, except Close.
//
// Any server of a cluster forwards calls to the session's owner. They save that
// hop once the thread has reached the owner directly, and until that way fails.
class Lease {
 public:
  // `opened` is what `request` got.
  Lease(Connection connection, v1::OpenSessionRequest request,
        const v1::OpenSessionResponse& opened);
  ~Lease();

  const Connection& connection() const { return connection_; }
  std::string handle() const { return Current()->handle; }

  // A name that no other in the world has.
  std::string NewId();

  // As Connection::Run, and also after the handle has been replaced.
  absl::Status Run(Retries retries, Connection::Send send);

  // Runs a unary call that changes nothing, and fills in its handle.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method,
                                Request request,
                                const std::optional<Retries>& retries = {}) {
    Response response;
    ABSL_RETURN_IF_ERROR(Run(retries.value_or(connection_.BeginLookup()),
                             [&](const Attempt& attempt) {
                               request.set_handle(attempt.handle);
                               return attempt.Send(method, request, response);
                             }));
    return response;
  }

  // Runs a call that may write, and fills in its handle and its ids. `send`
  // leaves the reply in `response`.
  template <typename Request, typename Response>
  absl::Status Write(Request& request, Response& response,
                     absl::Duration timeout, Connection::Send send) {
    const bool own_id = request.request_id().empty();
    if (own_id) request.set_request_id(NewId());
    for (std::string& id : TakeSpentIds())
      request.add_forget_request_ids(std::move(id));
    int attempts = 0;
    ABSL_RETURN_IF_ERROR(Run(connection_.Begin(Retries::kWrite, timeout),
                             [&](const Attempt& attempt) {
                               ++attempts;
                               request.set_handle(attempt.handle);
                               return send(attempt);
                             }));
    // Of an id that was sent twice, the first copy may still be on its way.
    if (own_id && attempts == 1 && Committed(response))
      Spend(request.request_id());
    if (own_id) response.clear_already_applied();
    return absl::OkStatus();
  }

  // At most once.
  absl::Status Close();

 private:
  struct Binding {
    const std::string handle;
    const std::string server;  // The one that made the handle.
    const std::optional<Connection> shortcut;
    std::atomic<bool> direct = false;  // Whether calls take the shortcut.
  };

  static bool Committed(const v1::UploadResponse&) { return true; }
  static bool Committed(const v1::ExecuteResponse& response) {
    return response.version() != 0;
  }

  std::shared_ptr<Binding> Bind(const v1::OpenSessionResponse& opened) const;
  std::shared_ptr<Binding> Current() const;
  // Returns OK once `old`, which failed with `cause`, has been replaced.
  absl::Status Reopen(const Binding& old, const absl::Status& cause,
                      absl::Time deadline);
  void Renew(absl::Duration ttl);
  std::vector<std::string> TakeSpentIds();
  void Spend(std::string id);

  const Connection connection_;
  v1::OpenSessionRequest reopening_;
  const std::string session_id_;
  std::string id_prefix_;
  std::atomic<uint64_t> ids_ = 0;

  mutable absl::Mutex mutex_;
  std::shared_ptr<Binding> binding_ ABSL_GUARDED_BY(mutex_);
  // The request ids that the server may forget.
  std::vector<std::string> spent_ids_ ABSL_GUARDED_BY(mutex_);

  absl::Notification closing_;
  std::thread renewer_;
};

}  // namespace tensord::client::internal

#endif  // TENSORD_CLIENT_INTERNAL_LEASE_H_
