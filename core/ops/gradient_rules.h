// The list of gradient rules: from a step's message to the function that
// differentiates it. backward.h says how to write one. The rules of a family of
// ops are in the *_gradients.cc beside it.

#ifndef TENSORD_CORE_OPS_GRADIENT_RULES_H_
#define TENSORD_CORE_OPS_GRADIENT_RULES_H_

#include "core/ops/backward.h"
#include "tensord/v1/program.pb.h"

namespace tensord::ops {

// Fails with NOT_DIFFERENTIABLE if the op has no rule.
absl::Status Differentiate(const v1::Step& step, Backward& b);

// elementwise_gradients.cc
absl::Status DifferentiateElementwise(const v1::Elementwise& op, Backward& b);
absl::Status DifferentiateNanToNum(Backward& b);

// reductions_gradients.cc
absl::Status DifferentiateReduce(const v1::Reduce& op, Backward& b);
absl::Status DifferentiateVectorNorm(const v1::VectorNorm& op, Backward& b);
absl::Status DifferentiateMatrixNorm(const v1::MatrixNorm& op, Backward& b);
absl::Status DifferentiateScan(const v1::Scan& op, Backward& b);
absl::Status DifferentiateDiff(const v1::Diff& op, Backward& b);

// views_gradients.cc
// An op whose nth result is its nth input, broadcast or cast.
absl::Status DifferentiateBroadcast(Backward& b);
// An op that keeps the elements' row-major order.
absl::Status DifferentiateReshape(Backward& b);
// A linear op that is its own transpose.
absl::Status DifferentiateSymmetric(Backward& b);
absl::Status DifferentiatePermute(const v1::Permute& op, Backward& b);
absl::Status DifferentiateMoveAxis(const v1::MoveAxis& op, Backward& b);
absl::Status DifferentiateUnstack(const v1::AlongAxis& op, Backward& b);
absl::Status DifferentiateMeshgrid(const v1::Meshgrid& op, Backward& b);

// arrange_gradients.cc
absl::Status DifferentiateConcat(const v1::Concat& op, Backward& b);
absl::Status DifferentiateStack(const v1::AlongAxis& op, Backward& b);
absl::Status DifferentiateAppend(Backward& b);
absl::Status DifferentiatePad(const v1::Pad& op, Backward& b);

// indexing_gradients.cc
// An op whose every element is one of its first input's, chosen by position.
absl::Status DifferentiateSelection(Backward& b);
absl::Status DifferentiateIndex(const v1::Index& op, Backward& b);
absl::Status DifferentiateWrite(const v1::Write& op, Backward& b);
absl::Status DifferentiateTake(const v1::AlongAxis& op, Backward& b);
absl::Status DifferentiateScatterAdd(const v1::AlongAxis& op, Backward& b);
absl::Status DifferentiateSort(const v1::Sort& op, Backward& b);
absl::Status DifferentiatePartition(const v1::Partition& op, Backward& b);
absl::Status DifferentiateTopK(const v1::TopK& op, Backward& b);
absl::Status DifferentiateBinCount(Backward& b);

// products_gradients.cc
absl::Status DifferentiateMatmul(Backward& b);
absl::Status DifferentiateEinsum(const v1::Einsum& op, Backward& b);
absl::Status DifferentiateTensordot(const v1::Tensordot& op, Backward& b);
absl::Status DifferentiateVecdot(const v1::AlongAxis& op, Backward& b);
absl::Status DifferentiateOuter(Backward& b);
absl::Status DifferentiateCross(const v1::AlongAxis& op, Backward& b);
absl::Status DifferentiateTrace(const v1::Trace& op, Backward& b);

// linalg_gradients.cc
absl::Status DifferentiateLinalg(const v1::Linalg& op, Backward& b);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_GRADIENT_RULES_H_
