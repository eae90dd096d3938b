// The server's flags, checked and with their defaults filled in.

#ifndef TENSORD_SERVER_DAEMON_SETTINGS_H_
#define TENSORD_SERVER_DAEMON_SETTINGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/auth/access_files.h"
#include "server/cluster/member.h"
#include "server/grpc/call_gate.h"
#include "server/host/address.h"
#include "server/sessions/session_store.h"

namespace tensord::daemon {

struct Settings {
  std::vector<host::Address> addresses;
  std::optional<host::Address> http_address;
  auth::AccessPaths access;
  int threads = 0;
  sessions::StoreOptions store;
  std::string data_dir;  // Empty if there is none.
  std::optional<cluster::MemberOptions> member;
  int max_connections = 0;
  int64_t max_open_streams = 0;
  rpc::MessageLimits messages;
  absl::Duration stall_timeout;
  absl::Duration drain_timeout;
};

// Call it once the command line is parsed. An error names the flag at fault.
absl::StatusOr<Settings> ReadSettings();

}  // namespace tensord::daemon

#endif  // TENSORD_SERVER_DAEMON_SETTINGS_H_
