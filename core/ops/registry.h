// Every op's entry (op_def.h), found by a step's message.

#ifndef TENSORD_CORE_OPS_REGISTRY_H_
#define TENSORD_CORE_OPS_REGISTRY_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "core/ops/backward.h"
#include "core/ops/batch.h"
#include "core/ops/op.h"
#include "tensord/v1/program.pb.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckOp(const v1::Step& step, const Inputs& inputs);

// Fails with NOT_DIFFERENTIABLE if the op has no gradient rule.
absl::Status Differentiate(const v1::Step& step, Backward& b);

// False if the op has no batch rule.
bool KeepsRowsApart(const v1::Step& step, const Batch& batch);

// The op as errors name it: its function, such as "add", or else its field in
// Step, such as "matmul".
std::string OpName(const v1::Step& step);

// Every op, as GetServerInfo lists them.
std::vector<std::string> AllOpNames();

// A function of a program's text, and the step that it stands for.
struct Signature {
  std::string_view text;  // As in Spelling.
  const google::protobuf::FieldDescriptor* op;
  // Null unless the op's message has an enum of functions.
  const google::protobuf::EnumValueDescriptor* member;
};

// In the order of the protocol.
absl::Span<const Signature> AllSignatures();

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_REGISTRY_H_
