// Moves tensors between files and the server: what `put` and `import` share.

#ifndef TENSORD_CLIENT_CLI_COMMANDS_TRANSFER_H_
#define TENSORD_CLIENT_CLI_COMMANDS_TRANSFER_H_

#include <string_view>

#include "client/cli/files/reader.h"
#include "client/cli/invocation.h"

namespace tensord::cli {

// Puts the `place` in a file before an error's message.
absl::Status InFile(std::string_view place, const absl::Status& status);

absl::StatusOr<v1::UploadResponse> Upload(const Invocation& invocation,
                                          const client::Session& session,
                                          std::string_view name,
                                          std::string_view place,
                                          const TensorSource& source);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_COMMANDS_TRANSFER_H_
