// The functions that a text can call. They come from the ops' signatures, so a
// new op needs no entry here.

#ifndef TENSORD_CORE_LANGUAGE_FUNCTIONS_H_
#define TENSORD_CORE_LANGUAGE_FUNCTIONS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "google/protobuf/descriptor.h"

namespace tensord::language {

struct Parameter {
  enum Kind {
    kField,
    kInput,
    kOptionalInput,
    kInputList,
    kAnyInputs,
    kNamedInputs
  };

  Kind kind;
  std::string_view name;
  // For kField; and for kNamedInputs, the list of their names.
  const google::protobuf::FieldDescriptor* field = nullptr;
  bool required = false;  // For kField.
};

struct Function {
  std::string_view name;
  std::string_view signature;  // Such as "sort(x, axis, descending)".
  std::vector<Parameter> parameters;
  std::vector<std::string_view> results;  // Where there are several.
  const google::protobuf::FieldDescriptor* op = nullptr;  // Of Step.op.
  // If it is one of a family: a field of the op's message, and its value.
  const google::protobuf::FieldDescriptor* family = nullptr;
  const google::protobuf::EnumValueDescriptor* member = nullptr;
};

absl::Span<const Function> Functions();
// Null if there is none.
const Function* FindFunction(std::string_view name);

// Errors' messages, which suggest what a slip may have meant.
std::string NoSuchFunction(std::string_view name);
std::string NoSuchKeyword(const Function& function, std::string_view keyword);

// Whether functions' names begin with it and a dot, as with "linalg".
bool IsNamespace(std::string_view name);

// An enum's value as an argument: "smallest" for MODE_SMALLEST, and "-inf" for
// ORDER_MINUS_INF.
std::string ChoiceName(const google::protobuf::EnumValueDescriptor& value);

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_FUNCTIONS_H_
