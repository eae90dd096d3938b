// The parameters and results that a stored program declares.

#ifndef TENSORD_CORE_PROGRAM_DECLARATIONS_H_
#define TENSORD_CORE_PROGRAM_DECLARATIONS_H_

#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/ops/op.h"
#include "tensord/v1/program.pb.h"

namespace tensord::program {

// Refuses missing, overlong and repeated names, and types that no tensor has.
absl::Status ValidateDeclarations(const v1::Definition& definition);

// The call's inputs in the order of the parameters that they are for.
absl::StatusOr<std::vector<int>> OrderArguments(
    const v1::Definition& definition, const v1::Call& call,
    absl::Span<const int> inputs);

// A scalar argument as a tensor of its parameter's dtype.
absl::StatusOr<Tensor> ArgumentOf(const Context& context,
                                  const v1::Declaration& parameter,
                                  const Scalar& scalar);

// An op without results, if the inputs have the types of the parameters, and
// any further ones those of the results.
absl::StatusOr<ops::CheckedOp> CheckDeclared(const v1::Definition& definition,
                                             const ops::Inputs& inputs);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_DECLARATIONS_H_
