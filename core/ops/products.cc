#include "core/ops/products.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/matmul/contraction.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/nn/linear.h"
#include "core/kernels/reduce/reduce.h"
#include "core/ops/einsum_equation.h"
#include "core/ops/expect.h"

namespace tensord::ops {
namespace {

absl::Status RefuseBool(Dtype dtype, const Inputs& inputs) {
  if (dtype != Dtype::kBool) return absl::OkStatus();
  return Error(Reason::kDtypeUnsupported,
               "there is no arithmetic on bools; cast to a number first: ",
               inputs.Describe());
}

// The dtype of a product of two inputs.
absl::StatusOr<Dtype> ProductDtype(const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  ABSL_RETURN_IF_ERROR(RefuseBool(inputs.Promoted(), inputs));
  return inputs.Promoted();
}

absl::StatusOr<CheckedOp> CheckContraction(EinsumEquation equation, Dtype dtype,
                                           const Inputs& inputs) {
  std::vector<kernels::Contraction::Operand> operands;
  for (int i = 0; i < inputs.size(); ++i) {
    ABSL_RETURN_IF_ERROR(ExpectFits(inputs, i, dtype));
    operands.push_back({std::move(equation.operands[i]), inputs[i].shape});
  }
  absl::StatusOr<kernels::Contraction> plan = kernels::Contraction::Plan(
      std::move(operands), std::move(equation.result));
  if (ReasonOf(plan.status()) == ReasonName(Reason::kShapeMismatch)) {
    return Mismatch(plan.status().message(), inputs);
  }
  ABSL_RETURN_IF_ERROR(plan.status());
  CheckedOp checked{.results = {{dtype, plan->shape()}}, .cost = plan->cost()};
  checked.compute = Kernel([plan = *std::move(plan), dtype](
                               const Context& context, absl::Span<Tensor> in) {
    return OneResult(plan.Run(context, in, dtype));
  });
  return checked;
}

// The axes that tensordot sums over, for each input.
absl::StatusOr<std::pair<Axes, Axes>> PairedAxes(const v1::Tensordot& op,
                                                 const Inputs& inputs) {
  if (op.x1_axes().empty() && op.x2_axes().empty()) {
    const int count = op.has_axes() ? op.axes() : 2;
    if (count < 0 || count > std::min(inputs[0].rank(), inputs[1].rank())) {
      return Error(Reason::kAxisOutOfRange, "cannot sum over ", count,
                   " axes: ", inputs.Describe());
    }
    Axes last(count);
    absl::c_iota(last, inputs[0].rank() - count);
    return std::pair(last, AllAxes(count));
  }
  if (op.has_axes() || op.x1_axes_size() != op.x2_axes_size()) {
    return Error(Reason::kInvalidArgument,
                 "give either a count of axes or two lists of one length");
  }
  std::pair<Axes, Axes> axes;
  ABSL_ASSIGN_OR_RETURN(axes.first,
                        ResolveAxes(op.x1_axes(), inputs[0].rank()));
  ABSL_ASSIGN_OR_RETURN(axes.second,
                        ResolveAxes(op.x2_axes(), inputs[1].rank()));
  return axes;
}

// Two inputs that hold vectors of one length along an axis of each.
struct VectorPairs {
  static absl::StatusOr<VectorPairs> Of(int axis, const Inputs& inputs) {
    VectorPairs pairs;
    Shape batches[2];
    for (int i = 0; i < 2; ++i) {
      ABSL_ASSIGN_OR_RETURN(pairs.axes[i], ResolveAxis(axis, inputs[i].rank()));
      batches[i] =
          kernels::ReducedShape(inputs[i].shape, {pairs.axes[i]}, false);
    }
    pairs.length = inputs[0].shape[pairs.axes[0]];
    if (inputs[1].shape[pairs.axes[1]] != pairs.length) {
      return Mismatch("the vectors' lengths differ", inputs);
    }
    ABSL_ASSIGN_OR_RETURN(pairs.batch, BroadcastShapes(batches[0], batches[1]));
    return pairs;
  }

  // Input `i` with its vectors along the last axis.
  Tensor Vectors(absl::Span<const Tensor> in, int i) const {
    return in[i].View(in[i].layout().Moved(axes[i], in[i].rank() - 1));
  }

