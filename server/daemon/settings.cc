#include "server/daemon/settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "absl/flags/flag.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/runtime/error.h"
#include "server/cluster/api_server.h"
#include "server/daemon/process_memory.h"
#include "server/grpc/limits.h"
#include "server/host/byte_size.h"
#include "server/host/resources.h"

namespace tensord::daemon {
namespace {

// Abseil reads an empty value of an optional flag as if the flag were absent.
struct PathFlag {
  std::optional<std::string> path;
};

bool AbslParseFlag(std::string_view text, PathFlag* flag, std::string*) {
  flag->path = text;
  return true;
}

std::string AbslUnparseFlag(const PathFlag& flag) {
  return flag.path.value_or("");
}

}  // namespace
}  // namespace tensord::daemon

ABSL_FLAG(std::vector<std::string>, listen, {"127.0.0.1:7070"},
          "Where to serve: HOST:PORT or unix:PATH, separated by commas. Port 0 "
          "picks a free one.");
ABSL_FLAG(std::string, http_listen, "",
          "Where to serve /metrics, /healthz and /readyz: HOST:PORT.");
ABSL_FLAG(std::optional<std::string>, server_name, std::nullopt,
          "The name in handles and in the header tensord-server. By default, "
          "the host's.");
ABSL_FLAG(std::optional<std::string>, cluster, std::nullopt,
          "Makes the server one of a cluster in Kubernetes: the name that its "
          "servers share, and put in front of their Leases.");
ABSL_FLAG(std::string, advertise_address, "",
          "With --cluster: the HOST:PORT at which the other servers reach "
          "this one.");
ABSL_FLAG(std::string, service_account_dir,
          std::string(tensord::cluster::kServiceAccountDir),
          "With --cluster: the folder of the service account's token, ca.crt "
          "and namespace.");
ABSL_FLAG(std::optional<int>, threads, std::nullopt,
          "The threads that compute. By default, the CPUs of the cgroup, else "
          "of the machine.");
ABSL_FLAG(std::optional<tensord::host::ByteSize>, memory_limit, std::nullopt,
          "The memory for all tensors and work, such as 4GiB. The process "
          "stays within 4/3 of it, from 1GiB up. By default, three quarters of "
          "the cgroup's, else of the machine's.");
ABSL_FLAG(std::optional<tensord::host::ByteSize>, session_memory_limit,
          std::nullopt,
          "The most that one session may use. By default, --memory_limit.");
ABSL_FLAG(tensord::daemon::PathFlag, data_dir, {},
          "Where to keep durable sessions. It is made if need be. Without it, "
          "no session can be durable.");
ABSL_FLAG(
    std::optional<tensord::host::ByteSize>, message_memory_limit, std::nullopt,
    "Holds parsed requests to less of the process's memory than they could "
    "have. Unsent replies get as much, and arriving messages twice that.");
