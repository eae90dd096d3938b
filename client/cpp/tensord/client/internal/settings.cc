#include "tensord/client/internal/settings.h"

#include <arpa/inet.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <typeinfo>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "grpcpp/security/credentials.h"

namespace tensord::client::internal {
namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::StatusOr<bool> ReadSwitch(std::optional<bool> option, const char* name) {
  bool on = option.value_or(false);
  const std::string text = Variable(name);
  if (option || text.empty() || absl::SimpleAtob(text, &on)) return on;
  return absl::InvalidArgumentError(
      absl::StrCat(name, " takes 1 or 0, not '", text, "'"));
}

bool IsMadeOf(std::string_view text, std::string_view characters) {
  return !text.empty() &&
         text.find_first_not_of(characters) == std::string_view::npos;
}

// The two sides of the last colon.
std::pair<std::string, std::string> SplitAddress(std::string_view address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos) return {};
  return {absl::AsciiStrToLower(address.substr(0, colon)),
          std::string(address.substr(colon + 1))};
}

bool IsHost(std::string_view host) {
  if (absl::ConsumePrefix(&host, "[")) {
    return absl::ConsumeSuffix(&host, "]") &&
           IsMadeOf(host, "0123456789abcdef:.");
  }
  return IsMadeOf(host, "abcdefghijklmnopqrstuvwxyz0123456789-._");
}

// A HOST:PORT in which "*" may stand for the front of the host, or the port.
bool IsPattern(std::string_view text) {
  const auto [host, port] = SplitAddress(text);
  return (host == "*" || IsHost(absl::StripPrefix(host, "*"))) &&
         (port == "*" || IsMadeOf(port, "0123456789"));
}

bool Matches(std::string_view address, std::string_view pattern) {
  const auto [host, port] = SplitAddress(address);
  const auto [hosts, ports] = SplitAddress(pattern);
  return (ports == "*" || ports == port) &&
         (hosts.starts_with('*') ? host.ends_with(hosts.substr(1))
                                 : host == hosts);
}

bool IsLoopback(const std::string& host) {
  if (host.starts_with('[')) {
    const std::string bare = host.substr(1, host.size() - 2);
    in6_addr v6 = {};
    return inet_pton(AF_INET6, bare.c_str(), &v6) == 1 &&
           (IN6_IS_ADDR_LOOPBACK(&v6) ||
            (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == IN_LOOPBACKNET));
  }
  in_addr v4 = {};
  return inet_pton(AF_INET, host.c_str(), &v4) == 1 && host.starts_with("127.");
}

// gRPC has no call that tells, but its plain credentials have their own class.
bool IsPlaintext(const grpc::ChannelCredentials& credentials) {
  const auto owned = grpc::InsecureChannelCredentials();
  const grpc::ChannelCredentials& plain = *owned;
  return typeid(credentials) == typeid(plain);
}

// Empty for an empty path.
absl::StatusOr<std::string> ReadPem(std::string_view setting,
                                    const std::string& path) {
  if (path.empty()) return "";
  std::ifstream file(path);
  // Several times a system's whole bundle of roots.
  std::string text(size_t{4} << 20, '\0');
  if (!file.is_open() || file.read(text.data(), text.size()).bad()) {
    return absl::ErrnoToStatus(
        errno, absl::StrCat("cannot read ", setting, " '", path, "'"));
  }
  text.resize(file.gcount());
  if (absl::StrContains(text, "-----BEGIN ")) return text;
  return absl::InvalidArgumentError(
      absl::StrCat(setting, " '", path, "' is not a PEM file"));
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> ReadCredentials(
    const ClientOptions& options) {
  if (options.credentials) return options.credentials;
  ABSL_ASSIGN_OR_RETURN(const bool tls, ReadSwitch(options.tls, "TENSORD_TLS"));
  const std::string ca = options.tls_ca.value_or(Variable("TENSORD_TLS_CA"));
  const std::string cert =
      options.tls_cert.value_or(Variable("TENSORD_TLS_CERT"));
  const std::string key = options.tls_key.value_or(Variable("TENSORD_TLS_KEY"));
  if (cert.empty() != key.empty()) {
    return absl::InvalidArgumentError(
        "tls_cert and tls_key go together, and only one of them is set");
  }
  if (!tls && ca.empty() && cert.empty()) {
    return grpc::InsecureChannelCredentials();
  }
  grpc::SslCredentialsOptions pem;
  ABSL_ASSIGN_OR_RETURN(pem.pem_root_certs, ReadPem("tls_ca", ca));
  ABSL_ASSIGN_OR_RETURN(pem.pem_cert_chain, ReadPem("tls_cert", cert));
  ABSL_ASSIGN_OR_RETURN(pem.pem_private_key, ReadPem("tls_key", key));
  return grpc::SslCredentials(pem);
}

absl::StatusOr<std::vector<std::string>> ReadPeers(
    const ClientOptions& options) {
  const std::vector<std::string> inherited =
      absl::StrSplit(Variable("TENSORD_PEERS"), ',', absl::SkipWhitespace());
  std::vector<std::string> peers = options.peers.value_or(inherited);
  for (std::string& peer : peers) {
    absl::StripAsciiWhitespace(&peer);
    if (IsPattern(peer)) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "a peer is HOST:PORT, in which * may stand for the front of the host "
        "or for the port, and not '",
        peer, "'"));
  }
  return peers;
}

