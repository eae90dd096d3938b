#include "server/persistence/format.h"

#include <algorithm>
#include <vector>

#include "core/program/stored_program.h"
#include "dump.pb.h"

namespace tensord::persistence {
namespace {

using google::protobuf::DynamicCastMessage;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

bool UsesStringsOrTables(const Message& message);

// `field` is set.
bool UsesStringsOrTables(const Message& message, const FieldDescriptor* field) {
  const auto& reflection = *message.GetReflection();
  if (field->message_type() == nullptr) {
    return field->enum_type() == v1::Dtype_descriptor() &&
           !field->is_repeated() &&
           reflection.GetEnumValue(message, field) == v1::DTYPE_STRING;
  }
  if (!field->is_repeated()) {
    return UsesStringsOrTables(reflection.GetMessage(message, field));
  }
  for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
    if (UsesStringsOrTables(reflection.GetRepeatedMessage(message, field, i))) {
      return true;
    }
  }
  return false;
}

// Many ops have a dtype or a tensor among their parameters, hence reflection.
bool UsesStringsOrTables(const Message& message) {
  if (const auto* tensor = DynamicCastMessage<v1::Tensor>(&message)) {
    return tensor->dtype() == v1::DTYPE_STRING || tensor->strings_size() > 0;
  }
  const auto* step = DynamicCastMessage<v1::Step>(&message);
  if (step != nullptr && (step->has_table() || step->has_match())) return true;
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return std::ranges::any_of(fields, [&](const FieldDescriptor* field) {
    return UsesStringsOrTables(message, field);
  });
}

}  // namespace

int FormatOf(const dump::Elements& elements) {
  return elements.table_key() || elements.dtype() == NameOf(Dtype::kString)
             ? kFormatOfTables
             : kFirstFormat;
}

int FormatOf(const program::StoredProgram& program) {
  const auto is_text = [](const auto& capture) {
    return IsString(capture.second.dtype());
  };
  return std::ranges::any_of(program.captures(), is_text) ||
                 UsesStringsOrTables(program.definition())
             ? kFormatOfTables
             : kFirstFormat;
}

}  // namespace tensord::persistence
