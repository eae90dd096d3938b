// Ops that find or count elements by their value.

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/indexing/positions.h"
#include "core/kernels/indexing/selection.h"
#include "core/kernels/reduce/bin_count.h"
#include "core/kernels/search/search.h"
#include "core/kernels/sort/sort.h"
#include "core/ops/expect.h"
#include "core/ops/families.h"
#include "core/ops/sorting.h"
#include "core/ops/strings.h"

namespace tensord::ops {
namespace {

// The dtype in which the first two inputs are compared.
absl::StatusOr<Dtype> ComparedDtype(const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(ExpectAlike(inputs, 1, inputs[0].dtype));
  Dtype dtype = Promote(inputs[0].dtype, inputs[1].dtype);
  for (int i = 0; i < 2; ++i) {
    if (inputs.weak(i) && !inputs.weak(1 - i)) {
      dtype = inputs.weak(i)->PromoteWith(inputs[1 - i].dtype);
      ABSL_RETURN_IF_ERROR(ExpectFits(inputs, i, dtype));
    }
  }
  return dtype;
}

// Whether the first two inputs are u64 and signed. No dtype holds both, so the
// values are looked for in the 64-bit dtype of the other input's kind, and
// those that it lacks are answered apart.
bool MixesSigns(const Inputs& inputs, Dtype compared) {
  return IsInteger(inputs[0].dtype) && IsInteger(inputs[1].dtype) &&
         !IsInteger(compared);
}

// `answers`, but `stray` for the values that are negative or beyond i64.
absl::StatusOr<Tensor> AnswerStrays(const Context& context,
                                    const Tensor& values, Tensor answers,
                                    Scalar stray) {
  const Expression strays = Call("less", {Cast(values, Dtype::kI64), 0});
  return Evaluate(context, Call("where", {strays, stray, std::move(answers)}));
}

absl::StatusOr<kernels::UniqueExtras> ExtrasOf(v1::Unique::Function function) {
  switch (function) {
    case v1::Unique::FUNCTION_UNIQUE_VALUES:
      return kernels::UniqueExtras{};
    case v1::Unique::FUNCTION_UNIQUE_COUNTS:
      return kernels::UniqueExtras{.counts = true};
    case v1::Unique::FUNCTION_UNIQUE_INVERSE:
      return kernels::UniqueExtras{.inverse = true};
    case v1::Unique::FUNCTION_UNIQUE_ALL:
      return kernels::UniqueExtras{
          .indices = true, .inverse = true, .counts = true};
    default:
      return UnknownEnumValue("function", function);
  }
}

absl::StatusOr<CheckedOp> CheckSearchSorted(const v1::SearchSorted& op,
                                            const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2, 3));
  if (!v1::SearchSorted::Side_IsValid(op.side()))
    return UnknownEnumValue("side", op.side());
  const kernels::Side side = op.side() == v1::SearchSorted::SIDE_RIGHT
                                 ? kernels::Side::kRight
                                 : kernels::Side::kLeft;
  if (inputs[0].rank() != 1) {
    return Error(Reason::kShapeMismatch,
                 "only a vector can be searched: ", inputs.Describe(0));
  }
  const bool has_sorter = inputs.size() == 3;
  if (has_sorter) {
    ABSL_RETURN_IF_ERROR(ExpectIntegers(inputs, 2, "the sorter's elements"));
    if (inputs[2].shape != inputs[0].shape) {
      return Error(Reason::kShapeMismatch,
                   "the sorter must have the vector's shape: ",
                   inputs.Describe(0), ", ", inputs.Describe(2));
    }
  }
  ABSL_ASSIGN_OR_RETURN(const Dtype compared, ComparedDtype(inputs));
  const bool mixed = MixesSigns(inputs, compared);
  const Dtype dtype = mixed ? AccumulatorDtype(inputs[0].dtype) : compared;
  const int64_t length = inputs[0].count();
  const int64_t copied = has_sorter || dtype != inputs[0].dtype ? length : 0;
  return CheckedOp{
      {{Dtype::kI64, inputs[1].shape}},
      Kernel([=](const Context& context,
                 absl::Span<Tensor> x) -> absl::StatusOr<Tensors> {
        if (has_sorter) {
          ABSL_ASSIGN_OR_RETURN(x[0], kernels::Take(context, x[0], x[2], 0));
        }
        ABSL_ASSIGN_OR_RETURN(const Tensor sorted,
                              kernels::AsDtype(context, x[0], dtype));
        ABSL_ASSIGN_OR_RETURN(const Tensor values,
                              kernels::AsDtype(context, x[1], dtype));
        ABSL_ASSIGN_OR_RETURN(
            Tensor indices,
            kernels::SearchSorted(context, sorted, values, side));
        if (!mixed) return OneResult(std::move(indices));
        return OneResult(
            AnswerStrays(context, values, std::move(indices),
                         Scalar(dtype == Dtype::kU64 ? 0 : length)));
      }),
      SortCost(inputs[1].count() + copied, length)};
}

