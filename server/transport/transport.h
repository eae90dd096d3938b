// Accepts connections, within their limits, and hands them to gRPC.

#ifndef TENSORD_SERVER_TRANSPORT_TRANSPORT_H_
#define TENSORD_SERVER_TRANSPORT_TRANSPORT_H_

#include <openssl/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "server/transport/connection.h"
#include "server/transport/listener.h"
#include "server/transport/poller.h"

namespace tensord::transport {

class Transport {
 public:
  struct Options {
    int threads = 1;
    int64_t max_connections = 0;
    // What a new connection is to use: null for plain text.
    std::function<std::shared_ptr<SSL_CTX>()> tls;
  };

  Transport(std::vector<std::unique_ptr<Listener>> listeners, Options options,
            ConnectionContext context);
  // Stops, and waits until gRPC has let go of every connection.
  ~Transport();

  // Takes no more connections, and closes those that remain a second later.
  void Stop();

 private:
  void Listen();
  void Accept(int listener);

  const ConnectionContext context_;
  const Options options_;
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::vector<Poller> pollers_;
  size_t accepted_ = 0;
  const int stop_;
  std::thread acceptor_;
};

}  // namespace tensord::transport

#endif  // TENSORD_SERVER_TRANSPORT_TRANSPORT_H_