  int axes[2] = {};
  int64_t length = 0;
  Shape batch;
};

absl::StatusOr<Tensor> Vecdot(const Context& context, const Tensor& x,
                              const Tensor& y, Dtype dtype) {
  kernels::Expression left = kernels::Cast(x, ComputeDtype(dtype));
  if (IsComplex(x.dtype())) left = kernels::Call("conj", {left});
  const int last = std::max(x.rank(), y.rank()) - 1;
  ABSL_ASSIGN_OR_RETURN(
      const Tensor sums,
      kernels::Reduce(context, kernels::Fold::kSum,
                      left * kernels::Cast(y, ComputeDtype(dtype)), {last}));
  return kernels::Evaluate(
      context, kernels::Cast(kernels::DropAxes(sums, {last}), dtype));
}

// Writes the cross products of the vectors along the last axes into `result`.
absl::Status Cross(const Context& context, const Tensor& x, const Tensor& y,
                   const Tensor& result) {
  const auto part = [](const Tensor& vectors, int i) {
    return vectors.View(vectors.layout().Selected(vectors.rank() - 1, i % 3));
  };
  const auto product = [&](int i, int j) {
    const Dtype compute = ComputeDtype(result.dtype());
    return kernels::Cast(part(x, i), compute) *
           kernels::Cast(part(y, j), compute);
  };
  for (int i = 0; i < 3; ++i) {
    ABSL_ASSIGN_OR_RETURN(
        const Tensor component,
        kernels::Evaluate(context, kernels::Cast(product(i + 1, i + 2) -
                                                     product(i + 2, i + 1),
                                                 result.dtype())));
    ABSL_RETURN_IF_ERROR(kernels::Copy(context, component, part(result, i)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Trace(const Context& context, const Tensor& x,
                             int64_t offset, Dtype dtype) {
  const int last = x.rank() - 2;
  const int64_t rows = x.shape()[last];
  const int64_t columns = x.shape()[last + 1];
  offset = std::clamp(offset, -rows, columns);
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  Layout diagonal = x.layout().Selected(last + 1, 0);
  diagonal.shape[last] = std::min(rows - row, columns - column);
  if (diagonal.count() > 0) {
    diagonal.offset += row * x.strides()[last] + column * x.strides().back();
    diagonal.strides[last] += x.strides().back();
  }
  ABSL_ASSIGN_OR_RETURN(
      const Tensor sums,
      kernels::Reduce(context, kernels::Fold::kSum,
                      kernels::Cast(x.View(diagonal), dtype, context.alarm()),
                      {last}));
  return kernels::DropAxes(sums, {last});
}

}  // namespace

absl::StatusOr<CheckedOp> CheckMatmul(const v1::Matmul& op,
                                      const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype,
                        FromProto(op.dtype(), inputs.Promoted()));
  ABSL_RETURN_IF_ERROR(RefuseBool(dtype, inputs));
  const absl::StatusOr<Shape> shape =
      kernels::MatmulShape(inputs[0].shape, inputs[1].shape);
  if (!shape.ok()) return Mismatch(shape.status().message(), inputs);
  CheckedOp checked = {
      .results = {{dtype, *shape}},
      .cost = kernels::MatmulCost(*shape, inputs[0].shape.back())};
  if (kernels::LooksLikeALayer(inputs[0], inputs[1], dtype)) {
    checked.compute =
        Producer([](const Context& context, absl::Span<Tensor> in) {
          return kernels::DeferMatmul(context, in[0], in[1]);
        });
  } else {
    checked.compute =
        Kernel([dtype](const Context& context,
                       absl::Span<Tensor> in) -> absl::StatusOr<Tensors> {
          for (Tensor& x : in) {
            if (!IsInteger(dtype) || !IsInexact(x.dtype())) continue;
            ABSL_ASSIGN_OR_RETURN(x, kernels::AsDtype(context, std::move(x),
                                                      dtype, context.alarm()));
          }
          return OneResult(kernels::Matmul(context, in[0], in[1], dtype));
        });
  }
  return checked;
}

absl::StatusOr<CheckedOp> CheckEinsum(const v1::Einsum& op,
                                      const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1, kernels::kMaxContractionOperands));
  std::vector<int> ranks(inputs.size());
  for (int i = 0; i < inputs.size(); ++i) ranks[i] = inputs[i].rank();
  absl::StatusOr<EinsumEquation> equation =
      EinsumEquation::Parse(op.subscripts(), ranks);
  if (!equation.ok()) {
    return WithPrefix(equation.status(),
                      absl::StrCat("in ", Quote(op.subscripts()), ", "));
  }
  const bool only_views =
      inputs.size() == 1 &&
      absl::c_all_of(equation->operands[0], [&](int label) {
        return absl::c_linear_search(equation->result, label);
      });
  if (!only_views) ABSL_RETURN_IF_ERROR(RefuseBool(inputs.Promoted(), inputs));
  return CheckContraction(*std::move(equation), inputs.Promoted(), inputs);
}

absl::StatusOr<CheckedOp> CheckTensordot(const v1::Tensordot& op,
                                         const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, ProductDtype(inputs));
  ABSL_ASSIGN_OR_RETURN(const auto summed, PairedAxes(op, inputs));
  for (int i = 0; i < std::ssize(summed.first); ++i) {
    if (inputs[0].shape[summed.first[i]] != inputs[1].shape[summed.second[i]]) {
      return Mismatch("the summed axes' extents differ", inputs);
    }
  }
  return CheckContraction(
      EinsumEquation::Pairing(inputs[0].rank(), summed.first, inputs[1].rank(),
                              summed.second),
      dtype, inputs);
}

absl::StatusOr<CheckedOp> CheckVecdot(const v1::AlongAxis& op,
                                      const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, ProductDtype(inputs));
  ABSL_ASSIGN_OR_RETURN(
      const VectorPairs pairs,
      VectorPairs::Of(op.has_axis() ? op.axis() : -1, inputs));
  return CheckedOp{
      {{dtype, pairs.batch}},
      Kernel([pairs, dtype](const Context& context, absl::Span<Tensor> in) {
        return OneResult(
            Vecdot(context, pairs.Vectors(in, 0), pairs.Vectors(in, 1), dtype));
      }),
      kernels::MatmulCost(pairs.batch, pairs.length)};
}

