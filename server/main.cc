// tensord: reads the command line, and serves.

#include <cstdlib>
#include <iostream>
#include <string_view>
#include <vector>

#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/flags/usage_config.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "core/runtime/error.h"
#include "server/daemon/log_writer.h"
#include "server/daemon/serve.h"
#include "server/daemon/settings.h"

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage(
      "keeps named tensors in memory and computes on them, over gRPC.");
  absl::FlagsUsageConfig usage;
  usage.contains_help_flags = [](std::string_view file) {
    return file.ends_with("server/daemon/settings.cc");
  };
  usage.version_string = [] { return "tensord " TENSORD_VERSION "\n"; };
  absl::SetFlagsUsageConfig(usage);
  absl::SetStderrThreshold(absl::LogSeverity::kInfo);
  const std::vector<char*> operands = absl::ParseCommandLine(argc, argv);
  absl::InitializeLog();
  tensord::LogWriter log;

  absl::StatusOr<tensord::Settings> settings = tensord::ReadSettings();
  if (operands.size() > 1) {
    settings = absl::InvalidArgumentError(absl::StrCat(
        "unexpected argument ", tensord::Quote(operands[1]), "; see --help"));
  }
  const absl::Status status =
      settings.ok() ? tensord::Serve(*settings) : settings.status();
  if (status.ok()) return EXIT_SUCCESS;
  std::cerr << "tensord: " << status.message() << '\n';
  constexpr int kUsageError = 2;
  return settings.ok() ? EXIT_FAILURE : kUsageError;
}