bool BatchSearchSorted(const Batch& batch) { return batch.Only(1); }

absl::StatusOr<CheckedOp> CheckNonzero(const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  const int rank = inputs[0].rank();
  if (rank == 0) {
    return Error(Reason::kShapeMismatch,
                 "needs at least one axis: ", inputs.Describe(0));
  }
  CheckedOp checked = {
      .cost = SaturatingMultiply(inputs[0].count(),
                                 kernels::kJumpCost * rank * rank)};
  checked.results.assign(rank, {Dtype::kI64, {kUnknownExtent}});
  checked.compute = Kernel([](const Context& context, absl::Span<Tensor> x) {
    return kernels::Nonzero(context, x[0]);
  });
  return checked;
}

absl::StatusOr<CheckedOp> CheckUnique(const v1::Unique& op,
                                      const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const kernels::UniqueExtras extras,
                        ExtrasOf(op.function()));
  const TensorType per_value = {Dtype::kI64, {kUnknownExtent}};
  CheckedOp checked = {
      .results = {{inputs[0].dtype, per_value.shape}},
      .cost = SortCost(2 * inputs[0].count(), inputs[0].count())};
  if (extras.indices) checked.results.push_back(per_value);
  if (extras.inverse) checked.results.push_back({Dtype::kI64, inputs[0].shape});
  if (extras.counts) checked.results.push_back(per_value);
  checked.compute =
      Kernel([extras](const Context& context, absl::Span<Tensor> x) {
        return kernels::Unique(context, x[0], extras);
      });
  return checked;
}

absl::StatusOr<CheckedOp> CheckBinCount(const v1::BinCount& op,
                                        const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1, 2));
  if (IsInexact(inputs[0].dtype)) {
    return Error(
        Reason::kDtypeUnsupported,
        "only integers and bools can be counted: ", inputs.Describe(0));
  }
  if (inputs[0].rank() != 1) {
    return Error(Reason::kShapeMismatch,
                 "only a vector can be counted: ", inputs.Describe(0));
  }
  const bool weighted = inputs.size() == 2;
  if (weighted && IsComplex(inputs[1].dtype)) {
    return Error(Reason::kDtypeUnsupported,
                 "the weights must be real: ", inputs.Describe(1));
  }
  if (weighted && inputs[1].shape != inputs[0].shape)
    return Mismatch("the weights must have the vector's shape", inputs);
  ABSL_ASSIGN_OR_RETURN(const int64_t least, inputs.Resolve(op.minlength()));
  if (least < 0) {
    return Error(Reason::kInvalidArgument,
                 "minlength must not be negative, but is ", least);
  }
  // It has no cost to give: one large element makes a long result.
  return CheckedOp{
      {{weighted ? Dtype::kF64 : Dtype::kI64, {kUnknownExtent}}},
      Kernel([=](const Context& context, absl::Span<Tensor> x) {
        return OneResult(weighted ? kernels::BinSum(context, x[0], x[1], least)
                                  : kernels::BinCount(context, x[0], least));
      })};
}