absl::StatusOr<CheckedOp> CheckOuter(const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, ProductDtype(inputs));
  if (inputs[0].rank() != 1 || inputs[1].rank() != 1) {
    return Mismatch("both inputs must be vectors", inputs);
  }
  return CheckedOp{
      {{dtype, {inputs[0].shape[0], inputs[1].shape[0]}}},
      Kernel([](const Context& context, absl::Span<Tensor> in) {
        const kernels::Expression column =
            in[0].View(in[0].layout().Expanded(1));
        return OneResult(kernels::Evaluate(context, column * in[1]));
      })};
}

absl::StatusOr<CheckedOp> CheckCross(const v1::AlongAxis& op,
                                     const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, ProductDtype(inputs));
  const int given = op.has_axis() ? op.axis() : -1;
  ABSL_ASSIGN_OR_RETURN(const VectorPairs pairs,
                        VectorPairs::Of(given, inputs));
  if (pairs.length != 3) return Mismatch("the axis must have extent 3", inputs);
  const int last = std::ssize(pairs.batch);
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, last + 1));
  Shape shape = pairs.batch;
  shape.insert(shape.begin() + axis, 3);
  return CheckedOp{
      {{dtype, shape}},
      Kernel([=](const Context& context,
                 absl::Span<Tensor> in) -> absl::StatusOr<Tensors> {
        ABSL_ASSIGN_OR_RETURN(const Tensor result,
                              Tensor::Allocate(context, dtype, shape));
        ABSL_RETURN_IF_ERROR(
            Cross(context, pairs.Vectors(in, 0), pairs.Vectors(in, 1),
                  result.View(result.layout().Moved(axis, last))));
        return Tensors{result};
      })};
}

absl::StatusOr<CheckedOp> CheckTrace(const v1::Trace& op,
                                     const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(ExpectOneStackOfMatrices(inputs));
  const TensorType& x = inputs[0];
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype,
                        FromProto(op.dtype(), AccumulatorDtype(x.dtype)));
  ABSL_RETURN_IF_ERROR(RefuseBool(dtype, inputs));
  ABSL_ASSIGN_OR_RETURN(const int64_t offset, inputs.Resolve(op.offset()));
  return CheckedOp{{{dtype, Shape(x.shape.begin(), x.shape.end() - 2)}},
                   Kernel([=](const Context& context, absl::Span<Tensor> in) {
                     return OneResult(Trace(context, in[0], offset, dtype));
                   })};
}

}  // namespace tensord::ops
