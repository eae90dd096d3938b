// Sums of products: matmul and its relatives.

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/nn/linear.h"
#include "core/kernels/reduce/reduce.h"
#include "core/ops/expect.h"
#include "core/ops/families.h"

namespace tensord::ops {
namespace {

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
  Expression left = Cast(x, ComputeDtype(dtype));
  if (IsComplex(x.dtype())) left = Call("conj", {left});
  const int last = std::max(x.rank(), y.rank()) - 1;
  ABSL_ASSIGN_OR_RETURN(
      const Tensor sums,
      kernels::Reduce(context, kernels::Fold::kSum,
                      left * Cast(y, ComputeDtype(dtype)), {last}));
  return Evaluate(context, Cast(kernels::DropAxes(sums, {last}), dtype));
}

// Writes the cross products of the vectors along the last axes into `result`.
absl::Status Cross(const Context& context, const Tensor& x, const Tensor& y,
                   const Tensor& result) {
  const auto part = [](const Tensor& vectors, int i) {
    return vectors.View(vectors.layout().Selected(vectors.rank() - 1, i % 3));
  };
  const auto product = [&](int i, int j) {
    const Dtype compute = ComputeDtype(result.dtype());
    return Cast(part(x, i), compute) * Cast(part(y, j), compute);
  };
  for (int i = 0; i < 3; ++i) {
    ABSL_ASSIGN_OR_RETURN(
        const Tensor component,
        Evaluate(context, Cast(product(i + 1, i + 2) - product(i + 2, i + 1),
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
                      Cast(x.View(diagonal), dtype, context.alarm()), {last}));
  return kernels::DropAxes(sums, {last});
}

Shape With(Shape shape, int axis, int64_t extent) {
  shape.insert(shape.begin() + axis, extent);
  return shape;
}

// For an op on vectors along an axis of each of two inputs. `rule` gets the
// input's index and the other input, and works along the last axes.
absl::Status DifferentiateVectors(
    const v1::AlongAxis& op, Backward& b,
    absl::FunctionRef<Term(int index, const Term& other)> rule) {
  const int axis = op.has_axis() ? op.axis() : -1;
  for (int i = 0; i < 2; ++i) {
    if (!b.wants(i)) continue;
    const Term term = rule(i, MoveAxis(b.input(1 - i), axis, -1));
    const Term own = MoveAxis(b.input(i), axis, -1);
    b.Give(i, MoveAxis(Unbroadcast(term, own.shape()), -1, axis));
  }
  return absl::OkStatus();
}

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
        Producer([dtype](const Context& context, absl::Span<Tensor> in) {
          return kernels::DeferMatmul(context, in[0], in[1], dtype);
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

absl::Status DifferentiateMatmul(Backward& b) {
  Shape left = b.input(0).shape();
  Shape right = b.input(1).shape();
  Shape product = b.output().shape();
  if (right.size() == 1) {
    right.push_back(1);
    product.push_back(1);
  }
  if (left.size() == 1) {
    left = With(left, 0, 1);
    product = With(product, product.size() - 1, 1);
  }
  if (right.size() == 2) {
    // One tall product, where batches would each make a gradient of the weight.
    const int64_t rows = CountOf(ShapeView(left).first(left.size() - 1));
    left = {rows, left.back()};
    product = {rows, product.back()};
  }
  const Term g = Reshape(b.gradient(), product);
  const auto matrices = [&](int index, const Shape& shape) {
    return MatrixTranspose(Reshape(Cast(b.input(index), g.dtype()), shape));
  };
  const auto give = [&](int index, const Shape& shape, const Term& term) {
    b.Give(index, Reshape(Unbroadcast(term, shape), b.input(index).shape()));
  };
  if (b.wants(0)) give(0, left, Matmul(g, matrices(1, right)));
  if (b.wants(1)) give(1, right, Matmul(matrices(0, left), g));
  return absl::OkStatus();
}

bool BatchMatmul(const Batch& batch) {
  return batch.input(1).rank() <= 2 && batch.input(0).rank() <= 2
             ? batch.SparesLast(1)
             : batch.Broadcasts(2);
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

absl::Status DifferentiateVecdot(const v1::AlongAxis& op, Backward& b) {
  const Term g = b.gradient();
  return DifferentiateVectors(op, b, [&g](int, const Term& other) {
    return Reshape(g, With(g.shape(), g.rank(), 1)) * other;
  });
}

// An axis that counts from the front may be another one in each input.
bool BatchVectors(const v1::AlongAxis& op, const Batch& batch) {
  const int axis = op.has_axis() ? op.axis() : -1;
  return axis < 0 && batch.Broadcasts(-axis);
}

absl::StatusOr<CheckedOp> CheckOuter(const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, ProductDtype(inputs));
  if (inputs[0].rank() != 1 || inputs[1].rank() != 1) {
    return Mismatch("both inputs must be vectors", inputs);
  }
  return CheckedOp{{{dtype, {inputs[0].shape[0], inputs[1].shape[0]}}},
                   Kernel([](const Context& context, absl::Span<Tensor> in) {
                     const Expression column =
                         in[0].View(in[0].layout().Expanded(1));
                     return OneResult(Evaluate(context, column * in[1]));
                   })};
}

absl::Status DifferentiateOuter(Backward& b) {
  if (b.wants(0)) b.Give(0, Matmul(b.gradient(), b.input(1)));
  if (b.wants(1)) b.Give(1, Matmul(b.input(0), b.gradient()));
  return absl::OkStatus();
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

absl::Status DifferentiateCross(const v1::AlongAxis& op, Backward& b) {
  const Term g = MoveAxis(b.gradient(), op.has_axis() ? op.axis() : -1, -1);
  return DifferentiateVectors(op, b, [&](int index, const Term& other) {
    v1::Step cross;
    cross.mutable_cross();
    return b.Emit(std::move(cross),
                  {index == 0 ? other : g, index == 0 ? g : other});
  });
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

absl::Status DifferentiateTrace(const v1::Trace& op, Backward& b) {
  const Shape shape = b.input(0).shape();
  const Term g = b.gradient();
  v1::Step diagonal;
  *diagonal.mutable_diagonal()->mutable_offset() = op.offset();
  const Term positions = b.Emit(std::move(diagonal), {b.Iota(shape)});
  b.Give(0, Scatter(shape, positions,
                    BroadcastTo(Reshape(g, With(g.shape(), g.rank(), 1)),
                                positions.shape())));
  return absl::OkStatus();
}

}  // namespace

OpDefs ProductOps() {
  return {
      Declare(&v1::Step::matmul,
              {.signatures = {"matmul(x1, x2, dtype)", "linalg.matmul(x1, x2)"},
               .check = CheckMatmul,
               .gradient = DifferentiateMatmul,
               .batch = BatchMatmul}),
      Declare(&v1::Step::vecdot, {.signatures = {"vecdot(x1, x2, axis)",
                                                 "linalg.vecdot(x1, x2, axis)"},
                                  .check = CheckVecdot,
                                  .gradient = DifferentiateVecdot,
                                  .batch = BatchVectors}),
      Declare(&v1::Step::outer, {.signatures = {"linalg.outer(x1, x2)"},
                                 .check = CheckOuter,
                                 .gradient = DifferentiateOuter,
                                 .batch = BatchFirstInput}),
      Declare(&v1::Step::cross, {.signatures = {"linalg.cross(x1, x2, axis)"},
                                 .check = CheckCross,
                                 .gradient = DifferentiateCross,
                                 .batch = BatchVectors}),
      Declare(&v1::Step::trace,
              {.signatures = {"linalg.trace(x, offset, dtype)"},
               .check = CheckTrace,
               .gradient = DifferentiateTrace,
               .batch = BatchMatrices}),
  };
}

}  // namespace tensord::ops
