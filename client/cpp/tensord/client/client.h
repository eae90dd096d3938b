// The way into tensord's C++ client. This header includes the others.
//
//   const Client client("127.0.0.1:7070");
//   ABSL_ASSIGN_OR_RETURN(Session session, client.OpenSession("shop"));

#ifndef TENSORD_CLIENT_CLIENT_H_
#define TENSORD_CLIENT_CLIENT_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"
#include "grpcpp/support/client_interceptor.h"
#include "tensord/client/error.h"
#include "tensord/client/pipeline.h"
#include "tensord/client/program.h"
#include "tensord/client/session.h"
#include "tensord/client/table.h"
#include "tensord/client/tensor.h"
#include "tensord/v1/service.pb.h"

namespace tensord::client {
namespace internal {
class Connection;
}  // namespace internal

using Interceptors = std::vector<
    std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface>>;

// An option that is not set is read from the environment: `token` from
// TENSORD_TOKEN, `tls_ca` from TENSORD_TLS_CA, and so on. If they cannot be
// used, every call fails and says why.
struct ClientOptions {
  // Sent with every call as a bearer token, unless it is empty.
  std::optional<std::string> token;
  // Uses TLS, with the system's roots. Any of the next three implies it.
  std::optional<bool> tls;
  // A PEM file of the roots to trust instead.
  std::optional<std::string> tls_ca;
  // For mutual TLS, the PEM files of this client's certificate and key.
  std::optional<std::string> tls_cert;
  std::optional<std::string> tls_key;
  // The servers that may be dialled directly when they own a session, beyond
  // subdomains of the client's address: HOST:PORT, in which "*" may stand for
  // the front of the host or for the port.
  std::optional<std::vector<std::string>> peers;
  // Lets the token go to other machines without TLS, as behind a service mesh.
  std::optional<bool> allow_plaintext_tokens;
  // Takes the place of the TLS options.
  std::shared_ptr<grpc::ChannelCredentials> credentials;
  // The deadline of calls that take none of their own, retries included. Each
  // attempt at a look-up also ends after 30 seconds.
  absl::Duration timeout = absl::InfiniteDuration();
  // How long a call is retried after its first failure; zero for not at all. By
  // default TENSORD_RETRY_SECONDS, else 120 seconds, or 30 as long as no server
  // has ever answered.
  std::optional<absl::Duration> retry_window;
  // Called before each retry, on the call's thread, with the time since its
  // first failure.
  std::function<void(const absl::Status& failure, absl::Duration waited)>
      on_retry;
  // They take precedence over the library's own.
  grpc::ChannelArguments channel_arguments;
  // Called for each channel. Interceptors see every attempt.
  std::function<Interceptors()> interceptors;
};

// OpenSessionRequest explains these.
struct SessionOptions {
  v1::OpenSessionRequest::Mode mode = v1::OpenSessionRequest::MODE_EITHER;
  bool read_only = false;
  bool durable = false;
  bool in_memory = false;
  std::optional<absl::Duration> session_ttl;
  std::optional<absl::Duration> handle_ttl;
};

// For dumping, restoring and moving a whole session.
struct SessionTransferOptions {
  // The session's tenant, if not the caller's own. That needs the admin role.
  std::optional<std::string> tenant;
  // Its total is an estimate, or 0 in a restore.
  Progress progress;
  absl::Duration timeout = absl::InfiniteDuration();
  // For a restore: if the session exists, the backup takes the place of all
  // that it holds, in one commit, and its handles stay open.
  bool replace = false;
  // For a restore: makes the source start again, so that the call can be
  // retried if the server refuses it for the moment.
  std::function<absl::Status()> rewind;
};

// A connection to a server, made on first use and remade when it breaks. Calls
// are retried while the server is away or overloaded. It is thread-safe, copies
// share it, and sessions may outlive it.
class Client {
 public:
  // Gives a dump's next bytes, which must last until it is called again, or
  // none at the end.
  using DumpSource = absl::FunctionRef<absl::StatusOr<std::string_view>()>;

  // `address` is "HOST:PORT" or "unix:PATH". By default it is TENSORD_ADDRESS,
  // else 127.0.0.1:7070.
  explicit Client(std::string_view address = {},
                  const ClientOptions& options = {});

  const std::string& address() const;

  absl::StatusOr<v1::GetServerInfoResponse> GetServerInfo() const;

  // Without a name, the session is private and ends with the returned object.
  // A new named one is durable if the server has a data directory.
  absl::StatusOr<Session> OpenSession(std::string_view name = {},
                                      const SessionOptions& options = {}) const;

  // The named sessions of one server, from every page, in the order of their
  // names. `all_tenants` needs the admin role.
  absl::StatusOr<std::vector<v1::SessionInfo>> ListSessions(
      std::string_view prefix = {}, bool all_tenants = false) const;

  // Ends a named session, with its tensors and handles. Naming a tenant other
  // than the caller's own needs the admin role.
  absl::Status DeleteSession(
      std::string_view name,
      const std::optional<std::string>& tenant = std::nullopt) const;

  // Gives `sink` a backup of one snapshot of a named session. If `sink` fails,
  // that is the result.
  absl::StatusOr<v1::SessionInfo> DumpSession(
      std::string_view name, Session::ByteSink sink,
      const SessionTransferOptions& options = {}) const;

  // Creates a session from a backup, whole or not at all. An empty `name` is
  // the one that it was dumped under. With `durable` unset, it is durable if it
  // was, or if the server has a data directory.
  absl::StatusOr<v1::SessionInfo> RestoreSession(
      std::string_view name, DumpSource source,
      std::optional<bool> durable = std::nullopt,
      const SessionTransferOptions& options = {}) const;

  // The server that answers, and those of its cluster that own a session.
  absl::StatusOr<std::vector<v1::ServerAddress>> ListServers() const;

  // A client whose calls go to one server of the cluster, which has just
  // answered. `server` is its name, or a HOST:PORT, which then gets the token
  // whatever the peers are.
  absl::StatusOr<Client> At(std::string_view server) const;
  absl::StatusOr<Client> At(const v1::ServerAddress& server) const {
    return At(server.server());
  }

  // Moves a named session to the server of `destination`, with its id and all
  // that it holds. Its callers wait meanwhile. Whatever fails, the session is
  // at one of the two servers and whole. It needs the admin role.
  absl::StatusOr<v1::SessionInfo> MoveSession(
      std::string_view name, const Client& destination,
      const SessionTransferOptions& options = {}) const;

  // Frees the session names of a server that is gone for good, and returns
  // their number. It needs the admin role, and fails with SERVER_ALIVE unless
  // the cluster knows that server to be gone.
  absl::StatusOr<int64_t> ReleaseServer(std::string_view server) const;

 private:
  std::shared_ptr<const internal::Connection> connection_;
};

}  // namespace tensord::client

#endif  // TENSORD_CLIENT_CLIENT_H_