// Only with weights is the result a float.
absl::Status DifferentiateBinCount(Backward& b) {
  v1::Step take;
  take.mutable_take();
  b.Give(1, b.Emit(std::move(take),
                   {b.gradient(), Cast(b.input(0), Dtype::kI64)}));
  return absl::OkStatus();
}

absl::StatusOr<CheckedOp> CheckIsIn(const v1::IsIn& op, const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  // An empty list does not say what it would hold, so any dtype will do.
  if (inputs[1].count() == 0) {
    return CheckedOp{
        {{Dtype::kBool, inputs[0].shape}},
        Kernel([invert = op.invert()](const Context& context,
                                      absl::Span<Tensor> x) {
          return OneResult(kernels::IsIn(context, x[0], x[1], invert));
        })};
  }
  ABSL_ASSIGN_OR_RETURN(const Dtype compared, ComparedDtype(inputs));
  const bool mixed = MixesSigns(inputs, compared);
  const Dtype dtype = mixed ? AccumulatorDtype(inputs[1].dtype) : compared;
  return CheckedOp{
      {{Dtype::kBool, inputs[0].shape}},
      Kernel([dtype, mixed, invert = op.invert()](
                 const Context& context,
                 absl::Span<Tensor> x) -> absl::StatusOr<Tensors> {
        ABSL_ASSIGN_OR_RETURN(const Tensor values,
                              kernels::AsDtype(context, x[0], dtype));
        ABSL_ASSIGN_OR_RETURN(const Tensor set,
                              kernels::AsDtype(context, x[1], dtype));
        ABSL_ASSIGN_OR_RETURN(Tensor found,
                              kernels::IsIn(context, values, set, invert));
        if (!mixed) return OneResult(std::move(found));
        return OneResult(
            AnswerStrays(context, values, std::move(found), Scalar(invert)));
      }),
      SortCost(inputs[0].count() + inputs[1].count(), inputs[1].count())};
}

}  // namespace

OpDefs SearchingOps() {
  return {
      Declare(&v1::Step::search_sorted,
              {.signatures = {"searchsorted(x1, x2, side, sorter?)"},
               .check = CheckSearchSorted,
               .strings = ReadingText<CheckSearchSorted, v1::SearchSorted>,
               .batch = BatchSearchSorted}),
      Declare(&v1::Step::nonzero,
              {.signatures = {"nonzero(x)"}, .check = CheckNonzero}),
      Declare(
          &v1::Step::unique,
          {.signatures = {{v1::Unique::FUNCTION_UNIQUE_VALUES,
                           "unique_values(x)"},
                          {v1::Unique::FUNCTION_UNIQUE_COUNTS,
                           "unique_counts(x) -> values, counts"},
                          {v1::Unique::FUNCTION_UNIQUE_INVERSE,
                           "unique_inverse(x) -> values, inverse_indices"},
                          {v1::Unique::FUNCTION_UNIQUE_ALL,
                           "unique_all(x) -> values, indices, inverse_indices, "
                           "counts"}},
           .check = CheckUnique,
           .strings = ReadingText<CheckUnique, v1::Unique>}),
      Declare(&v1::Step::bincount,
              {.signatures = {"bincount(x, weights?, minlength)"},
               .check = CheckBinCount,
               .gradient = DifferentiateBinCount}),
      Declare(&v1::Step::isin, {.signatures = {"isin(x1, x2, invert)"},
                                .check = CheckIsIn,
                                .strings = ReadingText<CheckIsIn, v1::IsIn>,
                                .batch = BatchFirstInput}),
  };
}

}  // namespace tensord::ops
