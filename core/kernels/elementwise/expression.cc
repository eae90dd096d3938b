#include "core/kernels/elementwise/expression.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "core/kernels/elementwise/casts.h"
#include "core/kernels/elementwise/function.h"
#include "core/kernels/elementwise/node.h"

namespace tensord::kernels {
namespace {

using Node = Expression::Node;
using Rule = Function::Rule;

// Compiling and destroying an expression both recurse this deep.
constexpr int kMaxDepth = 1000;

Expression Mistake(absl::Status status) {
  auto node = std::make_shared<Node>();
  node->status = std::move(status);
  return Expression(std::move(node));
}

void AddOperand(Node& node, Expression operand, Dtype dtype) {
  if (const Node* inner = operand.node()) {
    node.depth = std::max(node.depth, inner->depth + 1);
    if (node.depth > kMaxDepth) {
      node.status =
          LimitExceeded("max_expression_depth", kMaxDepth, node.depth);
    }
  }
  node.operand_dtypes[node.operands.size()] = dtype;
  node.operands.push_back(std::move(operand));
}

Expression CastWith(Loop loop, Expression operand, Dtype from, Dtype to,
                    Alarm alarm = {}) {
  auto node = std::make_shared<Node>();
  node->type = operand.type();
  node->type.dtype = to;
  node->name = Node::kCast;
  node->loop = loop;
  if (alarm.armed()) node->detecting = DetectingCastLoop(from, to);
  node->alarm = alarm;
  AddOperand(*node, std::move(operand), from);
  return Expression(std::move(node));
}

// The operand with the precision and range of `dtype`. A scalar stays a scalar.
Expression Converted(Expression operand, Dtype dtype) {
  const Scalar* scalar = operand.scalar();
  if (scalar == nullptr) return Cast(std::move(operand), dtype);
  alignas(16) Opaque<16> element;
  scalar->Write(dtype, &element);
  return Scalar::Read(dtype, &element);
}

bool IsStrayInteger(const Expression& operand, Dtype common) {
  return operand.scalar() != nullptr &&
         !operand.scalar()->CheckFits(common).ok();
}

// Compares integers that `common` cannot both hold; nothing if it can.
std::optional<Expression> CompareExactly(const Function& function,
                                         absl::Span<Expression> operands,
                                         Dtype common) {
  if (!IsInteger(operands[0].dtype()) || !IsInteger(operands[1].dtype()))
    return {};
  for (Expression& operand : operands) {
    if (IsStrayInteger(operand, common)) {
      operand = Cast(operand, operand.dtype());
      return Call(function, operands);
    }
  }
  if (IsInteger(common)) return {};
  // One is u64 and the other signed. Where that one is negative, it compares
  // with every u64 as it does with 0.
  const int index = operands[0].dtype() == Dtype::kU64 ? 1 : 0;
  const Expression is_negative = Call("less", {operands[index], 0});
  std::array<Expression, 2> with_zero = {0, 0};
  with_zero[index] = operands[index];
  operands[index] = Cast(operands[index], Dtype::kU64);
  return Call("where", {is_negative, Call(function, absl::MakeSpan(with_zero)),
                        Call(function, operands)});
}

// A bound beyond the range of `dtype` bounds nothing more than the range's end.
void SaturateBounds(absl::Span<Expression> operands, Dtype dtype) {
  for (Expression& bound : operands) {
    if (IsStrayInteger(bound, dtype)) {
      const IntegerLimits limits = IntegerLimitsOf(dtype);
      bound = bound.scalar()->As<double>() < 0 ? Scalar(limits.lowest)
                                               : Scalar(limits.highest);
    }
  }
}

// Gives the bounds the `dtype` of the integers that they clip, which then need
// not pass through f64 or a wider integer.
void NarrowBounds(absl::Span<Expression> bounds, Dtype dtype) {
  SaturateBounds(bounds, dtype);
  const auto [lowest, highest] = IntegerLimitsOf(dtype);
  for (Expression& bound : bounds) {
    if (bound.scalar() == nullptr && IsInteger(bound.dtype()) &&
        Promote(bound.dtype(), dtype) != dtype) {
      bound = Call("clip", {bound, Scalar(lowest), Scalar(highest)});
    }
    bound = Converted(std::move(bound), dtype);
  }
}

Expression Apply(const Function& function, const Signature& signature,
                 absl::Span<Expression> operands, Alarm alarm) {
  auto node = std::make_shared<Node>();
  node->type.dtype = signature.computed;
  node->name = function.name();
  node->loop = signature.loop;
  if (alarm.armed()) node->detecting = signature.detecting;
  node->alarm = alarm;
  for (Expression& operand : operands) {
    if (operand.shape() != node->type.shape && !operand.shape().empty()) {
      if (node->type.shape.empty()) {
        node->type.shape.assign(operand.shape().begin(), operand.shape().end());
      } else {
        absl::StatusOr<Shape> shape =
            BroadcastShapes(node->type.shape, operand.shape());
        if (!shape.ok()) return Mistake(shape.status());
        node->type.shape = *std::move(shape);
      }
    }
    const bool condition =
        function.rule() == Rule::kSelect && node->operands.empty();
    const Dtype dtype = condition ? Dtype::kBool : signature.compute;
    // A tensor's elements fit the common dtype, so they need not pass through
    // it.
    if (operand.scalar() != nullptr && !condition) {
      operand = Converted(std::move(operand), signature.common);
    }
    if (operand.dtype() != dtype)
      operand = Converted(std::move(operand), dtype);
    AddOperand(*node, std::move(operand), dtype);
  }
  return Cast(Expression(std::move(node)), signature.result);
}

// Multiplications and roots, where they are as exact as a power and faster.
std::optional<Expression> SimplePower(const Expression& base, Scalar exponent,
                                      Dtype dtype) {
  const Complex128 number = exponent.As<Complex128>();
  if (number == 2.0) return Call("square", {Cast(base, dtype)});
  if (number.imag() != 0 || IsComplex(dtype)) return {};
  const double power = number.real();
  const Expression x = Cast(Cast(base, dtype), ComputeDtype(dtype));
  // A power, unlike a root, is positive at -0 and at -infinity.
  const auto root = [&] {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return Call("where", {Call("equal", {x, -kInfinity}), kInfinity,
                          Call("sqrt", {x}) + 0.0});
  };
  if (power == 3) return Cast(Call("square", {x}) * x, dtype);
  if (power == 4) return Cast(Call("square", {Call("square", {x})}), dtype);
  if (!IsFloat(dtype)) return {};
  if (power == 0.5) return Cast(root(), dtype);
  if (power == -0.5) return Cast(1 / root(), dtype);
  if (power == -1) return Cast(1 / x, dtype);
  if (power == -2) return Cast(Call("square", {1 / x}), dtype);
  return {};
}

bool AreSame(const Expression& a, const Expression& b) {
  if (a.tensor() == nullptr || b.tensor() == nullptr)
    return a.node() != nullptr && a.node() == b.node();
  return a.tensor()->buffer() == b.tensor()->buffer() &&
         a.tensor()->layout() == b.tensor()->layout() && a.dtype() == b.dtype();
}

// Whether these are the operands of where(isnan(x), y, x), with x of f32 or f64
// and no wider result.
bool ReplacesNan(absl::Span<const Expression> operands, Dtype result) {
  const Node* test = operands[0].node();
  return test != nullptr && test->name == "isnan" && IsFloat(result) &&
         operands[2].dtype() == result &&
         AreSame(test->operands[0], operands[2]);
}

}  // namespace

Expression Expression::Placeholder(TensorType type) {
  auto node = std::make_shared<Node>();
  node->type = std::move(type);
  return Expression(std::move(node));
}

const Node* Expression::node() const {
  const auto* node = std::get_if<std::shared_ptr<const Node>>(&value_);
  return node != nullptr ? node->get() : nullptr;
}

absl::Status Expression::status() const {
  return node() ? node()->status : absl::OkStatus();
}

Dtype Expression::dtype() const {
  if (node()) return node()->type.dtype;
  return tensor() ? tensor()->dtype() : scalar()->dtype();
}

ShapeView Expression::shape() const {
  if (node()) return node()->type.shape;
  return tensor() ? ShapeView(tensor()->shape()) : ShapeView();
}

Expression Call(FunctionName name, std::initializer_list<Expression> operands) {
  const Function* function = FindFunction(name.text);
  if (function->arity() != std::ssize(operands)) {
    return Mistake(Error(Reason::kInternal, name.text, " does not take ",
                         operands.size(), " operands"));
  }
  absl::InlinedVector<Expression, kMaxArity> copies = operands;
  return Call(*function, absl::MakeSpan(copies));
}

Expression Call(const Function& function, absl::Span<Expression> operands,
                Alarm alarm) {
  std::array<Argument, kMaxArity> arguments;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].status().ok()) return std::move(operands[i]);
    arguments[i] = {operands[i].dtype(), operands[i].scalar()};
  }
  const absl::StatusOr<Signature> signature =
      function.Resolve(absl::MakeConstSpan(arguments.data(), operands.size()));
  if (!signature.ok()) return Mistake(signature.status());

  if (function.rule() == Rule::kComparison) {
    if (auto exact = CompareExactly(function, operands, signature->common)) {
      return *std::move(exact);
    }
  } else if (function.rule() == Rule::kClip) {
    if (IsInteger(signature->result) &&
        signature->result != signature->common) {
      NarrowBounds(operands.subspan(1), signature->result);
      return Call(function, operands);
    }
    SaturateBounds(operands, signature->common);
  } else if (function.rule() == Rule::kSelect) {
    if (ReplacesNan(operands, signature->common)) {
      std::array<Expression, 2> two = {std::move(operands[2]),
                                       std::move(operands[1])};
      operands[0] = {};  // It holds x too, which could then not be overwritten.
      return Call(*FindFunction("replace_nan"), absl::MakeSpan(two));
    }
  } else if (function.name() == "pow" && operands[1].scalar() != nullptr) {
    if (auto power = SimplePower(operands[0], *operands[1].scalar(),
                                 signature->common)) {
      operands[0] = {};
      return *std::move(power);
    }
  }
  return Apply(function, *signature, operands, alarm);
}

