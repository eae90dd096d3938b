// What a command is given, and how it reports back.

#ifndef TENSORD_CLIENT_CLI_INVOCATION_H_
#define TENSORD_CLIENT_CLI_INVOCATION_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cli/terminal/text.h"
#include "tensord/client/client.h"

namespace tensord::cli {

struct Invocation {
  // A flag's value, which is empty for a switch.
  std::optional<std::string> Flag(std::string_view name) const;
  bool json() const { return flags.contains("json"); }

  // From the flag, else the environment, else the default.
  std::string Address() const;
  absl::StatusOr<std::string> SessionName(
      std::string_view otherwise = "default") const;

  client::Client Connect() const;
  // Only a command that stores something creates its session.
  enum Access { kRead, kChange, kStore };
  absl::StatusOr<client::Session> OpenSession(const client::Client& client,
                                              Access access) const;

  std::vector<std::string> operands;
  std::map<std::string, std::string, std::less<>> flags;
  absl::Duration timeout = absl::InfiniteDuration();
};

// An error in how the command was typed, which exits with status 2.
absl::Status UsageError(std::string_view message);
absl::Status BadFlag(std::string_view flag, std::string_view value,
                     std::string_view expected);
bool IsUsageError(const absl::Status& status);

// Adds lines to print below the message. They must already be escaped.
absl::Status WithHint(absl::Status status, std::string_view hint);
std::string HintOf(const absl::Status& status);

// The same status, with other words.
absl::Status WithMessage(const absl::Status& status, std::string_view message);

// Adds a suggestion to TENSOR_NOT_FOUND. Other statuses pass.
absl::Status SuggestTensor(const absl::Status& status,
                           const client::Session& session);

// Tells the user something on standard error.
void Note(std::string_view message);

// A stored tensor's name, dtype, shape and version.
JsonObject ToJson(const v1::TensorInfo& tensor);
std::string JsonShape(client::Shape shape);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_INVOCATION_H_
