// The ops of neural networks, each with its gradient rule.

#ifndef TENSORD_CORE_OPS_NN_NN_H_
#define TENSORD_CORE_OPS_NN_NN_H_

#include "core/ops/backward.h"
#include "core/ops/op.h"
#include "tensord/v1/nn.pb.h"

namespace tensord::ops {

// layers.cc
absl::StatusOr<CheckedOp> CheckLinear(const Inputs& inputs);
absl::Status DifferentiateLinear(Backward& b);
absl::StatusOr<CheckedOp> CheckEmbedding(const v1::Embedding& op,
                                         const Inputs& inputs);
absl::Status DifferentiateEmbedding(const v1::Embedding& op, Backward& b);
absl::StatusOr<CheckedOp> CheckDropout(const v1::Dropout& op,
                                       const Inputs& inputs);

// convolution.cc
absl::StatusOr<CheckedOp> CheckConvolution(const v1::Convolution& op,
                                           const Inputs& inputs);
absl::Status DifferentiateConvolution(const v1::Convolution& op, Backward& b);

// resampling.cc
absl::StatusOr<CheckedOp> CheckPool(const v1::Pool& op, const Inputs& inputs);
absl::Status DifferentiatePool(const v1::Pool& op, Backward& b);
absl::StatusOr<CheckedOp> CheckInterpolate(const v1::Interpolate& op,
                                           const Inputs& inputs);
absl::Status DifferentiateInterpolate(const v1::Interpolate& op, Backward& b);

// normalization.cc
absl::StatusOr<CheckedOp> CheckNormalization(const v1::Normalization& op,
                                             const Inputs& inputs);
absl::Status DifferentiateNormalization(const v1::Normalization& op,
                                        Backward& b);
absl::StatusOr<CheckedOp> CheckNormalize(const v1::Normalize& op,
                                         const Inputs& inputs);
absl::Status DifferentiateNormalize(const v1::Normalize& op, Backward& b);

// activation.cc
absl::StatusOr<CheckedOp> CheckActivation(const v1::Activation& op,
                                          const Inputs& inputs);
absl::Status DifferentiateActivation(const v1::Activation& op, Backward& b);
absl::StatusOr<CheckedOp> CheckSoftmax(const v1::Softmax& op,
                                       const Inputs& inputs);
absl::Status DifferentiateSoftmax(const v1::Softmax& op, Backward& b);

// attention.cc
absl::StatusOr<CheckedOp> CheckAttention(const v1::Attention& op,
                                         const Inputs& inputs);
absl::Status DifferentiateAttention(const v1::Attention& op, Backward& b);

// loss.cc
absl::StatusOr<CheckedOp> CheckLoss(const v1::Loss& op, const Inputs& inputs);
absl::Status DifferentiateLoss(const v1::Loss& op, Backward& b);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_NN_NN_H_
