#include "client/cli/eval/reference.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace tensord::cli {
namespace {

namespace pb = google::protobuf;

constexpr std::string_view kIntroduction = R"(# Ops

<!-- Generated from proto/ by `tensorctl ops --markdown > docs/ops.md`. -->

Each section is a field of `Step.op` in [program.proto](../proto/tensord/v1/program.proto), with its functions as
[`tensorctl eval`](cli.md) spells them.

A parameter that has the name of a field sets that field, and can be left out if the field has a default.
The others are the step's inputs, in order: `*name` stands for any number of them, `[name]` for a list, and `name?` for
one that may be left out. `-> a, b` names the results where there are several. An axis may be negative, and then counts
from the last.
)";

bool IsFunction(const pb::EnumValueDescriptor* value) {
  return std::ranges::any_of(Functions(), [&](const Function& function) {
    return function.member == value;
  });
}

// A field's comment, then the values of its own enum that are not functions.
std::string DescribeField(const pb::FieldDescriptor& field,
                          std::string_view separator) {
  std::string text = CommentOn(field);
  const pb::EnumDescriptor* choices = field.enum_type();
  if (choices == nullptr || choices->containing_type() == nullptr) return text;
  for (int i = 0; i < choices->value_count(); ++i) {
    const pb::EnumValueDescriptor& choice = *choices->value(i);
    const std::string whole = CommentOn(choice);
    std::string_view comment = whole;
    if (IsFunction(&choice) || comment == "Invalid.") continue;
    if (i == 0 && absl::ConsumePrefix(&comment, "The same as ")) {
      const auto* same =
          choices->FindValueByName(absl::StripSuffix(comment, "."));
      if (same)
        absl::StrAppend(&text, " By default `\"", ChoiceName(*same), "\"`.");
      continue;
    }
    absl::StrAppend(&text, separator, "`\"", ChoiceName(choice),
                    "\"`: ", comment);
  }
  return text;
}

std::string TypeOf(const pb::FieldDescriptor& field) {
  return absl::StrCat(field.is_repeated() ? "list of " : "",
                      field.message_type() ? field.message_type()->name()
                      : field.enum_type()  ? field.enum_type()->name()
                                           : field.type_name());
}

// Keeps prose from ending a cell.
std::string Cell(std::string_view text) {
  return absl::StrReplaceAll(text, {{"|", "\\|"}});
}

std::string Section(const pb::FieldDescriptor& op) {
  const pb::Descriptor& message = *op.message_type();
  std::string text = absl::StrCat("\n## ", op.name(), "\n\n");
  const bool shared = CommentOn(message).starts_with("The parameters of");
  if (!shared) absl::StrAppend(&text, CommentOn(message), "\n\n");
  if (const std::string own = CommentOn(op); own.starts_with('`'))
    absl::StrAppend(&text, "- ", own, "\n");
  const pb::EnumValueDescriptor* listed = nullptr;
  for (const Function& function : Functions()) {
    if (function.op != &op || function.member == listed) continue;
    listed = function.member;
    if (listed != nullptr)
      absl::StrAppend(&text, "- ", CommentOn(*listed), "\n");
  }
  if (shared || message.field_count() == 0) return text;
  absl::StrAppend(&text, "\n| field | type | meaning |\n|---|---|---|\n");
  for (int i = 0; i < message.field_count(); ++i) {
    const pb::FieldDescriptor& field = *message.field(i);
    absl::StrAppend(&text, "| `", field.name(), "` | ", TypeOf(field), " | ",
                    Cell(DescribeField(field, "<br>")), " |\n");
  }
  return text;
}

}  // namespace

std::string MarkdownReference() {
  std::string text(kIntroduction);
  const pb::OneofDescriptor& ops = *Functions().front().op->containing_oneof();
  for (int i = 0; i < ops.field_count(); ++i) text += Section(*ops.field(i));
  return text;
}

std::string DescribeFunction(const Function& function) {
  std::string text =
      absl::StrCat(function.signature, ": ", function.summary, "\n");
  for (const Parameter& parameter : function.parameters) {
    if (parameter.kind != Parameter::kField) continue;
    absl::StrAppend(&text, "  ", parameter.name, ": ",
                    DescribeField(*parameter.field, "\n    "), "\n");
  }
  return text;
}

}  // namespace tensord::cli
