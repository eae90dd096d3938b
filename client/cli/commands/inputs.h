// The values that --input and --text give to statements. They travel beside the
// text, so nothing in them is read as code.

#ifndef TENSORD_CLIENT_CLI_COMMANDS_INPUTS_H_
#define TENSORD_CLIENT_CLI_COMMANDS_INPUTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/files/reader.h"
#include "client/cli/invocation.h"

namespace tensord::cli {

// A tensor that must be uploaded before the program runs.
struct InputUpload {
  std::string name;
  std::string place;
  TensorSource source;
};

// Names them in `program`.
absl::StatusOr<std::vector<InputUpload>> AddInputs(const Invocation& invocation,
                                                   v1::Program& program);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_COMMANDS_INPUTS_H_
