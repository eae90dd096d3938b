// tensord: reads the command line, and serves, or does the chart's Job.

#include <cstdlib>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/flags/usage_config.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "server/daemon/log_writer.h"
#include "server/daemon/serve.h"
#include "server/daemon/settings.h"
#include "server/secrets/secrets.h"

namespace {

// Returns the exit status.
int Conclude(const absl::Status& status, bool wrong_usage) {
  if (status.ok()) return EXIT_SUCCESS;
  std::cerr << "tensord: " << status.message() << '\n';
  constexpr int kUsageError = 2;
  return wrong_usage ? kUsageError : EXIT_FAILURE;
}

}  // namespace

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
  tensord::daemon::LogWriter log;

  if (operands.size() > 1) {
    const absl::Status made = tensord::secrets::MakeSecrets(
        std::vector<std::string>(operands.begin() + 1, operands.end()));
    return Conclude(made, /*wrong_usage=*/absl::IsInvalidArgument(made));
  }
  const absl::StatusOr<tensord::daemon::Settings> settings =
      tensord::daemon::ReadSettings();
  return Conclude(
      settings.ok() ? tensord::daemon::Serve(*settings) : settings.status(),
      /*wrong_usage=*/!settings.ok());
}
