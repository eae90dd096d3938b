// Writes docs/ops.md from the ops' signatures and the protocol's comments. Its
// input is a FileDescriptorSet of program.proto and its imports, with comments.
// `tensorctl ops` reads the page's headings, list items and table rows.

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/language/functions.h"
#include "core/ops/registry.h"
#include "google/protobuf/descriptor.pb.h"

namespace tensord {
namespace {

namespace pb = google::protobuf;

constexpr std::string_view kIntroduction = R"(# Ops

<!-- Generated from core/ops and proto/ by `./dev generate`. -->

Each section is a field of `Step.op` in [program.proto](../proto/tensord/v1/program.proto), with its functions as
a program's [text](language.md) spells them.

A parameter that has the name of a field sets that field, and can be left out if the field has a default.
The others are the step's inputs, in order: `*name` stands for any number of them, `[name]` for a list, and `name?` for
one that may be left out. `**field` stands for inputs that are given by keyword, whose names that field lists. `-> a, b` names the results where there are several. An axis may be negative, and then counts
from the last.
)";

template <typename Descriptor>
std::string CommentOn(const Descriptor& descriptor) {
  pb::SourceLocation location;
  CHECK(descriptor.GetSourceLocation(&location));
  return absl::StrJoin(
      absl::StrSplit(location.leading_comments, absl::ByAnyChar(" \n"),
                     absl::SkipEmpty()),
      " ");
}

// Those of an op, or of one member of a family, each in backticks.
template <typename Descriptor>
std::string SignaturesOf(const Descriptor& descriptor) {
  std::vector<std::string> texts;
  for (const auto& signature : ops::AllSignatures()) {
    // The first member is none: `fill` takes its member as an argument.
    const bool of_member = signature.member && signature.member->number() != 0;
    if (descriptor.full_name() == (of_member ? signature.member->full_name()
                                             : signature.op->full_name())) {
      texts.push_back(absl::StrCat("`", signature.text, "`"));
    }
  }
  return absl::StrJoin(texts, ", ");
}

template <typename Descriptor>
std::string ListItem(const Descriptor& descriptor) {
  const std::string signatures = SignaturesOf(descriptor);
  std::string comment = CommentOn(descriptor);
  // An op that is syntax, such as `x[...]`, has that in its comment.
  if (signatures.empty())
    return comment.starts_with("`x[") ? absl::StrCat("- ", comment, "\n") : "";
  comment[0] = absl::ascii_tolower(comment[0]);
  return absl::StrCat("- ", signatures, ": ", comment, "\n");
}

// A field's comment, then the values of its own enum that are not functions.
std::string DescribeField(const pb::FieldDescriptor& field) {
  std::string text = CommentOn(field);
  const pb::EnumDescriptor* choices = field.enum_type();
  if (choices == nullptr || choices->containing_type() == nullptr) return text;
  for (int i = 0; i < choices->value_count(); ++i) {
    const pb::EnumValueDescriptor& choice = *choices->value(i);
    const std::string whole = CommentOn(choice);
    std::string_view comment = whole;
    if (!SignaturesOf(choice).empty() || comment == "Invalid.") continue;
    if (i == 0 && absl::ConsumePrefix(&comment, "The same as ")) {
      const auto* same =
          choices->FindValueByName(absl::StripSuffix(comment, "."));
      if (same)
        absl::StrAppend(&text, " By default `\"", language::ChoiceName(*same),
                        "\"`.");
      continue;
    }
    absl::StrAppend(&text, "<br>`\"", language::ChoiceName(choice),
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
  text += ListItem(op);
  for (int i = 0; i < message.enum_type_count(); ++i) {
    const pb::EnumDescriptor& family = *message.enum_type(i);
    for (int j = 0; j < family.value_count(); ++j)
      text += ListItem(*family.value(j));
  }
  if (shared || message.field_count() == 0) return text;
  absl::StrAppend(&text, "\n| field | type | meaning |\n|---|---|---|\n");
  for (int i = 0; i < message.field_count(); ++i) {
    const pb::FieldDescriptor& field = *message.field(i);
    absl::StrAppend(&text, "| `", field.name(), "` | ", TypeOf(field), " | ",
                    Cell(DescribeField(field)), " |\n");
  }
  return text;
}

}  // namespace
}  // namespace tensord

int main() {
  google::protobuf::FileDescriptorSet files;
  CHECK(files.ParseFromIstream(&std::cin));
  google::protobuf::DescriptorPool pool;
  for (const auto& file : files.file()) CHECK(pool.BuildFile(file));
  const auto& ops = *pool.FindOneofByName("tensord.v1.Step.op");
  std::cout << tensord::kIntroduction;
  for (int i = 0; i < ops.field_count(); ++i)
    std::cout << tensord::Section(*ops.field(i));
}
