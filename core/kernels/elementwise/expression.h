// Elementwise arithmetic, written down first and computed in one pass later.
//
//   Expression d = x - y;
//   return Evaluate(context, Call("tanh", {d * d}) * 0.5);

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_EXPRESSION_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_EXPRESSION_H_

#include <initializer_list>
#include <memory>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/types/span.h"
#include "core/kernels/elementwise/function_name.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

class Function;

// A tensor, a weak scalar, or a function of other expressions. Cheap to copy. A
// mistake, such as shapes that do not broadcast, makes an expression whose
// status() says so, as does that of everything built on it.
class Expression {
 public:
  struct Node;

  Expression() = default;
  // NOLINTBEGIN(google-explicit-constructor): operands convert, as in `x *
  // 0.5`.
  Expression(Tensor tensor) : value_(std::move(tensor)) {}
  Expression(Scalar scalar) : value_(scalar) {}
  Expression(double number) : value_(Scalar(number)) {}
  Expression(int number) : value_(Scalar(number)) {}
  // NOLINTEND(google-explicit-constructor)
  explicit Expression(std::shared_ptr<const Node> node)
      : value_(std::move(node)) {}

  // Stands in for a tensor, to learn an expression's type or mistake without
  // data.
  static Expression Placeholder(TensorType type);

  absl::Status status() const;
  Dtype dtype() const;
  ShapeView shape() const;
  TensorType type() const {
    return {dtype(), Shape(shape().begin(), shape().end())};
  }

  // What it is; the other two are null.
  const Tensor* tensor() const { return std::get_if<Tensor>(&value_); }
  const Scalar* scalar() const { return std::get_if<Scalar>(&value_); }
  const Node* node() const;

 private:
  std::variant<Scalar, Tensor, std::shared_ptr<const Node>> value_;
};

// The elementwise function of that name, such as "logical_and".
Expression Call(FunctionName name, std::initializer_list<Expression> operands);

// The same, moving from `operands`. Here and below, an element that has no
// right answer raises `alarm` when it is computed.
Expression Call(const Function& function, absl::Span<Expression> operands,
                Alarm alarm = {});

// Converts by the rules of Convert. A scalar stops being weak.
Expression Cast(Expression operand, Dtype dtype, Alarm alarm = {});

Expression operator+(Expression a, Expression b);
Expression operator-(Expression a, Expression b);
Expression operator*(Expression a, Expression b);
Expression operator/(Expression a, Expression b);

// Computes the expression into a row-major tensor, which may take over the
// buffer of an operand that nothing else holds. A plain tensor is returned as
// it is, in any layout.
absl::StatusOr<Tensor> Evaluate(const Context& context, Expression expression);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_EXPRESSION_H_
