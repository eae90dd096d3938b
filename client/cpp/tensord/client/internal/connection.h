// A channel to a server. Every call is set up here, so this is the one place
// that knows of tokens, headers and gRPC's form of errors.

#ifndef TENSORD_CLIENT_INTERNAL_CONNECTION_H_
#define TENSORD_CLIENT_INTERNAL_CONNECTION_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tensord/client/client.h"
#include "tensord/client/internal/retries.h"
#include "tensord/client/internal/settings.h"
#include "tensord/v1/service.grpc.pb.h"

namespace tensord::client::internal {

using Stub = v1::TensorService::Stub;
template <typename Request, typename Response>
using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&,
                                      Response*);

inline constexpr int64_t kChunkBytes = 1 << 20;

// Both keep the reason and the details, for error.h to read. A call's
// ClientContext must outlive the conversion of its status.
absl::Status ToStatus(const grpc::Status& status);
absl::Status ToStatus(const v1::Error& error);

// An error of the library's own, with a reason as a server's has.
absl::Status Failure(absl::StatusCode code, std::string_view reason,
                     std::string_view message);

// Makes `call` for each page of a listing, and joins their `items`.
template <typename Request, typename Call, typename Response, typename Item>
absl::StatusOr<std::vector<Item>> JoinPages(
    Request request, Call call,
    google::protobuf::RepeatedPtrField<Item>* (Response::*items)()) {
  std::vector<Item> all;
  do {
    ABSL_ASSIGN_OR_RETURN(Response page, call(request));
    for (Item& item : *(page.*items)()) all.push_back(std::move(item));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return all;
}

// One sending of a call.
struct Attempt {
  // Returns the stub on which to start the call with `context`.
  Stub& Prepare(grpc::ClientContext& context) const;

  template <typename Request, typename Response>
  absl::Status Send(Method<Request, Response> method, const Request& request,
                    Response& response) const {
    grpc::ClientContext context;
    return Finish((Prepare(context).*method)(&context, request, &response));
  }
  absl::Status Finish(const grpc::Status& status) const;

  const Connection& connection;
  absl::Time deadline;
  std::string_view handle;  // If the call is on a session.
};

// Thread-safe. Copies share the channel.
class Connection {
 public:
  using Send = absl::FunctionRef<absl::Status(const Attempt&)>;

  Connection(std::string_view address, const ClientOptions& options);

  const std::string& address() const { return address_; }
  const ClientOptions& options() const { return shared_->options; }

  // The same channel, with calls that ask for `server`, or for none.
  Connection Naming(std::string_view server) const;
  // A channel to the address that a server gave, if that is trusted.
  std::optional<Connection> Shortcut(std::string_view address) const;
  // Whether it is connected. If not, it starts to connect.
  bool IsReady() const;

  Retries Begin(Retries::Kind kind, absl::Duration timeout) const {
    return {shared_->policy, kind, timeout};
  }
  Retries BeginLookup() const {
    return Begin(Retries::kLookup, options().timeout);
  }

  // Calls `send` for as long as `retries` says.
  absl::Status Run(Retries retries, Send send) const;

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(
      Method<Request, Response> method, const Request& request,
      const std::optional<Retries>& retries = {}) const {
    Response response;
    ABSL_RETURN_IF_ERROR(
        Run(retries.value_or(BeginLookup()), [&](const Attempt& attempt) {
          return attempt.Send(method, request, response);
        }));
    return response;
  }

 private:
  friend struct Attempt;

  struct Shared {
    const ClientOptions options;
    const absl::StatusOr<Settings> settings;  // Or why no call can be made.
    RetryPolicy policy;
  };

  void Dial(const std::string& target, bool is_shortcut);

  std::string address_;
  std::shared_ptr<Shared> shared_;
  std::shared_ptr<grpc::Channel> channel_;
  std::shared_ptr<Stub> stub_;
  std::string server_;
};

}  // namespace tensord::client::internal

#endif  // TENSORD_CLIENT_INTERNAL_CONNECTION_H_
