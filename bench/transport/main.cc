// Usage: transport_bench [FILTER]
//
// Runs the cases whose names contain FILTER, and prints a line of JSON for each
// of their rows. report.h describes the fields.

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "bench/transport/cases.h"
#include "grpcpp/create_channel.h"

namespace tensord::bench {
namespace {

struct Case {
  const char* name;
  void (*run)(const std::string& name);
};

constexpr Case kCases[] = {
    {"transport/stream_tcp", StreamOverTcp},
    {"transport/stream_unix", StreamOverUnixSocket},
    {"transport/tiny_execute", TinyExecute},
    {"transport/32_callers", ManyCallers},
    {"transport/steps", LongPrograms},
    {"transport/100000_names", ManyNames},
    {"transport/search_under_writes", SearchUnderWrites},
    {"transport/tiny_beside_matmuls", TinyBesideMatmuls},
    {"transport/forwarded", ThroughAnotherServer},
    {"transport/5GiB", RoundTrip5GiB},
};

}  // namespace

Tensord::Tensord(const std::string& address)
    : process(ServerProcess::Start({"--listen=" + address, "--minloglevel=1"})
                  .value()),
      session(Connect("bench")) {}

client::Session Tensord::Connect(const std::string& session_name) const {
  return client::Client(process->address()).OpenSession(session_name).value();
}

Bare::Bare(const std::string& address) {
  const std::string binary = std::filesystem::read_symlink("/proc/self/exe")
                                 .replace_filename("bare_server");
  process = ServerProcess::StartCommand({binary, address}).value();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  stub = v1::TensorService::NewStub(grpc::CreateCustomChannel(
      process->address(), grpc::InsecureChannelCredentials(), arguments));
}

}  // namespace tensord::bench

int main(int argc, char** argv) {
  const std::string_view filter = argc > 1 ? argv[1] : "";
  for (const auto& [name, run] : tensord::bench::kCases) {
    if (absl::StrContains(name, filter)) run(name);
  }
}
