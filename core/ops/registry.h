// The list of ops: from a step's message to the function that checks it.

#ifndef TENSORD_CORE_OPS_REGISTRY_H_
#define TENSORD_CORE_OPS_REGISTRY_H_

#include <string>
#include <vector>

#include "core/ops/op.h"
#include "tensord/v1/program.pb.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckOp(const v1::Step& step, const Inputs& inputs);

// The op as errors name it: its function, such as "add", or else its field in
// Step, such as "matmul".
std::string OpName(const v1::Step& step);

// Every op, as GetServerInfo lists them.
std::vector<std::string> AllOpNames();

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_REGISTRY_H_
