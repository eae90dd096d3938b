#include "server/metrics/http_endpoint.h"

#include <optional>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "httplib.h"

namespace tensord::metrics {
namespace {

constexpr const char* kText = "text/plain; charset=utf-8";

// A connection holds a thread, so it gets one request and little time.
void Configure(httplib::Server& server) {
  server.new_task_queue = [] {
    return new httplib::ThreadPool(/*n=*/2, /*max_n=*/64, /*mqr=*/256);
  };
  server.set_keep_alive_max_count(1);
  server.set_keep_alive_timeout(2);
  server.set_read_timeout(2);
  server.set_payload_max_length(0);
  server.set_tcp_nodelay(true);
  // The default is SO_REUSEPORT, with which a second server shares the port.
  server.set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
}

void Answer(const HttpEndpoint::Sources& sources,
            const httplib::Request& request, httplib::Response& response) {
  const auto reply = [&](int status, const char* text) {
    response.status = status;
    response.set_content(text, kText);
  };
  if (request.method != "GET" && request.method != "HEAD") {
    response.set_header("Allow", "GET, HEAD");
    reply(httplib::MethodNotAllowed_405, "only GET and HEAD are served\n");
  } else if (request.path == "/healthz") {
    reply(httplib::OK_200, "ok\n");
  } else if (request.path == "/readyz" && sources.ready()) {
    reply(httplib::OK_200, "ready\n");
  } else if (request.path == "/readyz") {
    reply(httplib::ServiceUnavailable_503, "not ready\n");
  } else if (request.path == "/metrics") {
    response.set_content(sources.metrics(),
                         "text/plain; version=0.0.4; charset=utf-8");
  } else {
    reply(httplib::NotFound_404, "try /healthz, /readyz or /metrics\n");
  }
}

}  // namespace

struct HttpEndpoint::State {
  httplib::Server server;
  absl::Notification stopped;
  absl::Mutex mutex;
  std::optional<Sources> sources ABSL_GUARDED_BY(mutex);
};

absl::StatusOr<std::unique_ptr<HttpEndpoint>> HttpEndpoint::Start(
    host::Address address, Sources sources) {
  auto state = std::make_shared<State>();
  {
    const absl::MutexLock lock(state->mutex);
    state->sources = std::move(sources);
  }
  httplib::Server& server = state->server;
  Configure(server);
  server.set_pre_routing_handler(
      [&state = *state](const httplib::Request& request,
                        httplib::Response& response) {
        const absl::ReaderMutexLock lock(state.mutex);
        if (state.sources) {
          Answer(*state.sources, request, response);
        } else {
          response.status = httplib::ServiceUnavailable_503;
        }
        return httplib::Server::HandlerResponse::Handled;
      });

  const std::string host(
      absl::StripSuffix(absl::StripPrefix(address.host, "["), "]"));
  const int port = address.port == 0 ? server.bind_to_any_port(host)
                   : server.bind_to_port(host, address.port) ? address.port
                                                             : -1;
  if (port < 0) {
    return absl::UnavailableError(
        absl::StrCat("cannot serve HTTP on ", address.Text()));
  }
  address.port = port;
  return std::unique_ptr<HttpEndpoint>(
      new HttpEndpoint(std::move(address), std::move(state)));
}

HttpEndpoint::HttpEndpoint(host::Address address, std::shared_ptr<State> state)
    : address_(std::move(address)),
      state_(std::move(state)),
      thread_([state = state_] {
        state->server.listen_after_bind();
        state->stopped.Notify();
      }) {
  state_->server.wait_until_ready();
}

HttpEndpoint::~HttpEndpoint() {
  {
    const absl::MutexLock lock(state_->mutex);
    state_->sources.reset();
  }
  state_->server.stop();
  // A client that drips its request must not keep the process from ending.
  if (state_->stopped.WaitForNotificationWithTimeout(absl::Milliseconds(500))) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

}  // namespace tensord::metrics
