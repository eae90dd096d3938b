#include "tests/fuzz/server/local_server.h"

#include <pthread.h>

#include <csignal>
#include <filesystem>
#include <optional>
#include <thread>

#include "absl/flags/parse.h"
#include "absl/log/check.h"
#include "absl/log/globals.h"
#include "absl/time/clock.h"
#include "server/daemon/serve.h"
#include "tensord/client/error.h"
#include "tests/client/cli/scratch_folder.h"

namespace tensord::fuzz {
namespace {

class LocalServer {
 public:
  LocalServer() {
    const std::string socket = folder_.path() / "socket";
    std::vector<std::string> flags = {
        "tensord", "--threads=2", "--memory_limit=16MiB",
        "--listen=unix:" + socket,
        "--data_dir=" + (folder_.path() / "data").string()};
    std::vector<char*> arguments;
    arguments.reserve(flags.size());
    for (std::string& flag : flags) arguments.push_back(flag.data());
    absl::ParseCommandLine(std::ssize(arguments), arguments.data());
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kWarning);
    thread_ = std::thread([] { CHECK_OK(Serve(ReadSettings().value())); });
    CHECK(grpc::CreateChannel("unix:" + socket,
                              grpc::InsecureChannelCredentials())
              ->WaitForConnected(absl::ToChronoTime(absl::Now() + kPatience)));
    client_.emplace("unix:" + socket);
  }

  ~LocalServer() {
    client_.reset();
    // NOLINTNEXTLINE(bugprone-bad-signal-to-kill-thread): it waits for this.
    pthread_kill(thread_.native_handle(), SIGTERM);
    thread_.join();
  }

  BareClient& client() { return *client_; }

 private:
  const cli::ScratchFolder folder_;
  std::thread thread_;
  std::optional<BareClient> client_;
};

}  // namespace

BareClient& LocalClient() {
  static LocalServer server;
  return server.client();
}

void EmptyLocalServer() {
  const BareClient& client = LocalClient();
  v1::ListSessionsRequest list;
  list.set_all_tenants(true);
  // A call that has passed its deadline may still be at work.
  for (const absl::Time end = absl::Now() + absl::Seconds(30);;) {
    const auto listed =
        client.Call<v1::ListSessionsResponse>("ListSessions", list).value();
    for (const v1::SessionInfo& session : listed.sessions()) {
      v1::DeleteSessionRequest request;
      request.set_name(session.name());
      request.set_tenant(session.tenant());
      CheckExplained(client.Call("DeleteSession", request).status());
    }
    const int64_t used = client
                             .Call<v1::GetServerInfoResponse>(
                                 "GetServerInfo", v1::GetServerInfoRequest())
                             .value()
                             .used_bytes();
    if (used == 0) return;
    CHECK_LT(absl::Now(), end) << used << " bytes stay charged";
    absl::SleepFor(absl::Milliseconds(1));
  }
}

void CheckExplained(const absl::Status& status) {
  // The client's own side ends a call at its deadline.
  if (status.ok() || absl::IsDeadlineExceeded(status) ||
      absl::IsCancelled(status))
    return;
  CHECK(!client::ErrorReason(status).empty() && !absl::IsInternal(status))
      << status;
}

}  // namespace tensord::fuzz
