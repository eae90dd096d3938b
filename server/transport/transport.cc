#include "server/transport/transport.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <utility>

#include "absl/log/log.h"
#include "absl/time/clock.h"

namespace tensord::transport {

Transport::Transport(std::vector<std::unique_ptr<Listener>> listeners,
                     Options options, ConnectionContext context)
    : context_(std::move(context)),
      options_(std::move(options)),
      listeners_(std::move(listeners)),
      pollers_(options_.threads),
      stop_(eventfd(0, EFD_CLOEXEC)),
      acceptor_([this] { Listen(); }) {}

Transport::~Transport() {
  Stop();
  close(stop_);
  pollers_.clear();
  // gRPC frees the last of what it has read on threads of its own.
  for (int i = 0; i < 1000 && context_.overhead.used() > 0; ++i) {
    absl::SleepFor(absl::Milliseconds(1));
  }
}

void Transport::Stop() {
  if (!acceptor_.joinable()) return;
  eventfd_write(stop_, 1);
  acceptor_.join();
  listeners_.clear();
  const Instant deadline = Instant::clock::now() + std::chrono::seconds(1);
  for (Poller& poller : pollers_) poller.EndAt(deadline);
}

void Transport::Listen() {
  std::vector<pollfd> watched = {{.fd = stop_, .events = POLLIN}};
  for (const std::unique_ptr<Listener>& listener : listeners_) {
    for (const int descriptor : listener->descriptors()) {
      watched.push_back({.fd = descriptor, .events = POLLIN});
    }
  }
  while (true) {
    if (poll(watched.data(), watched.size(), -1) <= 0) continue;
    if (watched.front().revents != 0) return;
    for (const pollfd& listener : watched) {
      if (listener.revents != 0) Accept(listener.fd);
    }
  }
}

void Transport::Accept(int listener) {
  const int descriptor =
      accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (descriptor < 0) {
    if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return;
    // The connection stays in the system's queue meanwhile.
    PLOG_EVERY_N_SEC(WARNING, 10) << "cannot accept a connection";
    return absl::SleepFor(absl::Milliseconds(50));
  }
  auto socket = std::make_unique<Socket>(descriptor, options_.tls().get());
  if (context_.metrics.connections() >= options_.max_connections) {
    return context_.metrics.CountRefusal("max_connections", "a connection");
  }
  std::optional<Overhead::Hold> memory = context_.overhead.Take(
      kConnectionBytes + socket->tls_bytes(), Overhead::Use::kConnection);
  if (!memory) {
    return context_.metrics.CountRefusal("process_memory_limit",
                                         "a connection");
  }
  Poller& poller = pollers_[accepted_++ % pollers_.size()];
  poller.Add(std::make_shared<Connection>(context_, poller, std::move(socket),
                                          *std::move(memory)),
             descriptor);
}

}  // namespace tensord::transport
