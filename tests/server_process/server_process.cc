#include "tests/server_process/server_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace tensord {
namespace {

std::string BinaryPath() {
  if (const char* path = std::getenv("TENSORD_BINARY")) return path;
  return std::filesystem::read_symlink("/proc/self/exe")
      .replace_filename("tensord");
}

std::string ReadLine(int file) {
  std::string line;
  char next = 0;
  while (read(file, &next, 1) == 1 && next != '\n') line.push_back(next);
  return line;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ServerProcess>> ServerProcess::Start(
    const std::vector<std::string>& flags, const std::string& log) {
  // Of two values for one flag, the later counts.
  std::vector<std::string> command = {BinaryPath(), "--listen=127.0.0.1:0"};
  command.insert(command.end(), flags.begin(), flags.end());
  return StartCommand(std::move(command), log);
}

absl::StatusOr<std::unique_ptr<ServerProcess>> ServerProcess::StartCommand(
    std::vector<std::string> command, const std::string& log) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return absl::ErrnoToStatus(errno, "pipe");
  }
  const pid_t pid = fork();
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDOUT_FILENO);
    if (!log.empty()) {
      dup2(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600),
           STDERR_FILENO);
    }
    execv(arguments[0], arguments.data());
    _exit(127);
  }
  const int fork_error = errno;
  close(ends[1]);
  if (pid < 0) {
    close(ends[0]);
    return absl::ErrnoToStatus(fork_error, "fork");
  }

  std::unique_ptr<ServerProcess> server(new ServerProcess(pid, ends[0]));
  constexpr std::string_view kAnnouncement = "listening on ";
  constexpr std::string_view kHttp = "tensord serving HTTP on ";
  std::string line = ReadLine(ends[0]);
  if (line.starts_with(kHttp)) {
    server->http_address_ = line.substr(kHttp.size());
    line = ReadLine(ends[0]);
  }
  const size_t found = line.find(kAnnouncement);
  if (found == std::string::npos) {
    // A program that printed nothing has closed its output, so it is ending.
    return absl::UnavailableError(
        absl::StrCat(command[0], " did not start: exit status ",
                     server->Stop(line.empty() ? 0 : SIGKILL)));
  }
  server->address_ = line.substr(found + kAnnouncement.size());
  return server;
}

ServerProcess::~ServerProcess() {
  Stop(SIGKILL);
  close(output_);
}

int ServerProcess::Stop(int signal) {
  if (exit_status_ >= 0) return exit_status_;
  kill(pid_, signal);
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) continue;
  exit_status_ =
      WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return exit_status_;
}

}  // namespace tensord
