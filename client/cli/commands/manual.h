// What each command takes and does. Both parsing and help come from here.

#ifndef TENSORD_CLIENT_CLI_COMMANDS_MANUAL_H_
#define TENSORD_CLIENT_CLI_COMMANDS_MANUAL_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/invocation.h"

namespace tensord::cli {

// What a flag takes.
struct FlagValue {
  std::string_view placeholder;  // Empty for a switch.
  std::string_view pattern = ".*";
  std::string_view in_words;
};

struct Flag {
  std::string_view name;
  std::string_view help;
  FlagValue value;
};

struct Command {
  std::string_view name;
  // Such as "NAME [FILE]". "..." repeats the last, and a FILE need not be
  // UTF-8.
  std::string_view operands;
  std::string_view summary;
  std::string_view details;
  std::vector<Flag> flags;
  std::vector<std::string_view> examples;
  absl::Status (*run)(const Invocation&);
};

const std::vector<Command>& Commands();
// Its own flags, if there is a command, and then those that all commands share.
// A name is a switch either in every command that has it, or in none.
std::vector<Flag> FlagsOf(const Command* command);

std::string Help();
std::string Help(const Command& command);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_COMMANDS_MANUAL_H_
