#include "server/host/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace tensord::host {

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const auto refuse = [text](std::string_view why) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot listen on '", absl::CHexEscape(text), "': ", why));
  };
  Address address;
  if (absl::ConsumePrefix(&text, "unix:")) {
    if (text.starts_with("///")) text.remove_prefix(2);
    if (text.empty() || text.size() >= sizeof(sockaddr_un::sun_path)) {
      return refuse("a socket's path has 1 to 107 bytes");
    }
    address.path = text;
    return address;
  }
  const size_t colon = text.rfind(':');
  if (colon == 0 || colon == std::string_view::npos ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) ||
      address.port < 0 || address.port > 65535) {
    return refuse("expected HOST:PORT or unix:PATH");
  }
  address.host = text.substr(0, colon);
  return address;
}

bool Address::IsLocal() const {
  if (!path.empty() || host == "localhost") return true;
  if (host.starts_with('[') && host.ends_with(']')) {
    in6_addr v6{};
    const std::string bare = host.substr(1, host.size() - 2);
    return inet_pton(AF_INET6, bare.c_str(), &v6) == 1 &&
           IN6_IS_ADDR_LOOPBACK(&v6);
  }
  in_addr v4{};
  return inet_pton(AF_INET, host.c_str(), &v4) == 1 &&
         ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
}

absl::Status Address::CheckVacant() const {
  if (path.empty()) return absl::OkStatus();
  sockaddr_un target{.sun_family = AF_UNIX};
  path.copy(target.sun_path, sizeof(target.sun_path) - 1);
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  const bool answers = connect(probe, reinterpret_cast<sockaddr*>(&target),
                               sizeof(target)) == 0 ||
                       errno == EAGAIN;
  close(probe);
  if (!answers) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("cannot listen on ", Text(), ": another server does"));
}

std::string Address::Text() const {
  return path.empty() ? absl::StrCat(host, ":", port)
                      : absl::StrCat("unix:", path);
}

}  // namespace tensord::host
