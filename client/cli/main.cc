// Reads the command line, runs its command and reports a failure. The exit
// status is 0, 1 for a failure, or 2 for wrong usage.

#include <algorithm>
#include <iostream>

#include "CLI/CLI.hpp"
#include "absl/log/initialize.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/commands/manual.h"
#include "client/cli/invocation.h"
#include "re2/re2.h"

namespace tensord::cli {
namespace {

constexpr std::string_view kOpposites[][2] = {
    {"durable", "no_durable"},
    {"header", "no_header"},
    {"keep_empty_rows", "skip_empty_rows"}};

struct CommandLine {
  const Command* command = nullptr;
  Invocation invocation;
};

absl::StatusOr<const Command*> FindCommand(std::string_view name) {
  std::vector<std::string> names;
  for (const Command& command : Commands()) {
    if (command.name == name) return &command;
    names.emplace_back(command.name);
  }
  return UsageError(absl::StrCat("no command is named ", Quote(name),
                                 DidYouMean(name, names)));
}

// The arguments as CLI11 is to see them: backwards, with underscores in the
// flags, and with an empty value as a word of its own, since it would take the
// word after "--name=" for the value.
std::vector<std::string> Normalise(absl::Span<const std::string> arguments) {
  std::vector<std::string> words;
  bool flags_ended = false;
  for (std::string word : arguments) {
    flags_ended |= word == "--";
    if (!flags_ended && word == "-h") word = "--help";
    if (!flags_ended && word.starts_with("--")) {
      std::replace(word.begin() + 2, std::ranges::find(word, '='), '-', '_');
      if (word.find('=') == word.size() - 1) {
        words.push_back(word.substr(0, word.size() - 1));
        word.clear();
      }
    }
    words.push_back(word);
  }
  return {words.rbegin(), words.rend()};
}

// Takes out the flags of every command, and leaves the other words in `rest`.
// CLI11 is told of no operands, since it would split "[1, 2]" and refuse "-x".
absl::Status TakeFlags(absl::Span<const std::string> arguments,
                       Invocation& invocation, std::vector<std::string>& rest) {
  CLI::App parser;
  parser.allow_extras()->set_help_flag();
  for (const Command& command : Commands()) {
    for (const Flag& flag : FlagsOf(&command)) {
      const std::string name = absl::StrCat("--", flag.name);
      if (parser.get_option_no_throw(name) != nullptr) continue;
      (flag.value.placeholder.empty() ? parser.add_flag(name)
                                      : parser.add_option(name))
          ->take_last();
    }
  }
  absl::Status status;
  try {
    parser.parse(Normalise(arguments));
  } catch (const CLI::ParseError&) {
    status = UsageError(absl::StrCat(arguments.back(), " needs a value"));
  }
  for (const CLI::Option* option : parser.parse_order()) {
    const std::string name = option->get_name();
    const bool is_switch = option->get_expected_max() == 0;
    invocation.flags[name.substr(2)] = option->results();
    for (const std::string& value : option->results()) {
      if (is_switch && value != "true")
        status.Update(UsageError(name + " takes no value"));
      if (!IsUtf8(value)) status.Update(UsageError(name + " is not UTF-8"));
    }
  }
  rest = parser.remaining();
  return status;
}

absl::Status CheckFlag(const std::string& typed, std::string_view value,
                       const Command* command) {
  std::vector<std::string> names;
  for (const Flag& flag : FlagsOf(command)) {
    if (typed != names.emplace_back(absl::StrCat("--", flag.name))) continue;
    return RE2::FullMatch(value, absl::StrCat("(?s)", flag.value.pattern))
               ? absl::OkStatus()
               : BadFlag(flag.name, value, flag.value.in_words);
  }
  return UsageError(absl::StrCat("no flag is named ", Quote(typed),
                                 DidYouMean(typed, names)));
}

absl::Status ParseArguments(absl::Span<const std::string> arguments,
                            CommandLine& line) {
  Invocation& invocation = line.invocation;
  std::vector<std::string> words;
  const absl::Status taken = TakeFlags(arguments, invocation, words);
  bool flags_ended = false;
  for (const std::string& word : words) {
    // A statement may begin with a minus sign.
    const bool is_statement =
        line.command &&
        (absl::StrContains(line.command->operands, "STATEMENT") ||
         absl::StrContains(line.command->operands, "ARGUMENT"));
    if (!flags_ended && word == "--") {
      flags_ended = true;
    } else if (!flags_ended && word.starts_with(is_statement ? "--" : "-") &&
               word != "-") {
      return CheckFlag(word.substr(0, word.find('=')), "", line.command);
    } else if (line.command) {
      invocation.operands.push_back(word);
    } else if (word == "help") {
      invocation.flags["help"] = {"true"};
    } else {
      ABSL_ASSIGN_OR_RETURN(line.command, FindCommand(word));
    }
  }
  ABSL_RETURN_IF_ERROR(taken);
  for (const auto& [name, values] : invocation.flags) {
    for (const std::string& value : values)
      ABSL_RETURN_IF_ERROR(CheckFlag("--" + name, value, line.command));
  }
  for (const auto& [yes, no] : kOpposites) {
    if (invocation.Has(yes) && invocation.Has(no))
      return UsageError(
          absl::StrCat("--", yes, " and --", no, " contradict each other"));
  }
  const auto timeout = invocation.Flag("timeout");
  if (timeout && (!absl::ParseDuration(*timeout, &invocation.timeout) ||
                  invocation.timeout <= absl::ZeroDuration())) {
    return BadFlag("timeout", *timeout, "a duration such as 30s");
  }
  return absl::OkStatus();
}

absl::Status CheckOperands(const Command& command,
                           const std::vector<std::string>& operands) {
  const std::vector<std::string_view> expected =
      absl::StrSplit(command.operands, ' ', absl::SkipEmpty());
  if (operands.size() < expected.size() &&
      !expected[operands.size()].starts_with('[')) {
    return UsageError(absl::StrCat(command.name, " needs ", command.operands));
  }
  if (operands.size() > expected.size() && !command.operands.ends_with("...")) {
    return UsageError(absl::StrCat(command.name, " does not take ",
                                   Quote(operands[expected.size()])));
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!IsUtf8(operands[i]) &&
        !absl::StrContains(expected[std::min(i, expected.size() - 1)],
                           "FILE")) {
      return UsageError(absl::StrCat(Quote(operands[i]), " is not UTF-8"));
    }
  }
  return absl::OkStatus();
}

absl::Status Run(const CommandLine& line) {
  if (line.invocation.Has("help")) {
    std::cout << (line.command ? Help(*line.command) : Help());
  } else if (line.invocation.Has("version")) {
    std::cout << "tensorctl " TENSORD_VERSION "\n";
  } else if (!line.command) {
    return WithHint(UsageError("no command is given"),
                    absl::StripSuffix(Help(), "\n"));
  } else {
    ABSL_RETURN_IF_ERROR(
        CheckOperands(*line.command, line.invocation.operands));
    ABSL_RETURN_IF_ERROR(line.command->run(line.invocation));
  }
  return std::cout.flush()
             ? absl::OkStatus()
             : absl::DataLossError("cannot write to standard output");
}

// Adds what the user can do about it.
absl::Status Explain(const absl::Status& status, const CommandLine& line) {
  if (IsUsageError(status) && HintOf(status).empty()) {
    return WithHint(status,
                    absl::StrCat("Try `tensorctl help", line.command ? " " : "",
                                 line.command ? line.command->name : "", "`."));
  }
  if (absl::IsUnavailable(status) && client::ErrorReason(status).empty()) {
    return WithHint(
        WithMessage(status,
                    absl::StrCat("cannot connect to ",
                                 Quote(line.invocation.Connect().address()),
                                 ": ", status.message())),
        "Start a server with `tensord` (in a checkout, `./dev serve`), or name "
        "one with\n"
        "--address or TENSORD_ADDRESS. One that uses TLS needs --tls or "
        "--tls_ca, and\n"
        "perhaps --tls_cert and --tls_key.");
  }
  if (absl::IsUnauthenticated(status))
    return WithHint(status, "Give a token with TENSORD_TOKEN or --token.");
  if (client::ErrorReason(status) == "SESSION_NOT_FOUND" &&
      !line.invocation.operands.empty() &&
      line.command->operands.starts_with("NAME")) {
    return WithMessage(
        status, absl::StrCat("cannot find ", Quote(line.invocation.operands[0]),
                             ": ", status.message()));
  }
  return status;
}

void Report(const absl::Status& status, bool as_json) {
  if (!as_json) {
    Note(status.message());
    if (const std::string hint = HintOf(status); !hint.empty())
      std::cerr << hint << "\n";
    return;
  }
  const Json error = {{"code", absl::StatusCodeToString(status.code())},
                      {"reason", client::ErrorReason(status)},
                      {"message", status.message()},
                      {"hint", HintOf(status)}};
  std::cerr << Json{{"error", error}}.text << "\n";
}

int Tensorctl(absl::Span<const std::string> arguments) {
  CommandLine line;
  absl::Status status = ParseArguments(arguments, line);
  if (status.ok()) status = Run(line);
  if (status.ok()) return 0;
  Report(Explain(status, line), line.invocation.Has("json"));
  return IsUsageError(status) ? 2 : 1;
}

}  // namespace
}  // namespace tensord::cli

int main(int argc, char** argv) {
  absl::InitializeLog();
  return tensord::cli::Tensorctl(
      std::vector<std::string>(argv + 1, argv + argc));
}
