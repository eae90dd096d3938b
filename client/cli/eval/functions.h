// The functions of `tensorctl eval`. They are read from the comments of the
// protocol, whose form the top of ops.proto explains, so a new op needs no
// entry here.

#ifndef TENSORD_CLIENT_CLI_EVAL_FUNCTIONS_H_
#define TENSORD_CLIENT_CLI_EVAL_FUNCTIONS_H_

#include <string>
#include <string_view>
#include <vector>

#include "google/protobuf/descriptor.h"

namespace tensord::cli {

struct Parameter {
  enum Kind { kField, kInput, kOptionalInput, kInputList, kAnyInputs };

  Kind kind;
  std::string name;
  const google::protobuf::FieldDescriptor* field = nullptr;  // For kField.
};

struct Function {
  std::string name;
  std::string signature;  // As written, such as "sort(x, axis, descending)".
  std::string summary;
  std::vector<Parameter> parameters;
  std::vector<std::string> results;  // Their names, where there are several.
  // The field of Step.op, and the value of its message's enum if it is one of a
  // family.
  const google::protobuf::FieldDescriptor* op;
  const google::protobuf::EnumValueDescriptor* member;
};

// In the order of the protocol.
const std::vector<Function>& Functions();
// Null if there is none.
const Function* FindFunction(std::string_view name);
// The error for that case, with a suggestion.
std::string NoSuchFunction(std::string_view name);

// The comment on a part of the protocol, on one line.
std::string CommentOn(const google::protobuf::Descriptor& message);
std::string CommentOn(const google::protobuf::FieldDescriptor& field);
std::string CommentOn(const google::protobuf::EnumValueDescriptor& value);

// An enum's value as an argument: "smallest" for MODE_SMALLEST, and "-inf" for
// ORDER_MINUS_INF.
std::string ChoiceName(const google::protobuf::EnumValueDescriptor& value);

// A FileDescriptorSet of program.proto and its imports, with their comments.
// The build generates its definition.
std::string_view EmbeddedDescriptors();

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_EVAL_FUNCTIONS_H_
