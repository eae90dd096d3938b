// Ops that compute each element from the same element of their inputs.

#include <array>
#include <cmath>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "core/kernels/elementwise/function.h"
#include "core/ops/families.h"
#include "core/ops/strings.h"

namespace tensord::ops {
namespace {

using Op = v1::Elementwise;

// The enum's values find their kernels by name, so there is no list to keep.
const kernels::Function* FunctionOf(Op::Function function) {
  static const auto by_number = [] {
    std::array<const kernels::Function*, Op::Function_ARRAYSIZE> found = {};
    for (int i = 0; i < Op::Function_descriptor()->value_count(); ++i) {
      const auto& value = *Op::Function_descriptor()->value(i);
      found[value.number()] = kernels::FindFunction(FunctionName(value));
    }
    return found;
  }();
  return Op::Function_IsValid(function) ? by_number[function] : nullptr;
}

std::vector<Spelling> Signatures() {
  std::vector<Spelling> signatures;
  for (int i = 1; i < Op::Function_descriptor()->value_count(); ++i) {
    const auto& value = *Op::Function_descriptor()->value(i);
    const auto function = static_cast<Op::Function>(value.number());
    const char* parameters =
        FunctionOf(function)->arity() == 1 ? "x" : "x1, x2";
    if (function == Op::FUNCTION_CLIP) parameters = "x, min, max";
    if (function == Op::FUNCTION_WHERE) parameters = "condition, x1, x2";
    signatures.emplace_back(
        function, absl::StrCat(FunctionName(value), "(", parameters, ")"));
  }
  return signatures;
}

// An input as the function saw it: in the result's dtype, unless it is weak.
Term Operand(Backward& b, int index) {
  if (const Scalar* weak = b.weak(index)) return weak->As<double>();
  return Cast(b.input(index), b.output().dtype());
}

Term Square(const Term& x) { return Apply("square", {x}); }
Term OverSquare(const Term& g, const Term& x) { return g / x / x; }
Term Sqrt(const Term& x) { return Apply("sqrt", {x}); }
Term IsZero(const Term& x) { return Apply("equal", {x, 0}); }
Term Less(const Term& x, const Term& y) { return Apply("less", {x, y}); }
Term Both(const Term& p, const Term& q) { return Apply("logical_and", {p, q}); }

// Each of the following has the gradient `g` of the result y = f(x), or of
// y = f(x, z), and gives that of x.

Term OfBase(Backward& b, const Term& g, const Term& x, const Term& z) {
  if (b.weak(1) == nullptr) {
    return Where(IsZero(z), 0, g * z * Apply("pow", {x, z - 1}));
  }
  const auto exponent = b.weak(1)->As<double>();
  if (exponent == 0) return b.Zeros(g.type());
  return g * z * (exponent == 2 ? x : Apply("pow", {x, exponent - 1}));
}

Term OfExponent(Backward& b, const Term& g, const Term& x) {
  const Term base = Cast(b.input(0), g.dtype());
  const Term flat = Both(IsZero(base), Apply("greater_equal", {x, 0}));
  return g * Where(flat, 0, b.output() * Apply("log", {base}));
}

// A tie is shared equally.
Term OfExtreme(const Term& g, const Term& x, const Term& z, const Term& lost) {
  return Where(lost, 0, Where(Apply("equal", {x, z}), g * 0.5, g));
}

absl::StatusOr<Term> OfUnary(Op::Function function, const Term& g,
                             const Term& x, const Term& y) {
  using std::numbers::inv_sqrtpi;
  // clang-format off
  switch (function) {
    case Op::FUNCTION_POSITIVE:
    case Op::FUNCTION_REAL:
    case Op::FUNCTION_CONJ:       return g;
    case Op::FUNCTION_NEGATIVE:   return -g;
    case Op::FUNCTION_ABS:        return g * Apply("sign", {x});
    case Op::FUNCTION_SQUARE:     return g * x * 2;
    case Op::FUNCTION_SQRT:       return g / (y * 2);
    case Op::FUNCTION_RECIPROCAL: return -g * y * y;
    case Op::FUNCTION_EXP:        return g * y;
    case Op::FUNCTION_EXPM1:      return g * Apply("exp", {x});
    case Op::FUNCTION_LOG:        return g / x;
    case Op::FUNCTION_LOG1P:      return g / (x + 1);
    case Op::FUNCTION_LOG2:       return g / (x * std::numbers::ln2);
    case Op::FUNCTION_LOG10:      return g / (x * std::numbers::ln10);
    case Op::FUNCTION_SIN:        return g * Apply("cos", {x});
    case Op::FUNCTION_COS:        return -g * Apply("sin", {x});
    case Op::FUNCTION_TAN:        return g * (Square(y) + 1);
    case Op::FUNCTION_ASIN:       return g / Sqrt((1 - x) * (1 + x));
    case Op::FUNCTION_ACOS:       return -g / Sqrt((1 - x) * (1 + x));
    case Op::FUNCTION_ATAN:       return OverSquare(g, Apply("hypot", {x, 1}));
    case Op::FUNCTION_SINH:       return g * Apply("cosh", {x});
    case Op::FUNCTION_COSH:       return g * Apply("sinh", {x});
    case Op::FUNCTION_TANH:       return g * (1 - Square(y));
    case Op::FUNCTION_ASINH:      return g / Apply("hypot", {x, 1});
    case Op::FUNCTION_ACOSH:      return g / (Sqrt(x - 1) * Sqrt(x + 1));
    case Op::FUNCTION_ATANH:      return g / ((1 - x) * (1 + x));
    case Op::FUNCTION_ERF:        return g * Apply("exp", {-Square(x)}) * (2 * inv_sqrtpi);
    default:                      return NoRuleFor("this function");
  }
  // clang-format on
}

// x is input `index`, and z the other.
absl::StatusOr<Term> OfBinary(Op::Function function, Backward& b, int index) {
  const bool first = index == 0;
  Term g = b.gradient();
  const Term x = Operand(b, index);
  const Term z = Operand(b, 1 - index);
  const Term y = b.output();
  switch (function) {
    case Op::FUNCTION_ADD:
      return g;
    case Op::FUNCTION_SUBTRACT:
      return first ? g : -g;
    case Op::FUNCTION_MULTIPLY:
      return g * z;
    case Op::FUNCTION_DIVIDE:
      return first ? g / z : -g * (y / x);
    case Op::FUNCTION_REMAINDER:
      return first ? g : -g * Apply("floor_divide", {z, x});
    case Op::FUNCTION_POW:
      return first ? OfBase(b, g, x, z) : OfExponent(b, g, x);
    case Op::FUNCTION_MINIMUM:
      return OfExtreme(g, x, z, Less(z, x));
    case Op::FUNCTION_MAXIMUM:
      return OfExtreme(g, x, z, Less(x, z));
    case Op::FUNCTION_COPYSIGN:
      return first ? g * Apply("sign", {x}) * Apply("sign", {y})
                   : b.Zeros(g.type());
    case Op::FUNCTION_NEXTAFTER:
      return first ? g : b.Zeros(g.type());
    case Op::FUNCTION_LOGADDEXP:
      return g * Apply("exp", {-Apply("logaddexp", {z - x, 0})});
    case Op::FUNCTION_HYPOT:
      return g * (x / y);
    case Op::FUNCTION_ATAN2: {
      const Term radius = Apply("hypot", {x, z});
      return Where(IsZero(radius), 0, (first ? g : -g) * (z / radius / radius));
    }
    default:
      return NoRuleFor("this function");
  }
}

void DifferentiateClip(Backward& b) {
  const Term g = b.gradient();
  const Term x = Cast(b.input(0), g.dtype());
  const Term low = Cast(b.input(1), g.dtype());
  const Term high = Cast(b.input(2), g.dtype());
  const Term inside =
      Both(Apply("less_equal", {low, x}), Apply("less_equal", {x, high}));
  if (b.wants(0)) b.Give(0, Where(inside, g, 0));
  if (b.wants(1)) b.Give(1, Where(Both(Less(x, low), Less(low, high)), g, 0));
  if (b.wants(2)) {
    const Term above = Apply("logical_or", {Less(high, x), Less(high, low)});
    b.Give(2, Where(above, g, 0));
  }
}

absl::StatusOr<CheckedOp> CheckElementwise(const v1::Elementwise& op,
                                           const Inputs& inputs) {
  const kernels::Function* function = FunctionOf(op.function());
  if (function == nullptr) return UnknownEnumValue("function", op.function());
  ABSL_RETURN_IF_ERROR(inputs.Expect(function->arity()));
  std::array<kernels::Argument, kernels::kMaxArity> arguments;
  for (int i = 0; i < inputs.size(); ++i)
    arguments[i] = {inputs[i].dtype, inputs.weak(i)};
  const absl::StatusOr<kernels::Signature> signature =
      function->Resolve(absl::MakeConstSpan(arguments.data(), inputs.size()));
  if (!signature.ok())
    return WithPrefix(signature.status(),
                      absl::StrCat(inputs.Describe(), ": "));
  ABSL_ASSIGN_OR_RETURN(Shape shape, BroadcastInputs(inputs));
  return CheckedOp{
      {{signature->result, std::move(shape)}},
      Link([function](absl::Span<Expression> operands, Alarm alarm) {
        return Call(*function, operands, alarm);
      })};
}

// Where a function has a kink, its gradient is the one that PyTorch gives.
absl::Status DifferentiateElementwise(const v1::Elementwise& op, Backward& b) {
  switch (op.function()) {
    case Op::FUNCTION_FLOOR_DIVIDE:
    case Op::FUNCTION_SIGN:
    case Op::FUNCTION_CEIL:
    case Op::FUNCTION_FLOOR:
    case Op::FUNCTION_TRUNC:
    case Op::FUNCTION_ROUND:
    case Op::FUNCTION_IMAG:
      return absl::OkStatus();
    case Op::FUNCTION_CLIP:
      DifferentiateClip(b);
      return absl::OkStatus();
    case Op::FUNCTION_WHERE:
      if (b.wants(1)) b.Give(1, Where(b.input(0), b.gradient(), 0));
      if (b.wants(2)) b.Give(2, Where(b.input(0), 0, b.gradient()));
      return absl::OkStatus();
    default:
      break;
  }
  for (int i = 0; i < b.input_count(); ++i) {
    if (!b.wants(i)) continue;
    ABSL_ASSIGN_OR_RETURN(
        const Term term,
        b.input_count() == 1
            ? OfUnary(op.function(), b.gradient(), b.input(0), b.output())
            : OfBinary(op.function(), b, i));
    b.Give(i, term);
  }
  return absl::OkStatus();
}

absl::StatusOr<CheckedOp> CheckCast(const v1::Cast& op, const Inputs& inputs) {
  if (op.dtype() == v1::DTYPE_STRING) return CheckStringCast(op, inputs);
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, FromProto(op.dtype()));
  CheckedOp checked{{{dtype, inputs[0].shape}},
                    Link([dtype](absl::Span<Expression> operands, Alarm alarm) {
                      return Cast(std::move(operands[0]), dtype, alarm);
                    })};
  return checked;
}

}  // namespace

OpDefs ElementwiseOps() {
  return {
      Declare(&v1::Step::elementwise, {.signatures = Signatures(),
                                       .check = CheckElementwise,
                                       .strings = CheckStringElementwise,
                                       .gradient = DifferentiateElementwise,
                                       .batch = BatchElementwise}),
      Declare(&v1::Step::cast, {.signatures = {"astype(x, dtype)"},
                                .check = CheckCast,
                                .strings = CheckStringCast,
                                .gradient = DifferentiateBroadcast,
                                .batch = BatchElementwise}),
  };
}

}  // namespace tensord::ops
