// What the commands that read files share.

#ifndef TENSORD_CLIENT_CLI_COMMANDS_FILE_INPUT_H_
#define TENSORD_CLIENT_CLI_COMMANDS_FILE_INPUT_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/files/reader.h"
#include "client/cli/invocation.h"

namespace tensord::cli {

absl::StatusOr<std::optional<Format>> FormatFlag(const Invocation& invocation);
// All but --key, whose meaning depends on the command.
absl::StatusOr<ReadOptions> ReadFlags(const Invocation& invocation);
absl::StatusOr<v1::Dtype> DtypeInFlag(std::string_view flag,
                                      std::string_view name);

// How messages name a file.
inline std::string PlaceOf(const std::string& path) {
  return path == "-" ? "standard input" : path;
}
// Puts the `place` in a file before an error's message.
absl::Status InFile(std::string_view place, const absl::Status& status);

// Stores what was read from `place`, with a progress bar.
absl::StatusOr<v1::UploadResponse> Upload(const Invocation& invocation,
                                          const client::Session& session,
                                          std::string_view name,
                                          std::string_view place,
                                          const TensorSource& source);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_COMMANDS_FILE_INPUT_H_
