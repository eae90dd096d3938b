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

// Only a command that stores something creates its session.
enum class Access { kRead, kChange, kStore };

// Its flags' values have the forms that the manual gives them.
class Invocation {
 public:
  bool Has(std::string_view flag) const { return flags.contains(flag); }
  // The last value that the flag was given, and all of them.
  std::optional<std::string> Flag(std::string_view name) const;
  std::vector<std::string> Flags(std::string_view name) const;
  std::string Operand(size_t index, const std::string& otherwise = "") const {
    return index < operands.size() ? operands[index] : otherwise;
  }

  // Every call gives the same client.
  const client::Client& Connect() const;
  // From the flag, else the environment, else `otherwise`.
  absl::StatusOr<std::string> SessionName(
      std::string_view otherwise = "default") const;
  absl::StatusOr<client::Session> OpenSession(Access access) const;

  // Prints the result for a script with --json, and else the lines of `text`.
  void Print(const Json& json, std::string_view text = "") const;

  std::vector<std::string> operands;
  std::map<std::string, std::vector<std::string>, std::less<>> flags;
  absl::Duration timeout = absl::InfiniteDuration();

 private:
  mutable std::optional<client::Client> client_;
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
Json ToJson(const v1::TensorInfo& tensor);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_INVOCATION_H_
