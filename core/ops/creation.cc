// Ops that make tensors from a few numbers.

#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "absl/numeric/int128.h"
#include "core/kernels/copy/arrange.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/fitting.h"
#include "core/kernels/elementwise/random.h"
#include "core/kernels/elementwise/sequence.h"
#include "core/ops/families.h"
#include "core/tensor/strings.h"

namespace tensord::ops {
namespace {

// An op that needs no input's elements: make(context) is a tensor of `type`.
template <typename Make>
absl::StatusOr<CheckedOp> Creation(TensorType type, Make make) {
  ABSL_RETURN_IF_ERROR(Validate(type.shape));
  return CheckedOp{{std::move(type)},
                   Kernel([make = std::move(make)](const Context& context,
                                                   absl::Span<Tensor>) {
                     return OneResult(make(context));
                   })};
}

// The element of every kind of fill but iota.
absl::StatusOr<Scalar> FillElement(const v1::Fill& op, Dtype dtype) {
  const bool inexact = IsInexact(dtype);
  switch (op.how()) {
    case v1::Fill::HOW_ZEROS:
      return Scalar(0);
    case v1::Fill::HOW_ONES:
      return Scalar(1);
    case v1::Fill::HOW_FULL: {
      if (!op.has_fill_value()) {
        return Error(Reason::kInvalidArgument, "fill_value is missing");
      }
      ABSL_ASSIGN_OR_RETURN(const Scalar value, FromProto(op.fill_value()));
      const bool implicit = op.dtype() == v1::DTYPE_UNSPECIFIED;
      ABSL_RETURN_IF_ERROR(implicit ? kernels::CheckUnchanged(value, dtype)
                                    : value.CheckFits(dtype));
      return value;
    }
    case v1::Fill::HOW_LOWEST:
      return inexact ? Scalar(-FloatLimitsOf(dtype).highest)
                     : Scalar(IntegerLimitsOf(dtype).lowest);
    case v1::Fill::HOW_HIGHEST:
      return inexact ? Scalar(FloatLimitsOf(dtype).highest)
                     : Scalar(IntegerLimitsOf(dtype).highest);
    case v1::Fill::HOW_SMALLEST_NORMAL:
      if (inexact) return Scalar(FloatLimitsOf(dtype).smallest_normal);
      return Error(Reason::kDtypeUnsupported,
                   "only a floating-point dtype has a smallest normal number, "
                   "not ",
                   dtype);
    default:
      return UnknownEnumValue("how", op.how());
  }
}

struct Range {
  Scalar start{0};
  Scalar stop;
  Scalar step{1};
};

absl::Status TooLong(const Range& range) {
  return Error(Reason::kInvalidArgument, "the range from ", range.start.Text(),
               " to ", range.stop.Text(), " in steps of ", range.step.Text(),
               " has no length that a tensor can have");
}

absl::StatusOr<int64_t> IntegerLength(const Range& range) {
  absl::int128 span =
      kernels::WideInteger(range.stop) - kernels::WideInteger(range.start);
  absl::int128 step = kernels::WideInteger(range.step);
  if (step < 0) {
    span = -span;
    step = -step;
  }
  const absl::int128 length = span <= 0 ? 0 : (span + step - 1) / step;
  if (length > std::numeric_limits<int64_t>::max()) return TooLong(range);
  return static_cast<int64_t>(length);
}

absl::StatusOr<int64_t> RealLength(const Range& range) {
  const double span = range.stop.As<double>() - range.start.As<double>();
  const double steps = span / range.step.As<double>();
  if (!(steps < 0x1p63)) return TooLong(range);
  if (span == 0 || std::signbit(steps)) return 0;
  // The start is in the range even if the quotient underflowed.
  return steps == 0 ? 1 : static_cast<int64_t>(std::ceil(steps));
}

// make(context, type, seed) draws the tensor that `op` describes.
template <typename Make>
absl::StatusOr<CheckedOp> Drawing(const v1::Random& op, const Inputs& inputs,
                                  Dtype dtype, Make make) {
  TensorType type = {dtype};
  ABSL_ASSIGN_OR_RETURN(type.shape, inputs.Resolve(op.shape()));
  ABSL_ASSIGN_OR_RETURN(const int64_t seed, inputs.Resolve(op.seed()));
  ABSL_ASSIGN_OR_RETURN(CheckedOp checked,
                        Creation(type, [=](const Context& context) {
                          return make(context, type, seed);
                        }));
  checked.cost = SaturatingMultiply(type.count(), kernels::kRandomCost);
  return checked;
}

absl::StatusOr<CheckedOp> CheckRandomFloats(
    const v1::Random& op, const Inputs& inputs,
    kernels::Distribution distribution) {
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, FromProto(op.dtype(), Dtype::kF64));
  if (!IsFloat(dtype)) {
    return Error(Reason::kDtypeUnsupported,
                 "random numbers need a real floating-point dtype, not ",
                 dtype);
  }
  if (op.has_low() || op.has_high()) {
    return Error(Reason::kInvalidArgument,
                 "only random integers take low and high");
  }
  return Drawing(
      op, inputs, dtype,
      [=](const Context& context, const TensorType& type, uint64_t seed) {
        return kernels::Random(context, distribution, type, seed);
      });
}

absl::StatusOr<CheckedOp> CheckRandomIntegers(const v1::Random& op,
                                              const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, FromProto(op.dtype(), Dtype::kI64));
  if (IsInexact(dtype)) {
    return Error(Reason::kDtypeUnsupported,
                 "random integers need an integer dtype or bool, not ", dtype);
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t low, inputs.Resolve(op.low()));
  ABSL_ASSIGN_OR_RETURN(const int64_t high, inputs.Resolve(op.high()));
  ABSL_ASSIGN_OR_RETURN(
      CheckedOp checked,
      Drawing(
          op, inputs, dtype,
          [=](const Context& context, const TensorType& type, uint64_t seed) {
            return kernels::RandomIntegers(context, low, high, type, seed);
          }));
  if (checked.results[0].count() == 0) return checked;
  if (low >= high) {
    return Error(Reason::kInvalidArgument,
                 "low must be below high, but they are ", low, " and ", high);
  }
  const auto [lowest, highest] = IntegerLimitsOf(dtype);
  if (low < lowest || std::cmp_greater(high - 1, highest)) {
    return Error(Reason::kValueOutOfRange, "the integers from ", low, " to ",
                 high - 1, " do not fit ", dtype, ", which holds ", lowest,
                 " to ", highest);
  }
  return checked;
}