Expression Cast(Expression operand, Dtype dtype, Alarm alarm) {
  const Dtype from = operand.dtype();
  if (operand.scalar() != nullptr) {
    // Only a loop can raise the alarm.
    const Dtype first = alarm.armed() && IsInteger(dtype) ? from : dtype;
    operand =
        CastWith(CastLoop(first, first), std::move(operand), first, first);
    return Cast(std::move(operand), dtype, alarm);
  }
  if (from == dtype || !operand.status().ok()) return operand;
  if (const Loop loop = CastLoop(from, dtype)) {
    return CastWith(loop, std::move(operand), from, dtype, alarm);
  }
  return Cast(Cast(std::move(operand), CastStopover(from, dtype)), dtype,
              alarm);
}

namespace {

Expression Binary(FunctionName name, Expression a, Expression b) {
  std::array<Expression, 2> operands = {std::move(a), std::move(b)};
  return Call(*FindFunction(name.text), absl::MakeSpan(operands));
}

}  // namespace

Expression operator+(Expression a, Expression b) {
  return Binary("add", std::move(a), std::move(b));
}
Expression operator-(Expression a, Expression b) {
  return Binary("subtract", std::move(a), std::move(b));
}
Expression operator*(Expression a, Expression b) {
  return Binary("multiply", std::move(a), std::move(b));
}
Expression operator/(Expression a, Expression b) {
  return Binary("divide", std::move(a), std::move(b));
}

}  // namespace tensord::kernels
