#include "client/cli/eval/functions.h"

#include "absl/log/absl_check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/terminal/text.h"
#include "google/protobuf/descriptor.pb.h"
#include "tensord/v1/program.pb.h"

namespace tensord::cli {
namespace {

namespace pb = google::protobuf;

// The generated descriptors once more, but with comments.
const pb::DescriptorPool& CommentedPool() {
  static const pb::DescriptorPool* const pool = [] {
    pb::FileDescriptorSet files;
    ABSL_CHECK(files.ParseFromString(EmbeddedDescriptors()));
    auto* built = new pb::DescriptorPool;
    for (const pb::FileDescriptorProto& file : files.file())
      ABSL_CHECK(built->BuildFile(file));
    return built;
  }();
  return *pool;
}

template <typename Descriptor>
std::string Comment(const Descriptor* descriptor) {
  pb::SourceLocation location;
  ABSL_CHECK(descriptor != nullptr && descriptor->GetSourceLocation(&location));
  return absl::StrJoin(
      absl::StrSplit(location.leading_comments, absl::ByAnyChar(" \n"),
                     absl::SkipEmpty()),
      " ");
}

Parameter ParseParameter(std::string_view text, const pb::Descriptor& message) {
  if (const pb::FieldDescriptor* field = message.FindFieldByName(text)) {
    return {Parameter::kField, std::string(text), field};
  }
  Parameter::Kind kind = Parameter::kInput;
  if (absl::ConsumePrefix(&text, "*")) kind = Parameter::kAnyInputs;
  if (absl::ConsumeSuffix(&text, "?")) kind = Parameter::kOptionalInput;
  if (absl::ConsumePrefix(&text, "[") && absl::ConsumeSuffix(&text, "]"))
    kind = Parameter::kInputList;
  return {kind, std::string(text)};
}

// Adds the functions of a comment such as "`f(x)`, `g(x) -> a, b`: what they
// do".
void AddFunctions(std::string_view comment, const pb::FieldDescriptor* op,
                  const pb::EnumValueDescriptor* member,
                  std::vector<Function>& functions) {
  const size_t end = comment.find("`: ");
  if (!comment.starts_with('`') || end == std::string_view::npos) return;
  for (const std::string_view signature :
       absl::StrSplit(comment.substr(1, end - 1), "`, `")) {
    const std::vector<std::string_view> parts =
        absl::StrSplit(signature, absl::ByAnyChar("()"));
    if (parts.size() != 3) continue;  // Syntax, such as `x[...]`.
    Function function = {
        .name = std::string(parts[0]),
        .signature = std::string(signature),
        .summary = std::string(comment.substr(end + 3)),
        .results = absl::StrSplit(absl::StripPrefix(parts[2], " -> "), ", ",
                                  absl::SkipEmpty()),
        .op = op,
        .member = member};
    for (const std::string_view text :
         absl::StrSplit(parts[1], ", ", absl::SkipEmpty())) {
      function.parameters.push_back(ParseParameter(text, *op->message_type()));
    }
    functions.push_back(std::move(function));
  }
}

}  // namespace

const std::vector<Function>& Functions() {
  static const std::vector<Function>* const all = [] {
    auto* functions = new std::vector<Function>;
    const pb::OneofDescriptor& ops =
        *v1::Step::descriptor()->FindOneofByName("op");
    for (int i = 0; i < ops.field_count(); ++i) {
      const pb::FieldDescriptor* op = ops.field(i);
      AddFunctions(CommentOn(*op), op, nullptr, *functions);
      for (int j = 0; j < op->message_type()->enum_type_count(); ++j) {
        const pb::EnumDescriptor& family = *op->message_type()->enum_type(j);
        for (int k = 0; k < family.value_count(); ++k) {
          AddFunctions(CommentOn(*family.value(k)), op, family.value(k),
                       *functions);
        }
      }
    }
    return functions;
  }();
  return *all;
}

const Function* FindFunction(std::string_view name) {
  for (const Function& function : Functions()) {
    if (function.name == name) return &function;
  }
  return nullptr;
}

std::string NoSuchFunction(std::string_view name) {
  std::vector<std::string> names;
  for (const Function& function : Functions()) names.push_back(function.name);
  const std::string suggestion = DidYouMean(name, names);
  return absl::StrCat(
      "no function is named ", Quote(name),
      suggestion.empty() ? "; `tensorctl ops` lists them" : suggestion);
}

std::string CommentOn(const pb::Descriptor& message) {
  return Comment(CommentedPool().FindMessageTypeByName(message.full_name()));
}

std::string CommentOn(const pb::FieldDescriptor& field) {
  return Comment(CommentedPool().FindFieldByName(field.full_name()));
}

std::string CommentOn(const pb::EnumValueDescriptor& value) {
  return Comment(CommentedPool().FindEnumValueByName(value.full_name()));
}

std::string ChoiceName(const pb::EnumValueDescriptor& value) {
  // All values share the prefix of the first.
  const std::string_view prefix =
      absl::StripSuffix(value.type()->value(0)->name(), "UNSPECIFIED");
  return absl::StrReplaceAll(
      absl::AsciiStrToLower(value.name().substr(prefix.size())),
      {{"minus_", "-"}});
}

}  // namespace tensord::cli
