// Builds the server from its parts, and runs it.

#ifndef TENSORD_SERVER_DAEMON_SERVE_H_
#define TENSORD_SERVER_DAEMON_SERVE_H_

#include "absl/status/status.h"
#include "server/daemon/settings.h"

namespace tensord {

// Serves until SIGTERM or SIGINT, and then drains. It fails only at the start.
// Call it before any other thread exists.
absl::Status Serve(const Settings& settings);

}  // namespace tensord

#endif  // TENSORD_SERVER_DAEMON_SERVE_H_
