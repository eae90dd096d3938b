// Keeps a handle on one session: alive, and wherever the session goes.

#ifndef TENSORD_CLIENT_INTERNAL_LEASE_H_
#define TENSORD_CLIENT_INTERNAL_LEASE_H_

#include <atomic>
#include <memory>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "tensord/client/internal/connection.h"

namespace tensord::client::internal {

// Renews a handle from a thread of its own until it is closed, by Close or by
// the destructor. A named session's handle is replaced when it is lost, as long
// as the name leads to a session with the same id. Thread-safe, except Close.
class Lease {
 public:
  using Attempt =
      absl::FunctionRef<absl::Status(const Route&, const std::string& handle)>;

  // `opened` is what `request` got on `route`.
  Lease(std::shared_ptr<const Connection> connection, const Route& route,
        v1::OpenSessionRequest request, const v1::OpenSessionResponse& opened);
  ~Lease();

  const std::shared_ptr<const Connection>& connection() const {
    return connection_;
  }

  // Makes `attempt`, and makes it again whenever it was refused for going to
  // the wrong server or for its handle, and so has had no effect.
  absl::Status Run(absl::Time deadline, Attempt attempt);

  // Runs a unary call, and fills in the request's handle.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method,
                                Request& request, absl::Time deadline) {
    Response response;
    ABSL_RETURN_IF_ERROR(
        Run(deadline, [&](const Route& route, const std::string& handle) {
          request.set_handle(handle);
          return connection_->Send(route, deadline, method, request, response);
        }));
    return response;
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method,
                                Request& request) {
    return Call(method, request, connection_->Deadline());
  }

  // Asks whether the handle is good on that route. It is an Attempt.
  absl::Status Probe(const Route& route, const std::string& handle,
                     absl::Time deadline) const;

  // At most once.
  absl::Status Close();

 private:
  struct Binding {
    Route route;
    std::string handle;
    std::string server;  // The one that made the handle.
  };
  using SharedBinding = std::shared_ptr<const Binding>;

  static SharedBinding Bind(const Route& route,
                            const v1::OpenSessionResponse& opened);
  SharedBinding Current() const;
  // Returns false, and does nothing, if the handle is no longer that of `old`.
  bool Replace(const Binding& old, SharedBinding fresh);

  absl::Status Pursue(absl::Time deadline, Attempt attempt);
  // Replaces the handle of `old`, which failed with `cause`, asking first on
  // `route`.
  absl::Status Reopen(const Binding& old, const absl::Status& cause,
                      Route route, absl::Time deadline);
  absl::Status CloseHandle(const Binding& binding, absl::Time deadline) const;
  void Renew(absl::Duration ttl);

  const std::shared_ptr<const Connection> connection_;
  const v1::OpenSessionRequest reopening_;
  const std::string session_id_;

  mutable absl::Mutex mutex_;
  SharedBinding binding_ ABSL_GUARDED_BY(mutex_);
  // Whether the last call found the server away.
  std::atomic<bool> lost_ = false;

  absl::Notification closing_;
  std::thread renewer_;
};

}  // namespace tensord::client::internal

#endif  // TENSORD_CLIENT_INTERNAL_LEASE_H_
