// Describes the functions that statements can call, from the generated
// reference.

#include <iostream>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/commands/commands.h"

namespace tensord::cli {
namespace {

constexpr std::string_view kReference =
#include "op_reference.inc"
    ;

struct Function {
  std::string name;
  std::string_view signature;
  std::string_view summary;
  std::string_view op;
};

struct Reference {
  std::vector<Function> functions;
  // What each field means, by its op and its name.
  std::map<std::pair<std::string_view, std::string_view>, std::string> fields;
};

// Reads lines such as "## op", "- `f(x)`, `g(x)`: summary" and "| `field` |
// type | meaning |".
Reference ReadReference() {
  Reference reference;
  std::string_view op;
  for (std::string_view line : absl::StrSplit(kReference, '\n')) {
    if (absl::ConsumePrefix(&line, "## ")) {
      op = line;
    } else if (absl::ConsumePrefix(&line, "- `")) {
      const size_t end = line.find("`: ");
      for (const std::string_view text :
           absl::StrSplit(line.substr(0, end), "`, `")) {
        if (text.find('(') == std::string_view::npos) continue;  // As `x[...]`.
        reference.functions.push_back(
            {std::string(text.substr(0, text.find('('))), text,
             line.substr(end + 3), op});
      }
    } else if (absl::ConsumePrefix(&line, "| `")) {
      const std::vector<std::string_view> cells =
          absl::StrSplit(absl::StripSuffix(line, " |"), " | ");
      reference.fields[{op, absl::StripSuffix(cells[0], "`")}] =
          absl::StrReplaceAll(cells[2], {{"<br>", "\n    "}, {"\\|", "|"}});
    }
  }
  return reference;
}

std::string Describe(const Function& function, bool json) {
  if (!json) return absl::StrCat(function.signature, ": ", function.summary);
  return JsonObject()
      .String("name", function.name)
      .String("signature", function.signature)
      .String("summary", function.summary)
      .String("op", function.op)
      .Finish();
}

}  // namespace

absl::Status Ops(const Invocation& invocation) {
  const Reference reference = ReadReference();
  const bool json = invocation.json();
  std::vector<std::string> names, lines;
  for (const Function& function : reference.functions) {
    names.push_back(function.name);
    if (!invocation.operands.empty() && function.name != invocation.operands[0])
      continue;
    lines.push_back(Describe(function, json));
    if (invocation.operands.empty() || json) continue;
    const std::vector<std::string_view> parts =
        absl::StrSplit(function.signature, absl::ByAnyChar("()"));
    for (const std::string_view name : absl::StrSplit(parts[1], ", ")) {
      const auto field = reference.fields.find({function.op, name});
      if (field == reference.fields.end()) continue;
      lines.push_back(absl::StrCat("  ", name, ": ", field->second));
    }
  }
  if (lines.empty()) {
    const std::string& name = invocation.operands[0];
    return absl::NotFoundError(absl::StrCat(
        "no function is named ", Quote(name), DidYouMean(name, names)));
  }
  if (json && invocation.operands.empty()) lines = {JsonList(lines)};
  for (const std::string& line : lines) std::cout << line << "\n";
  return absl::OkStatus();
}

}  // namespace tensord::cli
