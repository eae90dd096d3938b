#include "tests/fuzz/server/local_server.h"

#include <pthread.h>

#include <csignal>
#include <future>
#include <memory>
#include <thread>

#include "absl/flags/parse.h"
#include "absl/log/globals.h"
#include "absl/time/clock.h"
#include "server/daemon/serve.h"
#include "tensord/client/error.h"
#include "tests/client/cli/scratch_folder.h"
#include "tests/server/persistence/simulated_disk.h"

namespace tensord::fuzz {
namespace {

class LocalServer {
 public:
  static LocalServer& Get() {
    static LocalServer server;
    return server;
  }

  rpc::RawService& service() const { return *service_; }
  const sessions::SessionStore& store() const { return backend_->store; }

 private:
  LocalServer() {
    std::vector<std::string> flags = {
        "tensord", "--threads=2", "--memory_limit=16MiB",
        "--listen=unix:" + (folder_.path() / "socket").string(),
        "--data_dir=" + folder_.path().string()};
    std::vector<char*> arguments;
    arguments.reserve(flags.size());
    for (std::string& flag : flags) arguments.push_back(flag.data());
    absl::ParseCommandLine(std::ssize(arguments), arguments.data());
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kWarning);
    thread_ = std::thread([this] {
      CHECK_OK(
          daemon::Serve(daemon::ReadSettings().value(),
                        {.files = std::make_shared<sessions::SimulatedDisk>(),
                         .on_ready = [this](const rpc::Backend& backend) {
                           ready_.set_value(&backend);
                         }}));
    });
    backend_ = ready_.get_future().get();
    service_ = rpc::MakeService(*backend_);
  }

  ~LocalServer() {
    service_.reset();
    // NOLINTNEXTLINE(bugprone-bad-signal-to-kill-thread): it waits for this.
    pthread_kill(thread_.native_handle(), SIGTERM);
    thread_.join();
  }

  const cli::ScratchFolder folder_;
  std::promise<const rpc::Backend*> ready_;
  std::thread thread_;
  const rpc::Backend* backend_ = nullptr;
  std::unique_ptr<rpc::RawService> service_;
};

}  // namespace

rpc::RawService& LocalService() { return LocalServer::Get().service(); }

void EmptyLocalServer() {
  v1::ListSessionsRequest list;
  list.set_all_tenants(true);
  // A worker may still be letting go of a call that it has ended.
  for (const absl::Time end = absl::Now() + kPatience;;) {
    const auto listed =
        Ask<v1::ListSessionsResponse>("ListSessions", list).value();
    for (const v1::SessionInfo& session : listed.sessions()) {
      v1::DeleteSessionRequest request;
      request.set_name(session.name());
      request.set_tenant(session.tenant());
      CheckExplained(
          Ask<v1::DeleteSessionResponse>("DeleteSession", request).status());
    }
    const int64_t used = LocalServer::Get().store().used_bytes();
    if (used == 0) return;
    CHECK_LT(absl::Now(), end) << used << " bytes stay charged";
    absl::SleepFor(absl::Microseconds(50));
  }
}

void CheckExplained(const absl::Status& status) {
  if (status.ok()) return;
  CHECK(!client::ErrorReason(status).empty() && !absl::IsInternal(status))
      << status;
}

}  // namespace tensord::fuzz
