// A shell with the real tensorctl, a real server, and a folder of its own.

#ifndef TENSORD_TESTS_CLIENT_CLI_SHELL_FIXTURE_H_
#define TENSORD_TESTS_CLIENT_CLI_SHELL_FIXTURE_H_

#include <sys/wait.h>

#include <memory>
#include <string>
#include <string_view>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "tests/client/cli/scratch_folder.h"
#include "tests/server_process/server_process.h"

namespace tensord::cli {

class ShellFixture : public testing::Test {
 protected:
  // The exit status, standard output and standard error.
  std::tuple<int, std::string, std::string> Shell(std::string_view script) {
    const std::filesystem::path programs =
        std::filesystem::read_symlink("/proc/self/exe").parent_path();
    const std::string command = absl::StrCat(
        "cd '", folder_.path().string(), "'; export PATH='", programs.string(),
        "':\"$PATH\" TENSORD_SESSION= TENSORD_ADDRESS=", server_->address(),
        "; set -e; {\n", script, "\n} >.out 2>.err");
    // NOLINTNEXTLINE(bugprone-command-processor): as users run it
    const int status = std::system(command.c_str());
    return {WEXITSTATUS(status), ReadFile(folder_.path() / ".out"),
            ReadFile(folder_.path() / ".err")};
  }

  ScratchFolder folder_;
  std::unique_ptr<ServerProcess> server_ = ServerProcess::Start().value();
};

}  // namespace tensord::cli

#endif  // TENSORD_TESTS_CLIENT_CLI_SHELL_FIXTURE_H_
