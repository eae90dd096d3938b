#include "core/ops/registry.h"

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "core/ops/arrange.h"
#include "core/ops/creation.h"
#include "core/ops/elementwise.h"
#include "core/ops/fft.h"
#include "core/ops/guard.h"
#include "core/ops/indexing.h"
#include "core/ops/linalg.h"
#include "core/ops/nn/nn.h"
#include "core/ops/norms.h"
#include "core/ops/products.h"
#include "core/ops/reductions.h"
#include "core/ops/scans.h"
#include "core/ops/sorting.h"
#include "core/ops/views.h"
#include "google/protobuf/descriptor.h"

namespace tensord::ops {
namespace {

using google::protobuf::EnumValueDescriptor;
using google::protobuf::FieldDescriptor;

// The enum field that chooses among a family's functions, if it has one.
const FieldDescriptor* FunctionField(const FieldDescriptor& op) {
  for (const std::string_view name : {"function", "how", "distribution"}) {
    if (const auto* field = op.message_type()->FindFieldByName(name))
      return field;
  }
  return nullptr;
}

// "FUNCTION_LOGICAL_AND" gives "logical_and".
std::string FunctionName(const EnumValueDescriptor& value) {
  return absl::AsciiStrToLower(value.name().substr(value.name().find('_') + 1));
}

}  // namespace

absl::StatusOr<CheckedOp> CheckOp(const v1::Step& step, const Inputs& inputs) {
  // clang-format off
  switch (step.op_case()) {
    // Elementwise
    case v1::Step::kElementwise:     return CheckElementwise(step.elementwise(), inputs);
    case v1::Step::kCast:            return CheckCast(step.cast(), inputs);
    case v1::Step::kIsclose:         return CheckIsClose(step.isclose(), inputs);
    case v1::Step::kAllclose:        return CheckAllClose(step.allclose(), inputs);
    case v1::Step::kNanToNum:        return CheckNanToNum(step.nan_to_num(), inputs);
    // Reductions and scans
    case v1::Step::kReduce:          return CheckReduce(step.reduce(), inputs);
    case v1::Step::kScan:            return CheckScan(step.scan(), inputs);
    case v1::Step::kDiff:            return CheckDiff(step.diff(), inputs);
    // Programs; core/program replaces `call` and `gradient` by other steps
    case v1::Step::kGuard:           return CheckGuard(step.guard(), inputs);
    case v1::Step::kStopGradient:    return CheckIndex(v1::Index::default_instance(), inputs);
    // Creation
    case v1::Step::kFill: return CheckFill(step.fill(), inputs);
    case v1::Step::kArange: return CheckArange(step.arange(), inputs);
    case v1::Step::kLinspace: return CheckLinspace(step.linspace(), inputs);
    case v1::Step::kEye: return CheckEye(step.eye(), inputs);
    case v1::Step::kRandom: return CheckRandom(step.random(), inputs);
    case v1::Step::kMeshgrid: return CheckMeshgrid(step.meshgrid(), inputs);
    // Views and shapes
    case v1::Step::kReshape: return CheckReshape(step.reshape(), inputs);
    case v1::Step::kPermute: return CheckPermute(step.permute(), inputs);
    case v1::Step::kMoveAxis: return CheckMoveAxis(step.move_axis(), inputs);
    case v1::Step::kMatrixTranspose: return CheckMatrixTranspose(step.matrix_transpose(), inputs);
    case v1::Step::kBroadcast: return CheckBroadcast(step.broadcast(), inputs);
    case v1::Step::kFlip: return CheckFlip(step.flip(), inputs);
    case v1::Step::kSqueeze: return CheckSqueeze(step.squeeze(), inputs);
    case v1::Step::kExpand: return CheckExpand(step.expand(), inputs);
    case v1::Step::kDiagonal: return CheckDiagonal(step.diagonal(), inputs);
    case v1::Step::kUnstack: return CheckUnstack(step.unstack(), inputs, step.outputs_size());
    case v1::Step::kSize: return CheckSize(step.size(), inputs);
    case v1::Step::kCopy: return CheckCopy(step.copy(), inputs);
    case v1::Step::kConcat: return CheckConcat(step.concat(), inputs);
    case v1::Step::kStack: return CheckStack(step.stack(), inputs);
    case v1::Step::kAppend: return CheckAppend(step.append(), inputs);
    case v1::Step::kRoll: return CheckRoll(step.roll(), inputs);
    case v1::Step::kRepeat: return CheckRepeat(step.repeat(), inputs);
    case v1::Step::kTile: return CheckTile(step.tile(), inputs);
    case v1::Step::kPad: return CheckPad(step.pad(), inputs);
    case v1::Step::kTril: return CheckTril(step.tril(), inputs);
    case v1::Step::kTriu: return CheckTriu(step.triu(), inputs);
    // Indexing
    case v1::Step::kIndex: return CheckIndex(step.index(), inputs);
    case v1::Step::kWrite: return CheckWrite(step.write(), inputs);
    case v1::Step::kTake: return CheckTake(step.take(), inputs);
    case v1::Step::kTakeAlongAxis: return CheckTakeAlongAxis(step.take_along_axis(), inputs);
    case v1::Step::kScatterAdd: return CheckScatterAdd(step.scatter_add(), inputs);
    // Sorting, searching and sets
    case v1::Step::kSort: return CheckSort(step.sort(), inputs);
    case v1::Step::kArgsort: return CheckArgsort(step.argsort(), inputs);
    case v1::Step::kPartition: return CheckPartition(step.partition(), inputs);
    case v1::Step::kArgpartition: return CheckArgpartition(step.argpartition(), inputs);
    case v1::Step::kTopK: return CheckTopK(step.top_k(), inputs);
    case v1::Step::kSearchSorted: return CheckSearchSorted(step.search_sorted(), inputs);
    case v1::Step::kNonzero: return CheckNonzero(step.nonzero(), inputs);
    case v1::Step::kUnique: return CheckUnique(step.unique(), inputs);
    case v1::Step::kBincount: return CheckBinCount(step.bincount(), inputs);
    case v1::Step::kIsin: return CheckIsIn(step.isin(), inputs);
    // Products
    case v1::Step::kMatmul: return CheckMatmul(step.matmul(), inputs);
    case v1::Step::kEinsum: return CheckEinsum(step.einsum(), inputs);
    case v1::Step::kTensordot: return CheckTensordot(step.tensordot(), inputs);
    case v1::Step::kVecdot: return CheckVecdot(step.vecdot(), inputs);
    case v1::Step::kOuter: return CheckOuter(inputs);
    case v1::Step::kCross: return CheckCross(step.cross(), inputs);
    case v1::Step::kTrace: return CheckTrace(step.trace(), inputs);
    // Linear algebra
    case v1::Step::kVectorNorm: return CheckVectorNorm(step.vector_norm(), inputs);
    case v1::Step::kMatrixNorm: return CheckMatrixNorm(step.matrix_norm(), inputs);
    case v1::Step::kLinalg: return CheckLinalg(step.linalg(), inputs);
    // Fourier transforms
    case v1::Step::kFft: return CheckFft(step.fft(), inputs);
    case v1::Step::kFftShift: return CheckFftShift(step.fft_shift(), inputs);
    case v1::Step::kIfftShift: return CheckIfftShift(step.ifft_shift(), inputs);
    case v1::Step::kFftFrequencies: return CheckFftFrequencies(step.fft_frequencies(), inputs);
    case v1::Step::kRfftFrequencies: return CheckRfftFrequencies(step.rfft_frequencies(), inputs);
    // Neural networks
    case v1::Step::kLinear:          return CheckLinear(inputs);
    case v1::Step::kConvolution:     return CheckConvolution(step.convolution(), inputs);
    case v1::Step::kPool:            return CheckPool(step.pool(), inputs);
    case v1::Step::kInterpolate:     return CheckInterpolate(step.interpolate(), inputs);
    case v1::Step::kNormalization:   return CheckNormalization(step.normalization(), inputs);
    case v1::Step::kNormalize:       return CheckNormalize(step.normalize(), inputs);
    case v1::Step::kSoftmax:         return CheckSoftmax(step.softmax(), inputs);
    case v1::Step::kActivation:      return CheckActivation(step.activation(), inputs);
    case v1::Step::kEmbedding:       return CheckEmbedding(step.embedding(), inputs);
    case v1::Step::kAttention:       return CheckAttention(step.attention(), inputs);
    case v1::Step::kDropout:         return CheckDropout(step.dropout(), inputs);
    case v1::Step::kLoss:            return CheckLoss(step.loss(), inputs);
    default: break;
  }
  // clang-format on
  return Error(Reason::kInvalidArgument,
               "the step has no op, or one that this server does not know");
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

}  // namespace tensord::ops
