// Linear layers, embeddings and dropout.

#include <cstdint>
#include <utility>

#include "core/kernels/elementwise/random.h"
#include "core/kernels/indexing/selection.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/nn/linear.h"
#include "core/ops/expect.h"
#include "core/ops/families.h"
#include "core/ops/nn/operands.h"

namespace tensord::ops {
namespace {

// `x` as a matrix of `rows`.
Term AsRows(const Term& x, int64_t rows) {
  return Reshape(x, {rows, x.shape().back()});
}

absl::StatusOr<CheckedOp> CheckLinear(const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2, 3));
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, FloatDtypeOf(inputs));
  const Shape& weight = inputs[1].shape;
  TensorType type = {dtype, inputs[0].shape};
  if (type.rank() == 0 || weight.size() != 2 ||
      type.shape.back() != weight[1]) {
    return Mismatch("the input must be [..., in] and the weight [out, in]",
                    inputs);
  }
  ABSL_RETURN_IF_ERROR(ExpectParameter(inputs, 2, "the bias", {weight[0]}));
  type.shape.back() = weight[0];
  return CheckedOp{
      {type},
      Producer([dtype](const Context& context, absl::Span<Tensor> x) {
        return kernels::Linear(context, x[0], x[1],
                               x.size() > 2 ? &x[2] : nullptr, dtype);
      }),
      SaturatingAdd(kernels::MatmulCost(type.shape, weight[1]), 1)};
}

absl::Status DifferentiateLinear(Backward& b) {
  const Term g = b.gradient();
  const int64_t rows = CountOf(ShapeView(g.shape()).first(g.rank() - 1));
  if (b.wants(0)) b.Give(0, Matmul(g, b.input(1)));
  if (b.wants(1)) {
    b.Give(1,
           Matmul(MatrixTranspose(AsRows(g, rows)), AsRows(b.input(0), rows)));
  }
  if (b.input_count() > 2) b.Give(2, g);
  return absl::OkStatus();
}

bool BatchLinear(const Batch& batch) { return batch.SparesLast(1); }

absl::StatusOr<CheckedOp> CheckEmbedding(const v1::Embedding& op,
                                         const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  ABSL_RETURN_IF_ERROR(ExpectIntegers(inputs, 0, "the input"));
  if (inputs[1].rank() != 2) {
    return Mismatch("the weight must be a matrix", inputs);
  }
  const int64_t rows = inputs[1].shape[0];
  if (op.has_padding_idx() &&
      (op.padding_idx() < -rows || op.padding_idx() >= rows)) {
    return Error(Reason::kIndexOutOfRange, "padding_idx ", op.padding_idx(),
                 " is out of range: ", inputs.Describe(1));
  }
  TensorType type = {inputs[1].dtype, inputs[0].shape};
  type.shape.push_back(inputs[1].shape[1]);
  ABSL_RETURN_IF_ERROR(Validate(type.shape));
  return CheckedOp{
      {type},
      Kernel([rows](const Context& context,
                    absl::Span<Tensor> x) -> absl::StatusOr<Tensors> {
        ABSL_RETURN_IF_ERROR(ExpectBelow(context, x[0], rows, "row"));
        return OneResult(kernels::Take(context, x[1], x[0], 0));
      }),
      SaturatingMultiply(1 + inputs[0].count() + type.count(),
                         kernels::kJumpCost)};
}

absl::Status DifferentiateEmbedding(const v1::Embedding& op, Backward& b) {
  const Term weight = b.input(1);
  const int64_t count = b.input(0).type().count();
  Term rows = AsRows(b.gradient(), count);
  if (op.has_padding_idx()) {
    const int64_t padding =
        op.padding_idx() + (op.padding_idx() < 0 ? weight.shape()[0] : 0);
    rows = Where(Apply("equal", {Reshape(b.input(0), {count, 1}), padding}), 0,
                 rows);
  }
  v1::Step add;
  add.mutable_scatter_add()->set_axis(0);
  b.Give(1, b.Emit(std::move(add), {b.Zeros(weight.type()),
                                    Reshape(b.input(0), {count}), rows}));
  return absl::OkStatus();
}

absl::StatusOr<CheckedOp> CheckDropout(const v1::Dropout& op,
                                       const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_RETURN_IF_ERROR(FloatDtypeOf(inputs).status());
  const double p = op.has_p() ? op.p() : 0.5;
  ABSL_RETURN_IF_ERROR(ExpectFraction("p", p));
  ABSL_ASSIGN_OR_RETURN(const int64_t seed, inputs.Resolve(op.seed()));
  if (p == 0 || (op.has_training() && !op.training())) {
    return CheckedOp{{inputs[0]},
                     Kernel([](const Context&, absl::Span<Tensor> x) {
                       return OneResult(std::move(x[0]));
                     }),
                     0};
  }
  return ComputedAs(
      inputs[0], SaturatingMultiply(inputs[0].count(), kernels::kRandomCost),
      [p, seed](const Context& context,
                absl::Span<Tensor> x) -> absl::StatusOr<Expression> {
        ABSL_ASSIGN_OR_RETURN(
            Tensor draws,
            kernels::Random(context, kernels::Distribution::kUniform,
                            {Dtype::kF32, x[0].shape()}, seed));
        return Call("where", {Call("greater_equal", {std::move(draws), p}),
                              x[0] * (p < 1 ? 1 / (1 - p) : 0), 0});
      });
}

// In training, an element's draw depends on its position.
bool BatchDropout(const v1::Dropout& op, const Batch&) {
  return op.has_training() && !op.training();
}

}  // namespace

OpDefs LayerOps() {
  return {
      Declare(&v1::Step::linear,
              {.signatures = {"nn.linear(input, weight, bias?)"},
               .check = CheckLinear,
               .gradient = DifferentiateLinear,
               .batch = BatchLinear}),
      Declare(&v1::Step::embedding,
              {.signatures = {"nn.embedding(input, weight, padding_idx)"},
               .check = CheckEmbedding,
               .gradient = DifferentiateEmbedding,
               .batch = BatchFirstInput}),
      Declare(&v1::Step::dropout,
              {.signatures = {"nn.dropout(input, p, training, seed)"},
               .check = CheckDropout,
               .gradient = DifferentiateSymmetric,
               .batch = BatchDropout}),
  };
}

}  // namespace tensord::ops
