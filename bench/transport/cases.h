// The transport benchmarks. Each starts servers of its own, checks what it gets
// back, and prints rows whose names begin with `name`.

#ifndef TENSORD_BENCH_TRANSPORT_CASES_H_
#define TENSORD_BENCH_TRANSPORT_CASES_H_

#include <memory>
#include <string>

#include "tensord/client/client.h"
#include "tensord/v1/service.grpc.pb.h"
#include "tests/server_process/server_process.h"

namespace tensord::bench {

inline constexpr char kLoopback[] = "127.0.0.1:0";

// A tensord server, and a session on it.
struct Tensord {
  explicit Tensord(const std::string& address = kLoopback);

  // Another caller.
  client::Session Connect(const std::string& session_name) const;

  std::unique_ptr<ServerProcess> process;
  client::Session session;
};

// A bare_server, and a generated stub on a channel like the client's.
struct Bare {
  explicit Bare(const std::string& address = kLoopback);

  std::unique_ptr<ServerProcess> process;
  std::unique_ptr<v1::TensorService::Stub> stub;
};

// bulk.cc
void StreamOverTcp(const std::string& name);
void StreamOverUnixSocket(const std::string& name);
void RoundTrip5GiB(const std::string& name);

// forwarding.cc
void ThroughAnotherServer(const std::string& name);

// requests.cc
void TinyExecute(const std::string& name);
void ManyCallers(const std::string& name);
void LongPrograms(const std::string& name);
void ManyNames(const std::string& name);
void SearchUnderWrites(const std::string& name);
void TinyBesideMatmuls(const std::string& name);

}  // namespace tensord::bench

#endif  // TENSORD_BENCH_TRANSPORT_CASES_H_