ABSL_FLAG(int, max_connections, 65'536, "The most connections at once.");
ABSL_FLAG(int64_t, max_open_streams, 16'384,
          "The most streaming calls at once. A tenant may have half of them.");
ABSL_FLAG(absl::Duration, handle_ttl, absl::Minutes(5),
          "How long a handle stays without a call.");
ABSL_FLAG(absl::Duration, stall_timeout, absl::Minutes(1),
          "How long an upload may go without a message, and a reply unread.");
ABSL_FLAG(absl::Duration, drain_timeout, absl::Seconds(25),
          "How long requests under way may take after SIGTERM or SIGINT.");
ABSL_FLAG(tensord::daemon::PathFlag, tokens_file, {},
          "Makes every call need a token. `tensorctl token` prints the file's "
          "lines. Several files are separated by commas. They are read again "
          "when they change, as are the four below.");
ABSL_FLAG(tensord::daemon::PathFlag, tls_cert, {},
          "Turns on TLS: the server's certificate chain, in PEM.");
ABSL_FLAG(tensord::daemon::PathFlag, tls_key, {},
          "The key of --tls_cert, in PEM.");
ABSL_FLAG(tensord::daemon::PathFlag, tls_client_ca, {},
          "Makes every client need a certificate that one of these "
          "authorities has signed, in PEM.");
ABSL_FLAG(tensord::daemon::PathFlag, tls_cluster_ca, {},
          "With --cluster: the authorities that sign the other servers' "
          "certificates, in PEM. By default, --tls_cert and --tls_client_ca.");
ABSL_FLAG(bool, allow_unauthenticated, false,
          "Serve beyond loopback and Unix sockets without tokens or client "
          "certificates, although anyone who can connect can then read and "
          "delete every session.");
ABSL_FLAG(bool, allow_plaintext_tokens, false,
          "Take tokens without TLS beyond loopback and Unix sockets, for a "
          "network that something else encrypts, such as a service mesh.");

namespace tensord::daemon {
namespace {

constexpr int kMaxThreads = 1024;

template <typename... Parts>
absl::Status Wrong(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// An empty value, as from a variable that is not set, must not turn a safeguard
// off.
absl::StatusOr<std::string> ReadPath(std::string_view name,
                                     const absl::Flag<PathFlag>& flag) {
  const std::optional<std::string> path = absl::GetFlag(flag).path;
  if (path == "") return Wrong(name, " needs a path");
  return path.value_or("");
}

absl::StatusOr<auth::AccessPaths> ReadAccess() {
  auth::AccessPaths paths;
  ABSL_ASSIGN_OR_RETURN(paths.tokens,
                        ReadPath("--tokens_file", FLAGS_tokens_file));
  ABSL_ASSIGN_OR_RETURN(paths.certificate,
                        ReadPath("--tls_cert", FLAGS_tls_cert));
  ABSL_ASSIGN_OR_RETURN(paths.key, ReadPath("--tls_key", FLAGS_tls_key));
  ABSL_ASSIGN_OR_RETURN(paths.client_authorities,
                        ReadPath("--tls_client_ca", FLAGS_tls_client_ca));
  ABSL_ASSIGN_OR_RETURN(paths.cluster_authorities,
                        ReadPath("--tls_cluster_ca", FLAGS_tls_cluster_ca));
  if (paths.certificate.empty() != paths.key.empty()) {
    return Wrong("--tls_cert and --tls_key need each other");
  }
  if (!paths.client_authorities.empty() && paths.certificate.empty()) {
    return Wrong("--tls_client_ca needs --tls_cert and --tls_key");
  }
  if (!paths.cluster_authorities.empty() && paths.certificate.empty()) {
    return Wrong("--tls_cluster_ca needs --tls_cert and --tls_key");
  }
  return paths;
}

absl::StatusOr<host::Address> ReadAddress(std::string_view text,
                                          const auth::AccessPaths& access) {
  ABSL_ASSIGN_OR_RETURN(host::Address address, host::Address::Parse(text));
  if (address.IsLocal() || access.Authenticate() ||
      absl::GetFlag(FLAGS_allow_unauthenticated)) {
    return address;
  }
  return Wrong("other machines could reach ", Quote(text),
               ", and callers are not authenticated: listen on loopback or a "
               "Unix socket, or pass --tokens_file, --tls_client_ca or "
               "--allow_unauthenticated");
}

absl::Status CheckTokensStaySecret(const host::Address& address,
                                   const auth::AccessPaths& access) {
  if (address.IsLocal() || access.tokens.empty() ||
      !access.certificate.empty() ||
      absl::GetFlag(FLAGS_allow_plaintext_tokens)) {
    return absl::OkStatus();
  }
  return Wrong("tokens would cross the network to ", Quote(address.Text()),
               " in plain text: pass --tls_cert and --tls_key, or "
               "--allow_plaintext_tokens if something else encrypts it");
}

absl::Status ReadAddresses(Settings& settings) {
  for (const std::string& text : absl::GetFlag(FLAGS_listen)) {
    ABSL_ASSIGN_OR_RETURN(const host::Address address,
                          ReadAddress(text, settings.access));
    ABSL_RETURN_IF_ERROR(CheckTokensStaySecret(address, settings.access));
    settings.addresses.push_back(address);
  }
  if (settings.addresses.empty()) return Wrong("--listen needs an address");

  const std::string http = absl::GetFlag(FLAGS_http_listen);
  if (http.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(settings.http_address,
                        ReadAddress(http, settings.access));
  if (settings.http_address->path.empty()) return absl::OkStatus();
  return Wrong("--http_listen takes HOST:PORT, not a Unix socket");
}

std::string HostName() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data()
                                                        : "tensord";
}

// It travels in handles and in a header.
absl::StatusOr<std::string> ReadServerName() {
  const std::optional<std::string> name = absl::GetFlag(FLAGS_server_name);
  if (!name) return HostName();
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_';
  };
  if (name->empty() || name->size() > 253 ||
      !std::ranges::all_of(*name, allowed)) {
    return Wrong(
        "--server_name takes 1 to 253 letters, digits, '-', '.' and "
        "'_'");
  }
  return *name;
}

absl::StatusOr<sessions::StoreOptions> ReadStore(
    const host::Resources& available) {
  const host::ByteSize memory =
      absl::GetFlag(FLAGS_memory_limit)
          .value_or(host::ByteSize{available.memory_bytes / 4 * 3});
  const host::ByteSize session_memory =
      absl::GetFlag(FLAGS_session_memory_limit).value_or(memory);
  sessions::StoreOptions store{
      .memory_limit = memory.bytes,
      .session_memory_limit = std::min(session_memory.bytes, memory.bytes),
      .handle_ttl = absl::GetFlag(FLAGS_handle_ttl)};
  ABSL_ASSIGN_OR_RETURN(store.server_name, ReadServerName());
  if (store.session_memory_limit == 0) {
    return Wrong("a memory limit must be above 0");
  }
  if (store.handle_ttl <= absl::ZeroDuration() ||
      store.handle_ttl > absl::Hours(24 * 365)) {
    return Wrong("--handle_ttl must be above 0 and at most a year");
  }
  return store;
}

// It travels in handles, and other servers and callers dial it.
bool IsDialable(std::string_view text) {
  const absl::StatusOr<host::Address> address = host::Address::Parse(text);
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("-._:[]", c);
  };
  return address.ok() && address->port != 0 && address->host.size() <= 253 &&
         address->host != "0.0.0.0" && address->host != "[::]" &&
         std::ranges::all_of(text, allowed);
}

absl::Status ReadCluster(Settings& settings) {
  const std::optional<std::string> cluster = absl::GetFlag(FLAGS_cluster);
  const std::string address = absl::GetFlag(FLAGS_advertise_address);
  if (!cluster) {
    return address.empty() ? absl::OkStatus()
                           : Wrong("--advertise_address needs --cluster");
  }
  ABSL_RETURN_IF_ERROR(cluster::ValidateLabel("--cluster", *cluster));
  ABSL_RETURN_IF_ERROR(cluster::ValidateLabel("with --cluster, --server_name",
                                              settings.store.server_name));
  if (!IsDialable(address)) {
    return Wrong(
        "--cluster needs --advertise_address, the HOST:PORT at which "
        "the other servers reach this one, and not ",
        Quote(address));
  }
  ABSL_RETURN_IF_ERROR(
      CheckTokensStaySecret(*host::Address::Parse(address), settings.access));
  settings.access.in_cluster = true;
  settings.store.server_address = address;
  settings.member = cluster::MemberOptions{
      .cluster = *cluster,
      .service_account_dir = absl::GetFlag(FLAGS_service_account_dir),
      .data_dir = settings.data_dir};
  return absl::OkStatus();
}

absl::StatusOr<rpc::MessageLimits> ReadMessageLimits(int64_t memory_limit) {
  // A tenant's half must hold the largest reply, which exists twice.
  constexpr int64_t kLeast = 4 * rpc::kMaxReplyBytes;
  constexpr int64_t kMost = int64_t{1} << 40;
  const std::optional<host::ByteSize> given =
      absl::GetFlag(FLAGS_message_memory_limit);
  if (!given) {
    rpc::MessageLimits limits;
    for (int64_t* limit :
         {&limits.transport, &limits.requests, &limits.replies}) {
      *limit = std::max(*limit, memory_limit / 4);
    }
    return limits;
  }
  if (given->bytes >= kLeast && given->bytes <= kMost) {
    return rpc::MessageLimits{
        .transport = 2 * std::max(given->bytes, rpc::kMaxRequestBytes),
        .requests = given->bytes,
        .replies = given->bytes};
  }
  return Wrong("--message_memory_limit must be from ", kLeast >> 20, "MiB to ",
               kMost >> 30, "GiB");
}

}  // namespace

absl::StatusOr<Settings> ReadSettings() {
  const host::Resources available =
      host::WithinCgroups(host::MachineResources());
  Settings settings{
      .threads = absl::GetFlag(FLAGS_threads)
                     .value_or(std::min(available.cpus, kMaxThreads)),
      .max_connections = absl::GetFlag(FLAGS_max_connections),
      .max_open_streams = absl::GetFlag(FLAGS_max_open_streams),
      .stall_timeout = absl::GetFlag(FLAGS_stall_timeout),
      .drain_timeout = absl::GetFlag(FLAGS_drain_timeout)};
  ABSL_ASSIGN_OR_RETURN(settings.access, ReadAccess());
  ABSL_RETURN_IF_ERROR(ReadAddresses(settings));
  ABSL_ASSIGN_OR_RETURN(settings.store, ReadStore(available));
  ABSL_ASSIGN_OR_RETURN(settings.data_dir,
                        ReadPath("--data_dir", FLAGS_data_dir));
  ABSL_RETURN_IF_ERROR(ReadCluster(settings));
  ABSL_ASSIGN_OR_RETURN(settings.messages,
                        ReadMessageLimits(settings.store.memory_limit));

  if (settings.max_connections < 1) {
    return Wrong("--max_connections must be above 0");
  }
  if (settings.threads < 1 || settings.threads > kMaxThreads) {
    return Wrong("--threads must be from 1 to ", kMaxThreads);
  }
  if (settings.max_open_streams < 1) {
    return Wrong("--max_open_streams must be above 0");
  }
  if (settings.stall_timeout < absl::Seconds(1)) {
    return Wrong("--stall_timeout must be at least 1s");
  }
  if (settings.drain_timeout < absl::ZeroDuration()) {
    return Wrong("--drain_timeout must not be negative");
  }
  settings.store.process_memory =
      MakeProcessBudget(settings.store.memory_limit, settings.threads);
  return settings;
}

}  // namespace tensord::daemon
