#include "core/language/functions.h"

#include "absl/algorithm/container.h"
#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/language/suggestion.h"
#include "core/ops/registry.h"
#include "core/runtime/error.h"

namespace tensord::language {
namespace {

namespace pb = google::protobuf;

// Fields that the protocol reads as 0 or empty when they are unset, which a
// caller who forgot them does not mean.
bool IsRequired(const pb::FieldDescriptor& field) {
  constexpr std::string_view kNames[] = {
      "shape",  "num",         "n_rows", "shift", "repetitions", "pad_width",
      "source", "destination", "kth",    "low",   "high"};
  constexpr std::string_view kFullNames[] = {"tensord.v1.TopK.k",
                                             "tensord.v1.Linalg.n",
                                             "tensord.v1.FftFrequencies.n"};
  return absl::c_contains(kNames, field.name()) ||
         absl::c_contains(kFullNames, field.full_name());
}

Parameter ParseParameter(std::string_view text, const pb::Descriptor& message) {
  if (const pb::FieldDescriptor* field = message.FindFieldByName(text)) {
    return {Parameter::kField, text, field, IsRequired(*field)};
  }
  Parameter::Kind kind = Parameter::kInput;
  if (absl::ConsumePrefix(&text, "*")) kind = Parameter::kAnyInputs;
  if (absl::ConsumeSuffix(&text, "?")) kind = Parameter::kOptionalInput;
  if (absl::ConsumePrefix(&text, "[") && absl::ConsumeSuffix(&text, "]"))
    kind = Parameter::kInputList;
  return {kind, text};
}

Function ParseFunction(const ops::Signature& signature) {
  const std::vector<std::string_view> parts =
      absl::StrSplit(signature.text, absl::ByAnyChar("()"));
  Function function = {
      .name = parts[0],
      .signature = signature.text,
      .results = absl::StrSplit(absl::StripPrefix(parts[2], " -> "), ", ",
                                absl::SkipEmpty()),
      .op = signature.op,
      .member = signature.member};
  const pb::Descriptor& message = *signature.op->message_type();
  for (const std::string_view text :
       absl::StrSplit(parts[1], ", ", absl::SkipEmpty())) {
    function.parameters.push_back(ParseParameter(text, message));
  }
  for (int i = 0; function.member && i < message.field_count(); ++i) {
    if (message.field(i)->enum_type() == function.member->type()) {
      function.family = message.field(i);
    }
  }
  return function;
}

struct Table {
  Table() {
    for (const ops::Signature& signature : ops::AllSignatures()) {
      functions.push_back(ParseFunction(signature));
    }
    for (const Function& function : functions) {
      by_name[function.name] = &function;
      if (const size_t dot = function.name.rfind('.');
          dot != std::string::npos) {
        namespaces.insert(function.name.substr(0, dot));
      }
    }
  }

  std::vector<Function> functions;
  absl::flat_hash_map<std::string_view, const Function*> by_name;
  absl::flat_hash_set<std::string_view> namespaces;
};

const Table& TheTable() {
  static const absl::NoDestructor<Table> table;
  return *table;
}

}  // namespace

absl::Span<const Function> Functions() { return TheTable().functions; }

const Function* FindFunction(std::string_view name) {
  const auto found = TheTable().by_name.find(name);
  return found == TheTable().by_name.end() ? nullptr : found->second;
}

std::string NoSuchFunction(std::string_view name) {
  std::vector<std::string_view> names = {"asarray", "len"};
  for (const Function& function : Functions()) names.push_back(function.name);
  const std::string suggestion = Suggestion(name, names);
  return absl::StrCat(
      "no function is named ", Quote(name),
      suggestion.empty() ? "; `tensorctl ops` lists them" : suggestion);
}

bool IsNamespace(std::string_view name) {
  return TheTable().namespaces.contains(name);
}

std::string ChoiceName(const pb::EnumValueDescriptor& value) {
  // All values share the prefix of the first.
  const std::string_view prefix =
      absl::StripSuffix(value.type()->value(0)->name(), "UNSPECIFIED");
  return absl::StrReplaceAll(
      absl::AsciiStrToLower(value.name().substr(prefix.size())),
      {{"minus_", "-"}});
}

}  // namespace tensord::language
