// Runs the real tensord binary for a test or a benchmark.

#ifndef TENSORD_TESTS_SERVER_PROCESS_SERVER_PROCESS_H_
#define TENSORD_TESTS_SERVER_PROCESS_SERVER_PROCESS_H_

#include <sys/types.h>

#include <csignal>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tensord {

// A child process that listens on a free loopback port. It never outlives the
// thread that started it. Its standard error is the caller's, or else the file
// `log`.
class ServerProcess {
 public:
  // Starts $TENSORD_BINARY, or else the tensord beside the running program, and
  // returns once it is ready. `flags` may give a --listen of their own.
  static absl::StatusOr<std::unique_ptr<ServerProcess>> Start(
      const std::vector<std::string>& flags = {}, const std::string& log = "");

  // The same for any program that announces itself as tensord does: with a
  // line that ends in "listening on ADDRESS".
  static absl::StatusOr<std::unique_ptr<ServerProcess>> StartCommand(
      std::vector<std::string> command, const std::string& log = "");

  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  // Kills the process if it still runs.
  ~ServerProcess();

  // The first address that it listens on, such as "127.0.0.1:41234".
  const std::string& address() const { return address_; }
  // Where it serves HTTP, if it has --http_listen.
  const std::string& http_address() const { return http_address_; }
  pid_t pid() const { return pid_; }

  // Sends `signal` and waits for the end. Returns the exit status, or 128 plus
  // the number of the signal that ended the process, as a shell does.
  int Stop(int signal = SIGTERM);

 private:
  ServerProcess(pid_t pid, int output) : pid_(pid), output_(output) {}

  const pid_t pid_;
  const int output_;
  std::string address_;
  std::string http_address_;
  int exit_status_ = -1;
};

}  // namespace tensord

#endif  // TENSORD_TESTS_SERVER_PROCESS_SERVER_PROCESS_H_
