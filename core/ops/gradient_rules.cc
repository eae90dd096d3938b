#include "core/ops/gradient_rules.h"

#include "core/ops/nn/nn.h"

namespace tensord::ops {

absl::Status Differentiate(const v1::Step& step, Backward& b) {
  // clang-format off
  switch (step.op_case()) {
    // Elementwise
    case v1::Step::kElementwise:     return DifferentiateElementwise(step.elementwise(), b);
    case v1::Step::kCast:            return DifferentiateBroadcast(b);
    case v1::Step::kNanToNum:        return DifferentiateNanToNum(b);
    // Reductions and scans
    case v1::Step::kReduce:          return DifferentiateReduce(step.reduce(), b);
    case v1::Step::kScan:            return DifferentiateScan(step.scan(), b);
    case v1::Step::kDiff:            return DifferentiateDiff(step.diff(), b);
    // Creation; `fill` takes only a type from its input
    case v1::Step::kFill:            return absl::OkStatus();
    case v1::Step::kMeshgrid:        return DifferentiateMeshgrid(step.meshgrid(), b);
    // Views and shapes
    case v1::Step::kReshape:         return DifferentiateReshape(b);
    case v1::Step::kSqueeze:         return DifferentiateReshape(b);
    case v1::Step::kExpand:          return DifferentiateReshape(b);
    case v1::Step::kCopy:            return DifferentiateReshape(b);
    case v1::Step::kPermute:         return DifferentiatePermute(step.permute(), b);
    case v1::Step::kMoveAxis:        return DifferentiateMoveAxis(step.move_axis(), b);
    case v1::Step::kMatrixTranspose: return DifferentiateSymmetric(b);
    case v1::Step::kFlip:            return DifferentiateSymmetric(b);
    case v1::Step::kTril:            return DifferentiateSymmetric(b);
    case v1::Step::kTriu:            return DifferentiateSymmetric(b);
    case v1::Step::kBroadcast:       return DifferentiateBroadcast(b);
    case v1::Step::kUnstack:         return DifferentiateUnstack(step.unstack(), b);
    case v1::Step::kConcat:          return DifferentiateConcat(step.concat(), b);
    case v1::Step::kStack:           return DifferentiateStack(step.stack(), b);
    case v1::Step::kAppend:          return DifferentiateAppend(b);
    case v1::Step::kPad:             return DifferentiatePad(step.pad(), b);
    case v1::Step::kDiagonal:        return DifferentiateSelection(b);
    case v1::Step::kRoll:            return DifferentiateSelection(b);
    case v1::Step::kRepeat:          return DifferentiateSelection(b);
    case v1::Step::kTile:            return DifferentiateSelection(b);
    // Indexing and sorting
    case v1::Step::kIndex:           return DifferentiateIndex(step.index(), b);
    case v1::Step::kWrite:           return DifferentiateWrite(step.write(), b);
    case v1::Step::kTake:            return DifferentiateTake(step.take(), b);
    case v1::Step::kTakeAlongAxis:   return DifferentiateSelection(b);
    case v1::Step::kScatterAdd:      return DifferentiateScatterAdd(step.scatter_add(), b);
    case v1::Step::kSort:            return DifferentiateSort(step.sort(), b);
    case v1::Step::kPartition:       return DifferentiatePartition(step.partition(), b);
    case v1::Step::kTopK:            return DifferentiateTopK(step.top_k(), b);
    case v1::Step::kBincount:        return DifferentiateBinCount(b);
    // Products and linear algebra
    case v1::Step::kMatmul:          return DifferentiateMatmul(b);
    case v1::Step::kEinsum:          return DifferentiateEinsum(step.einsum(), b);
    case v1::Step::kTensordot:       return DifferentiateTensordot(step.tensordot(), b);
    case v1::Step::kVecdot:          return DifferentiateVecdot(step.vecdot(), b);
    case v1::Step::kOuter:           return DifferentiateOuter(b);
    case v1::Step::kCross:           return DifferentiateCross(step.cross(), b);
    case v1::Step::kTrace:           return DifferentiateTrace(step.trace(), b);
    case v1::Step::kVectorNorm:      return DifferentiateVectorNorm(step.vector_norm(), b);
    case v1::Step::kMatrixNorm:      return DifferentiateMatrixNorm(step.matrix_norm(), b);
    case v1::Step::kLinalg:          return DifferentiateLinalg(step.linalg(), b);
    case v1::Step::kFftShift:        return DifferentiateSelection(b);
    case v1::Step::kIfftShift:       return DifferentiateSelection(b);
    // Neural networks
    case v1::Step::kLinear:          return DifferentiateLinear(b);
    case v1::Step::kConvolution:     return DifferentiateConvolution(step.convolution(), b);
    case v1::Step::kPool:            return DifferentiatePool(step.pool(), b);
    case v1::Step::kInterpolate:     return DifferentiateInterpolate(step.interpolate(), b);
    case v1::Step::kNormalization:   return DifferentiateNormalization(step.normalization(), b);
    case v1::Step::kNormalize:       return DifferentiateNormalize(step.normalize(), b);
    case v1::Step::kSoftmax:         return DifferentiateSoftmax(step.softmax(), b);
    case v1::Step::kActivation:      return DifferentiateActivation(step.activation(), b);
    case v1::Step::kEmbedding:       return DifferentiateEmbedding(step.embedding(), b);
    case v1::Step::kAttention:       return DifferentiateAttention(step.attention(), b);
    case v1::Step::kDropout:         return DifferentiateSymmetric(b);
    case v1::Step::kLoss:            return DifferentiateLoss(step.loss(), b);
    default: break;
  }
  // clang-format on
  return Error(Reason::kNotDifferentiable, "it has no gradient rule");
}

}  // namespace tensord::ops
