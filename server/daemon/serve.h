// Builds the server from its parts, and runs it.

#ifndef TENSORD_SERVER_DAEMON_SERVE_H_
#define TENSORD_SERVER_DAEMON_SERVE_H_

#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "server/daemon/settings.h"
#include "server/persistence/file_system.h"

namespace tensord::rpc {
struct Backend;
}  // namespace tensord::rpc

namespace tensord::daemon {

// For a process that holds the server inside itself, as a fuzzer does.
struct Embedding {
  std::shared_ptr<persistence::FileSystem>
      files;  // If set, it stands for `data_dir`.
  // The backend lives until Serve returns.
  std::function<void(const rpc::Backend&)> on_ready;
};

// Serves until SIGTERM or SIGINT, and then drains. It fails only at the start.
// Call it before any other thread exists.
absl::Status Serve(const Settings& settings, const Embedding& embedding = {});

}  // namespace tensord::daemon

#endif  // TENSORD_SERVER_DAEMON_SERVE_H_
