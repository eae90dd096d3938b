// The command line: its commands, flags and help.

#ifndef TENSORD_CLIENT_CLI_TENSORCTL_H_
#define TENSORD_CLIENT_CLI_TENSORCTL_H_

#include <string>

#include "absl/types/span.h"

namespace tensord::cli {

// Runs the command in `arguments`, which lack the program's name. Returns the
// exit status: 0, 1 for a failure, or 2 for wrong usage.
int Tensorctl(absl::Span<const std::string> arguments);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_TENSORCTL_H_
