#include "core/ops/op_def.h"

#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "google/protobuf/descriptor.h"

namespace tensord::ops {

std::string FunctionName(const google::protobuf::EnumValueDescriptor& value) {
  return absl::AsciiStrToLower(value.name().substr(value.name().find('_') + 1));
}

const google::protobuf::FieldDescriptor* FindOpField(
    absl::FunctionRef<bool(const v1::Step&)> is_set) {
  const auto& ops = *v1::Step::descriptor()->FindOneofByName("op");
  for (int i = 0; i < ops.field_count(); ++i) {
    v1::Step step;
    v1::Step::GetReflection()->MutableMessage(&step, ops.field(i));
    if (is_set(step)) return ops.field(i);
  }
  LOG(FATAL) << "an op is declared for a field that is not in Step.op";
}

}  // namespace tensord::ops
