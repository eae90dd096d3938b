#include "core/language/functions.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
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
  if (absl::ConsumePrefix(&text, "**")) {
    return {Parameter::kNamedInputs, text, message.FindFieldByName(text)};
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

// The length of the stretch in which they differ.
size_t Difference(std::string_view typed, std::string_view name) {
  // "svd" stands for "linalg.svd", and "norm" for "vector_norm".
  if (name.size() > typed.size() && name.ends_with(typed)) {
    const char before = name[name.size() - typed.size() - 1];
    if (before == '.' || before == '_') return before == '.' ? 0 : 1;
  }
  const size_t front = absl::FindLongestCommonPrefix(typed, name).size();
  typed.remove_prefix(front);
  name.remove_prefix(front);
  return std::max(typed.size(), name.size()) -
         absl::FindLongestCommonSuffix(typed, name).size();
}

// "; did you mean 'x'?" for the name that `typed` is a slip for, if any.
std::string Suggestion(std::string_view typed,
                       absl::Span<const std::string_view> names) {
  const auto nearest = std::ranges::min_element(
      names, {}, [&](auto name) { return Difference(typed, name); });
  if (nearest == names.end() ||
      Difference(typed, *nearest) > std::min<size_t>(2, typed.size() / 2)) {
    return "";
  }
  return absl::StrCat("; did you mean ", Quote(*nearest), "?");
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

std::string NoSuchKeyword(const Function& function, std::string_view keyword) {
  std::vector<std::string_view> names;
  for (const Parameter& parameter : function.parameters) {
    if (parameter.kind != Parameter::kAnyInputs &&
        parameter.kind != Parameter::kNamedInputs) {
      names.push_back(parameter.name);
    }
  }
  return absl::StrCat(function.signature, " has no keyword ", Quote(keyword),
                      Suggestion(keyword, names));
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
