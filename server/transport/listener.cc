#include "server/transport/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <limits>
#include <string>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace tensord::transport {
namespace {

void SetOption(int descriptor, int level, int option, int value) {
  setsockopt(descriptor, level, option, &value, sizeof(value));
}

in_port_t& PortOf(sockaddr& address) {
  return address.sa_family == AF_INET
             ? reinterpret_cast<sockaddr_in&>(address).sin_port
             : reinterpret_cast<sockaddr_in6&>(address).sin6_port;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(
    host::Address address) {
  ABSL_RETURN_IF_ERROR(address.CheckVacant());
  const std::string text = address.Text();
  std::unique_ptr<Listener> listener(new Listener(std::move(address)));
  const absl::Status status = listener->address_.path.empty()
                                  ? listener->BindHost()
                                  : listener->BindPath();
  if (status.ok()) return listener;
  return absl::UnavailableError(
      absl::StrCat("cannot listen on ", text, ": ", status.message()));
}

Listener::~Listener() {
  if (!address_.path.empty() && !descriptors_.empty()) {
    unlink(address_.path.c_str());
  }
  for (const int descriptor : descriptors_) close(descriptor);
}

absl::Status Listener::BindPath() {
  const char* const path = address_.path.c_str();
  // A server that was killed has left its socket behind.
  if (struct stat file{}; stat(path, &file) == 0 && S_ISSOCK(file.st_mode)) {
    unlink(path);
  }
  sockaddr_un target{.sun_family = AF_UNIX};
  address_.path.copy(target.sun_path, sizeof(target.sun_path) - 1);
  return Bind(reinterpret_cast<sockaddr*>(&target), sizeof(target));
}

absl::Status Listener::BindHost() {
  std::string host = address_.host;
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  }
  if (host == "0.0.0.0" || host == "::") {
    sockaddr_in6 both{.sin6_family = AF_INET6};
    if (Bind(reinterpret_cast<sockaddr*>(&both), sizeof(both)).ok()) {
      return absl::OkStatus();
    }
    host = "0.0.0.0";
  }
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), "0", &hints, &found)) {
    return absl::NotFoundError(gai_strerror(error));
  }
  const absl::Cleanup release = [found] { freeaddrinfo(found); };
  absl::Status status;
  for (const addrinfo* next = found; next != nullptr; next = next->ai_next) {
    status.Update(Bind(next->ai_addr, next->ai_addrlen));
  }
  return descriptors_.empty() ? status : absl::OkStatus();
}

absl::Status Listener::Bind(sockaddr* target, socklen_t size) {
  const bool has_port = target->sa_family != AF_UNIX;
  const int descriptor =
      socket(target->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return absl::UnavailableError(std::strerror(errno));
  if (has_port) {
    PortOf(*target) = htons(address_.port);
    SetOption(descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
    SetOption(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  }
  // The system lowers the backlog to its own limit.
  if (bind(descriptor, target, size) != 0 ||
      listen(descriptor, std::numeric_limits<int>::max()) != 0 ||
      getsockname(descriptor, target, &size) != 0) {
    const absl::Cleanup discard = [descriptor] { close(descriptor); };
    return absl::UnavailableError(std::strerror(errno));
  }
  if (has_port) address_.port = ntohs(PortOf(*target));
  descriptors_.push_back(descriptor);
  return absl::OkStatus();
}

}  // namespace tensord::transport
