// The families of ops, each in the file of its name.

#ifndef TENSORD_CORE_OPS_FAMILIES_H_
#define TENSORD_CORE_OPS_FAMILIES_H_

#include "core/ops/op_def.h"

namespace tensord::ops {

OpDefs ElementwiseOps();
OpDefs InexactOps();
OpDefs ReductionOps();
OpDefs ScanOps();
OpDefs NormOps();
OpDefs CreationOps();
OpDefs ViewOps();
OpDefs ArrangeOps();
OpDefs IndexingOps();
OpDefs SortingOps();
OpDefs SearchingOps();
OpDefs ProductOps();
OpDefs ContractionOps();
OpDefs LinalgOps();
OpDefs FftOps();
OpDefs LayerOps();
OpDefs ConvolutionOps();
OpDefs ResamplingOps();
OpDefs NormalizationOps();
OpDefs ActivationOps();
OpDefs AttentionOps();
OpDefs LossOps();
OpDefs StringOps();
OpDefs TableOps();
OpDefs ProgramOps();

inline constexpr OpDefs (*kFamilies[])() = {
    ElementwiseOps, InexactOps,    ReductionOps,     ScanOps,
    NormOps,        CreationOps,   ViewOps,          ArrangeOps,
    IndexingOps,    SortingOps,    SearchingOps,     ProductOps,
    ContractionOps, LinalgOps,     FftOps,           LayerOps,
    ConvolutionOps, ResamplingOps, NormalizationOps, ActivationOps,
    AttentionOps,   LossOps,       StringOps,        TableOps,
    ProgramOps};

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_FAMILIES_H_