absl::StatusOr<std::optional<absl::Duration>> ReadRetryWindow(
    const ClientOptions& options) {
  const std::string text = Variable("TENSORD_RETRY_SECONDS");
  if (options.retry_window || text.empty()) return options.retry_window;
  double seconds = 0;
  if (absl::SimpleAtod(text, &seconds) && seconds >= 0) {
    return absl::Seconds(seconds);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "TENSORD_RETRY_SECONDS takes a number from 0 up, not '", text, "'"));
}

}  // namespace

absl::StatusOr<Settings> Settings::Read(std::string_view address,
                                        const ClientOptions& options) {
  Settings settings;
  std::string token = options.token.value_or(Variable("TENSORD_TOKEN"));
  absl::StripAsciiWhitespace(&token);  // Such as the newline of its file.
  // gRPC ends the process over a header that it cannot send.
  if (!absl::c_all_of(token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        "the token may hold only printable ASCII, without spaces");
  }
  if (!token.empty()) settings.authorization = absl::StrCat("Bearer ", token);
  ABSL_ASSIGN_OR_RETURN(settings.credentials, ReadCredentials(options));
  ABSL_ASSIGN_OR_RETURN(const bool allowed,
                        ReadSwitch(options.allow_plaintext_tokens,
                                   "TENSORD_ALLOW_PLAINTEXT_TOKENS"));
  settings.local_only =
      !token.empty() && !allowed && IsPlaintext(*settings.credentials);
  const std::string_view bare = absl::StripPrefix(address, "dns:///");
  if (settings.local_only && !IsLocal(address)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the token would go to ", bare,
        " in plain text; turn on TLS or, if the network is encrypted in "
        "another way, set TENSORD_ALLOW_PLAINTEXT_TOKENS=1"));
  }
  ABSL_ASSIGN_OR_RETURN(settings.trusted, ReadPeers(options));
  if (IsHostPort(bare)) settings.trusted.push_back(absl::StrCat("*.", bare));
  ABSL_ASSIGN_OR_RETURN(settings.retry_window, ReadRetryWindow(options));
  return settings;
}

bool Settings::Trusts(std::string_view address) const {
  return IsHostPort(address) &&
         (!local_only || IsLocal(absl::StrCat("dns:///", address))) &&
         absl::c_any_of(trusted, [&](const std::string& pattern) {
           return Matches(address, pattern);
         });
}

bool IsLocal(std::string_view target) {
  if (target.starts_with("unix:") || target.starts_with("unix-abstract:"))
    return true;
  absl::ConsumePrefix(&target, "dns:///");
  const std::string host = SplitAddress(target).first;
  return IsHostPort(target) && (host == "localhost" || IsLoopback(host));
}

bool IsHostPort(std::string_view text) {
  return IsPattern(text) && !absl::StrContains(text, '*');
}

std::string AddressOrDefault(std::string_view address) {
  if (!address.empty()) return std::string(address);
  const std::string inherited = Variable("TENSORD_ADDRESS");
  return inherited.empty() ? "127.0.0.1:7070" : inherited;
}

}  // namespace tensord::client::internal
