// Describes the functions that statements can call, from the generated
// reference.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands/commands.h"
#include "re2/re2.h"

namespace tensord::cli {
namespace {

constexpr std::string_view kReference =
#include "op_reference.inc"
    ;

// Adds the lines that say what the fields among a function's parameters mean.
// In its op's `section` they read "| `field` | type | meaning |".
void AppendFields(std::string_view section, std::string_view parameters,
                  std::string& text) {
  for (const std::string_view name : absl::StrSplit(parameters, ", ")) {
    const RE2 row(R"(\n\| `)" + RE2::QuoteMeta(name) +
                  R"(` \| .*? \| (.*) \|)");
    if (std::string meaning; RE2::PartialMatch(section, row, &meaning)) {
      absl::StrReplaceAll({{"<br>", "\n    "}, {"\\|", "|"}}, &meaning);
      absl::StrAppend(&text, "  ", name, ": ", meaning, "\n");
    }
  }
}

}  // namespace

// An op's section begins "## op", and has lines "- `f(x)`, `g(x)`: summary".
absl::Status Ops(const Invocation& invocation) {
  const RE2 item(R"(\n- (`.*?`): (.*))");
  const RE2 function(R"re(`(([\w.]+)\(([^)]*)[^`]*)`)re");
  const bool all = invocation.operands.empty();
  const std::string wanted = invocation.Operand(0);
  std::vector<std::string> names;
  std::vector<Json> objects;
  std::string text;
  for (const std::string_view section : absl::StrSplit(kReference, "\n## ")) {
    const std::string_view op = section.substr(0, section.find('\n'));
    std::string_view rest = section, list, summary, signature, name, parameters;
    while (RE2::FindAndConsume(&rest, item, &list, &summary)) {
      while (RE2::FindAndConsume(&list, function, &signature, &name,
                                 &parameters)) {
        names.emplace_back(name);
        if (!all && name != wanted) continue;
        objects.push_back({{"name", name},
                           {"signature", signature},
                           {"summary", summary},
                           {"op", op}});
        absl::StrAppend(&text, signature, ": ", summary, "\n");
        if (!all) AppendFields(section, parameters, text);
      }
    }
  }
  if (objects.empty()) {
    return absl::NotFoundError(absl::StrCat(
        "no function is named ", Quote(wanted), DidYouMean(wanted, names)));
  }
  invocation.Print(all ? Json(objects) : objects[0], text);
  return absl::OkStatus();
}

}  // namespace tensord::cli
