// Writes the script with which a shell completes commands and flags.

#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/manual.h"

namespace tensord::cli {
namespace {

std::string Words(const std::vector<Flag>& flags) {
  return absl::StrJoin(flags, " ", [](std::string* out, const Flag& flag) {
    absl::StrAppend(out, "--", flag.name);
  });
}

// Operands are left to the shell, which offers files.
std::string BashScript() {
  std::string commands = "help";
  std::string cases;
  for (const Command& command : Commands()) {
    absl::StrAppend(&commands, " ", command.name);
    absl::StrAppend(&cases, "      ", command.name, ") commands= flags='",
                    Words(command.flags), "'; break ;;\n");
  }
  return absl::StrCat("_tensorctl() {\n  local word flags= commands='",
                      commands, R"('
  for word in "${COMP_WORDS[@]:1:$((COMP_CWORD - 1))}"; do
    case $word in
)",
                      cases, R"(    esac
  done
  word=${COMP_WORDS[COMP_CWORD]}
  if [[ $word == -* ]]; then commands="$flags )",
                      Words(FlagsOf(nullptr)), R"sh("; fi
  COMPREPLY=($(compgen -W "$commands" -- "$word"))
}
complete -o default -F _tensorctl tensorctl
)sh");
}

}  // namespace

absl::Status Completion(const Invocation& invocation) {
  const std::string& shell = invocation.operands[0];
  if (shell != "bash" && shell != "zsh") {
    return UsageError(
        absl::StrCat("completion takes bash or zsh, not ", Quote(shell)));
  }
  if (shell == "zsh") std::cout << "autoload -U bashcompinit && bashcompinit\n";
  std::cout << BashScript();
  return absl::OkStatus();
}

}  // namespace tensord::cli
