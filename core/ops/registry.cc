#include "core/ops/registry.h"

#include <string>
#include <string_view>
#include <vector>

#include "absl/base/no_destructor.h"
#include "core/ops/families.h"
#include "google/protobuf/descriptor.h"

namespace tensord::ops {
namespace {

using google::protobuf::FieldDescriptor;

// The enum field that chooses among a family's functions, if it has one.
const FieldDescriptor* FunctionField(const FieldDescriptor& op) {
  for (const std::string_view name : {"function", "how", "distribution"}) {
    if (const auto* field = op.message_type()->FindFieldByName(name))
      return field;
  }
  return nullptr;
}

// Null if the server knows no op with this number in Step.op.
const OpDef* Find(int number) {
  static const absl::NoDestructor<OpDefs> by_number([] {
    OpDefs ops;
    for (const auto family : kFamilies) {
      for (OpDef& op : family()) {
        const int at = op.field->number();
        if (at >= ops.size()) ops.resize(at + 1);
        CHECK(ops[at].field == nullptr)
            << op.field->name() << " has two entries";
        ops[at] = std::move(op);
      }
    }
    return ops;
  }());
  if (number >= by_number->size() || !(*by_number)[number].field)
    return nullptr;
  return &(*by_number)[number];
}

}  // namespace

absl::StatusOr<CheckedOp> CheckOp(const v1::Step& step, const Inputs& inputs) {
  const OpDef* op = Find(step.op_case());
  if (!op || !op->check) {
    return Error(Reason::kInvalidArgument,
                 "the step has no op, or one that this server does not know");
  }
  for (int i = 0; i < inputs.size(); ++i) {
    if (!IsString(inputs[i].dtype)) continue;
    if (op->strings) return op->strings(step, inputs);
    return Error(Reason::kDtypeUnsupported,
                 "it takes numbers, not strings: ", inputs.Describe(i));
  }
  return op->check(step, inputs);
}

absl::Status Differentiate(const v1::Step& step, Backward& b) {
  const OpDef* op = Find(step.op_case());
  if (op && op->gradient) return op->gradient(step, b);
  return Error(Reason::kNotDifferentiable, "it has no gradient rule");
}

bool KeepsRowsApart(const v1::Step& step, const Batch& batch) {
  const OpDef* op = Find(step.op_case());
  return op && op->batch && op->batch(step, batch);
}

std::string OpName(const v1::Step& step) {
  const auto* op = v1::Step::descriptor()->FindFieldByNumber(step.op_case());
  if (op == nullptr) return "no op";
  if (const FieldDescriptor* field = FunctionField(*op)) {
    const auto& family = step.GetReflection()->GetMessage(step, op);
    const int number = family.GetReflection()->GetEnumValue(family, field);
    const auto* value = field->enum_type()->FindValueByNumber(number);
    if (number != 0 && value != nullptr) return FunctionName(*value);
  }
  return std::string(op->name());
}

std::vector<std::string> AllOpNames() {
  std::vector<std::string> names;
  const auto* ops = v1::Step::descriptor()->FindOneofByName("op");
  for (int i = 0; i < ops->field_count(); ++i) {
    const FieldDescriptor& op = *ops->field(i);
    const FieldDescriptor* field = FunctionField(op);
    if (field == nullptr) {
      names.emplace_back(op.name());
      continue;
    }
    for (int j = 1; j < field->enum_type()->value_count(); ++j) {
      names.push_back(absl::StrCat(
          op.name(), ".", FunctionName(*field->enum_type()->value(j))));
    }
  }
  return names;
}

absl::Span<const Signature> AllSignatures() {
  static const absl::NoDestructor<std::vector<Signature>> all([] {
    std::vector<Signature> signatures;
    const auto* ops = v1::Step::descriptor()->FindOneofByName("op");
    for (int i = 0; i < ops->field_count(); ++i) {
      const FieldDescriptor* op = ops->field(i);
      const OpDef* entry = Find(op->number());
      CHECK(entry != nullptr) << op->name() << " has no entry";
      const FieldDescriptor* functions = FunctionField(*op);
      for (const auto& [member, text] : entry->signatures) {
        signatures.push_back(
            {text, op,
             functions ? functions->enum_type()->FindValueByNumber(member)
                       : nullptr});
      }
    }
    return signatures;
  }());
  return *all;
}

}  // namespace tensord::ops