absl::StatusOr<CheckedOp> CheckStringFill(const v1::Fill& op,
                                          const TensorType& type) {
  if (op.how() != v1::Fill::HOW_ZEROS) {
    return Error(Reason::kDtypeUnsupported,
                 "only zeros and empty make strings; broadcast a string to "
                 "repeat it");
  }
  return Creation(type, [type](const Context& context) {
    return EmptyStrings(context, type.shape);
  });
}

absl::StatusOr<CheckedOp> CheckFill(const v1::Fill& op, const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(0, 1));
  TensorType type = {Dtype::kF64};
  if (inputs.size() == 1) {
    if (!op.shape().empty()) {
      return Error(Reason::kInvalidArgument,
                   "give a shape or a tensor to take it from, not both");
    }
    type = inputs[0];
  } else {
    ABSL_ASSIGN_OR_RETURN(type.shape, inputs.Resolve(op.shape()));
    if (op.has_fill_value()) {
      ABSL_ASSIGN_OR_RETURN(const Scalar value, FromProto(op.fill_value()));
      type.dtype = value.dtype();
    }
  }
  ABSL_ASSIGN_OR_RETURN(type.dtype, AnyDtypeFromProto(op.dtype(), type.dtype));
  if (IsString(type.dtype)) return CheckStringFill(op, type);
  if (op.how() == v1::Fill::HOW_IOTA) {
    return Creation(
        type, [type](const Context& context) -> absl::StatusOr<Tensor> {
          ABSL_ASSIGN_OR_RETURN(const Tensor flat,
                                kernels::IntegerSequence(context, type.dtype,
                                                         type.count(), 0, 1));
          return flat.View(Layout::RowMajor(type.shape));
        });
  }
  ABSL_ASSIGN_OR_RETURN(const Scalar element, FillElement(op, type.dtype));
  return Creation(type, [type, element](const Context& context) {
    return kernels::Full(context, type.dtype, type.shape, element);
  });
}

// It takes only a type from its input.
absl::Status DifferentiateFill(Backward&) { return absl::OkStatus(); }

bool BatchFill(const v1::Fill& op, const Batch&) {
  return op.how() != v1::Fill::HOW_IOTA;
}

