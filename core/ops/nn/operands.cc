#include "core/ops/nn/operands.h"

#include <algorithm>
#include <utility>

#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/elementwise/expression_layout.h"
#include "core/kernels/elementwise/function.h"
#include "core/kernels/nn/normalize.h"
#include "core/kernels/reduce/reduce.h"

namespace tensord::ops {
namespace {

absl::Status Convert(const Context& context, absl::Span<Tensor> tensors,
                     Dtype dtype, unsigned integers) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (integers >> i & 1) continue;
    ABSL_ASSIGN_OR_RETURN(
        tensors[i], kernels::AsDtype(context, std::move(tensors[i]), dtype));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Dtype> FloatDtypeOf(const Inputs& inputs, int count) {
  absl::InlinedVector<kernels::Argument, 5> arguments;
  for (int i = 0; i < inputs.size(); ++i) {
    if (IsComplex(inputs[i].dtype)) {
      return Error(Reason::kDtypeUnsupported,
                   "it takes no complex numbers: ", inputs.Describe(i));
    }
    if (i < count) arguments.push_back({inputs[i].dtype, inputs.weak(i)});
  }
  const Dtype dtype = Promote(arguments);
  if (IsFloat(dtype)) return dtype;
  return Error(Reason::kDtypeUnsupported,
               "it takes floating-point numbers: ", inputs.Describe());
}

absl::Status NamingInputs(const absl::Status& status, const Inputs& inputs) {
  if (!HasReason(status, Reason::kShapeMismatch)) return status;
  return Mismatch(status.message(), inputs);
}

absl::Status ExpectParameter(const Inputs& inputs, int index,
                             std::string_view role, ShapeView shape) {
  if (index >= inputs.size() || inputs[index].rank() == 0 ||
      ShapeView(inputs[index].shape) == shape) {
    return absl::OkStatus();
  }
  return Error(Reason::kShapeMismatch, role, " must have the shape ",
               ShapeText(shape), ", but ", inputs.Describe(index));
}

absl::Status ExpectFraction(std::string_view name, double number) {
  if (number >= 0 && number <= 1) return absl::OkStatus();
  return Error(Reason::kInvalidArgument, name, " must be from 0 to 1, not ",
               number);
}

absl::StatusOr<Shape> PerAxis(std::string_view name, ShapeView list, int axes,
                              int64_t least, int64_t otherwise) {
  if (list.size() > 1 && std::ssize(list) != axes) {
    return Error(Reason::kInvalidArgument, name, " has ", list.size(),
                 " entries for ", axes, axes == 1 ? " axis" : " axes");
  }
  Shape entries(list.begin(), list.end());
  entries.resize(axes, list.empty() ? otherwise : list[0]);
  for (const int64_t entry : entries) {
    if (entry >= least) continue;
    if (list.empty()) {
      return Error(Reason::kInvalidArgument, name, " must be given");
    }
    return Error(Reason::kInvalidArgument, name, " must be at least ", least,
                 ", not ", entry);
  }
  return entries;
}

absl::StatusOr<Shape> PerAxis(
    std::string_view name, const google::protobuf::RepeatedField<int32_t>& list,
    int axes, int64_t least, int64_t otherwise) {
  return PerAxis(name, Shape(list.begin(), list.end()), axes, least, otherwise);
}

absl::Status ExpectBelow(const Context& context, const Tensor& numbers,
                         int64_t count, std::string_view role) {
  if (numbers.count() == 0) return absl::OkStatus();
  for (const kernels::Fold fold : {kernels::Fold::kMin, kernels::Fold::kMax}) {
    ABSL_ASSIGN_OR_RETURN(
        const Tensor extreme,
        kernels::Reduce(context, fold, numbers, AllAxes(numbers.rank())));
    const auto number = extreme.At(0).As<int64_t>();
    if (number < 0 || number >= count) {
      return Error(Reason::kIndexOutOfRange, role, " ", extreme.At(0).Text(),
                   " is out of range: there are ", count, ", numbered from 0");
    }
  }
  return absl::OkStatus();
}

Shape AlongChannels(ShapeView vector, int rank) {
  Shape shape(vector.begin(), vector.end());
  if (!shape.empty()) shape.resize(std::max(rank - 1, 1), 1);
  return shape;
}

Expression AlongChannels(const Expression& vector, int rank) {
  return kernels::WithTrailingAxes(vector, std::max(rank - 2, 0));
}

CheckedOp ComputedAs(const TensorType& type, int64_t cost, FloatKernel kernel,
                     unsigned integers) {
  return {{type},
          Kernel([dtype = type.dtype, kernel = std::move(kernel), integers](
                     const Context& context,
                     absl::Span<Tensor> inputs) -> absl::StatusOr<Tensors> {
            ABSL_RETURN_IF_ERROR(
                Convert(context, inputs, ComputeDtype(dtype), integers));
            ABSL_ASSIGN_OR_RETURN(Expression result, kernel(context, inputs));
            return OneResult(kernels::EvaluateInAnyOrder(
                context, Cast(std::move(result), dtype)));
          }),
          std::max<int64_t>(cost, 1)};
}

absl::StatusOr<std::vector<Expression>> Only(
    absl::StatusOr<Expression> result) {
  if (!result.ok()) return result.status();
  return std::vector<Expression>{*std::move(result)};
}

void GiveComputed(Backward& b, const std::vector<int>& indices, int64_t cost,
                  GradientKernel kernel, unsigned integers) {
  if (std::ranges::none_of(indices, [&](int i) { return b.wants(i); })) return;
  const Dtype dtype = ComputeDtype(b.output().dtype());
  CheckedOp op = {.cost = std::max<int64_t>(cost, 1)};
  for (const int i : indices) op.results.push_back({dtype, b.input(i).shape()});
  op.compute =
      Kernel([dtype, types = op.results, kernel = std::move(kernel), integers](
                 const Context& context,
                 absl::Span<Tensor> inputs) -> absl::StatusOr<Tensors> {
        ABSL_RETURN_IF_ERROR(Convert(context, inputs, dtype, integers << 1));
        ABSL_ASSIGN_OR_RETURN(std::vector<Expression> terms,
                              kernel(context, inputs[0], inputs.subspan(1)));
        Tensors results;
        for (size_t i = 0; i < terms.size(); ++i) {
          ABSL_ASSIGN_OR_RETURN(
              results.emplace_back(),
              kernels::SumTo(context, std::move(terms[i]), types[i].shape));
        }
        return results;
      });
  std::vector<Term> operands = {b.gradient()};
  for (int i = 0; i < b.input_count(); ++i) operands.push_back(b.input(i));
  const std::vector<Term> terms = b.EmitChecked(std::move(op), operands);
  for (size_t i = 0; i < indices.size(); ++i) b.Give(indices[i], terms[i]);
}

}  // namespace tensord::ops