absl::StatusOr<CheckedOp> CheckArange(const v1::Arange& op,
                                      const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1, 3));
  bool integers = true;
  for (int i = 0; i < inputs.size(); ++i) {
    if (IsComplex(inputs[i].dtype)) {
      return Error(Reason::kDtypeUnsupported,
                   "a range needs real numbers: ", inputs.Describe(i));
    }
    integers = integers && !IsFloat(inputs[i].dtype);
  }
  ABSL_ASSIGN_OR_RETURN(
      const Dtype dtype,
      FromProto(op.dtype(), integers ? Dtype::kI64 : Dtype::kF64));
  if (dtype == Dtype::kBool) {
    return Error(Reason::kDtypeUnsupported, "a range cannot be of dtype bool");
  }
  Range range;
  ABSL_ASSIGN_OR_RETURN(range.stop, inputs.Number(inputs.size() > 1 ? 1 : 0));
  if (inputs.size() > 1) {
    ABSL_ASSIGN_OR_RETURN(range.start, inputs.Number(0));
  }
  if (inputs.size() > 2) {
    ABSL_ASSIGN_OR_RETURN(range.step, inputs.Number(2));
  }
  if (!range.step.As<bool>()) {
    return Error(Reason::kInvalidArgument, "the step must not be 0");
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t count,
                        integers ? IntegerLength(range) : RealLength(range));
  if (count > 0) ABSL_RETURN_IF_ERROR(range.start.CheckFits(dtype));

  const bool beyond_i64 =
      range.start.dtype() == Dtype::kU64 || range.stop.dtype() == Dtype::kU64;
  if (integers && (IsInteger(dtype) || !beyond_i64)) {
    return Creation({dtype, {count}}, [=](const Context& context) {
      return kernels::IntegerSequence(context, dtype, count,
                                      range.start.As<int64_t>(),
                                      range.step.As<int64_t>());
    });
  }
  const auto start = range.start.As<double>();
  const auto given = range.step.As<double>();
  // As in NumPy, a float's step is the distance between the first two elements.
  const double step = integers ? given : (start + given) - start;
  return Creation({dtype, {count}}, [=](const Context& context) {
    return kernels::RealSequence(context, dtype, count, start, step);
  });
}

absl::StatusOr<CheckedOp> CheckLinspace(const v1::Linspace& op,
                                        const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  for (int i = 0; i < 2; ++i) {
    if (inputs[i].count() != 1) {
      return Error(
          Reason::kShapeMismatch,
          "start and stop must be one number each: ", inputs.Describe(i));
    }
  }
  const bool complex = IsComplex(inputs.Promoted());
  ABSL_ASSIGN_OR_RETURN(
      const Dtype dtype,
      FromProto(op.dtype(), complex ? Dtype::kC128 : Dtype::kF64));
  if (complex && !IsComplex(dtype)) {
    return Error(Reason::kDtypeUnsupported, dtype,
                 " cannot hold complex numbers: ", inputs.Describe());
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t count, inputs.Resolve(op.num()));
  ABSL_RETURN_IF_ERROR(Validate({count}));
  const bool endpoint = !op.has_endpoint() || op.endpoint();
  return CheckedOp{
      {{dtype, {count}}},
      Kernel([=](const Context& context, absl::Span<Tensor> ends) {
        return OneResult(kernels::Linspace(context, dtype, count, ends[0].At(0),
                                           ends[1].At(0), endpoint));
      })};
}

absl::StatusOr<CheckedOp> CheckEye(const v1::Eye& op, const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(0));
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, FromProto(op.dtype(), Dtype::kF64));
  ABSL_ASSIGN_OR_RETURN(const int64_t rows, inputs.Resolve(op.n_rows()));
  ABSL_ASSIGN_OR_RETURN(
      const int64_t columns,
      inputs.Resolve(op.has_n_cols() ? op.n_cols() : op.n_rows()));
  ABSL_ASSIGN_OR_RETURN(const int64_t k, inputs.Resolve(op.k()));
  return Creation(
      {dtype, {rows, columns}},
      [=](const Context& context) -> absl::StatusOr<Tensor> {
        ABSL_ASSIGN_OR_RETURN(
            Tensor eye,
            kernels::Full(context, dtype, {rows, columns}, Scalar(0)));
        ABSL_ASSIGN_OR_RETURN(const Tensor one,
                              Tensor::Of(context, dtype, Scalar(1)));
        ABSL_RETURN_IF_ERROR(kernels::Copy(
            context, one, eye.View(kernels::DiagonalOf(eye.layout(), k))));
        return eye;
      });
}

absl::StatusOr<CheckedOp> CheckRandom(const v1::Random& op,
                                      const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(0));
  switch (op.distribution()) {
    case v1::Random::DISTRIBUTION_UNIFORM:
      return CheckRandomFloats(op, inputs, kernels::Distribution::kUniform);
    case v1::Random::DISTRIBUTION_NORMAL:
      return CheckRandomFloats(op, inputs, kernels::Distribution::kNormal);
    case v1::Random::DISTRIBUTION_INTEGERS:
      return CheckRandomIntegers(op, inputs);
    default:
      return UnknownEnumValue("distribution", op.distribution());
  }
}

absl::StatusOr<CheckedOp> CheckMeshgrid(const v1::Meshgrid& op,
                                        const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(0, kMaxRank));
  if (!v1::Meshgrid::Indexing_IsValid(op.indexing())) {
    return UnknownEnumValue("indexing", op.indexing());
  }
  Axes axes = AllAxes(inputs.size());
  if (op.indexing() != v1::Meshgrid::INDEXING_IJ && axes.size() > 1) {
    std::swap(axes[0], axes[1]);
  }
  Shape shape(axes.size());
  for (int i = 0; i < inputs.size(); ++i) {
    if (inputs[i].rank() > 1) {
      return Error(Reason::kShapeMismatch,
                   "a grid is made of vectors: ", inputs.Describe(i));
    }
    shape[axes[i]] = inputs[i].count();
  }
  CheckedOp checked = {.cost = 0};
  for (int i = 0; i < inputs.size(); ++i) {
    checked.results.push_back({inputs[i].dtype, shape});
  }
  checked.compute =
      Kernel([axes, shape](const Context&, absl::Span<Tensor> vectors) {
        Tensors grids;
        for (int i = 0; i < vectors.size(); ++i) {
          const Layout& vector = vectors[i].layout();
          Layout grid = {shape, Shape(shape.size(), 0), vector.offset};
          if (vector.rank() == 1) grid.strides[axes[i]] = vector.strides[0];
          grids.push_back(vectors[i].View(std::move(grid)));
        }
        return grids;
      });
  return checked;
}

absl::Status DifferentiateMeshgrid(const v1::Meshgrid& op, Backward& b) {
  const int rank = b.input_count();
  const bool swapped = op.indexing() != v1::Meshgrid::INDEXING_IJ && rank > 1;
  for (int i = 0; i < rank; ++i) {
    if (!b.wants(i) || !b.has_gradient(i)) continue;
    Axes others = AllAxes(rank);
    others.erase(others.begin() + (swapped && i < 2 ? 1 - i : i));
    b.Give(i, Reshape(Sum(b.gradient(i), others), b.input(i).shape()));
  }
  return absl::OkStatus();
}

}  // namespace

OpDefs CreationOps() {
  return {
      Declare(&v1::Step::fill,
              {.signatures =
                   {"fill(shape, how, dtype)",
                    {v1::Fill::HOW_ZEROS, "zeros(shape, dtype)"},
                    {v1::Fill::HOW_ZEROS, "zeros_like(x, dtype)"},
                    {v1::Fill::HOW_ZEROS, "empty(shape, dtype)"},
                    {v1::Fill::HOW_ZEROS, "empty_like(x, dtype)"},
                    {v1::Fill::HOW_ONES, "ones(shape, dtype)"},
                    {v1::Fill::HOW_ONES, "ones_like(x, dtype)"},
                    {v1::Fill::HOW_FULL, "full(shape, fill_value, dtype)"},
                    {v1::Fill::HOW_FULL, "full_like(x, fill_value, dtype)"}},
               .check = CheckFill,
               .strings = CheckFill,
               .gradient = DifferentiateFill,
               .batch = BatchFill}),
      Declare(&v1::Step::arange,
              {.signatures = {"arange(start, stop?, step?, dtype)"},
               .check = CheckArange}),
      Declare(&v1::Step::linspace,
              {.signatures = {"linspace(start, stop, num, dtype, endpoint)"},
               .check = CheckLinspace}),
      Declare(&v1::Step::eye, {.signatures = {"eye(n_rows, n_cols, k, dtype)"},
                               .check = CheckEye}),
      Declare(
          &v1::Step::random,
          {.signatures = {{v1::Random::DISTRIBUTION_UNIFORM,
                           "random.uniform(shape, seed, dtype)"},
                          {v1::Random::DISTRIBUTION_NORMAL,
                           "random.normal(shape, seed, dtype)"},
                          {v1::Random::DISTRIBUTION_INTEGERS,
                           "random.integers(low, high, shape, seed, dtype)"}},
           .check = CheckRandom}),
      Declare(&v1::Step::meshgrid,
              {.signatures = {"meshgrid(*arrays, indexing)"},
               .check = CheckMeshgrid,
               .strings = CheckMeshgrid,
               .gradient = DifferentiateMeshgrid}),
  };
}

}  // namespace tensord::ops
