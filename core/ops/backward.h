// What a gradient rule is. An op's rule is one function,
//
//   absl::Status DifferentiateOuter(Backward& b) {
//     if (b.wants(0)) b.Give(0, Matmul(b.gradient(), b.input(1)));
//     if (b.wants(1)) b.Give(1, Matmul(b.input(0), b.gradient()));
//     return absl::OkStatus();
//   }
//
// which is given the gradients of a step's results, and adds ordinary steps
// that compute those of its inputs. The step has passed its checks, and all of
// its shapes are known.

#ifndef TENSORD_CORE_OPS_BACKWARD_H_
#define TENSORD_CORE_OPS_BACKWARD_H_

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "core/kernels/elementwise/function_name.h"
#include "core/ops/op.h"
#include "tensord/v1/program.pb.h"

namespace tensord::ops {

class Backward;

// A value of the program, or a weak number. A step that cannot be added makes
// the whole gradient fail once the rule returns, and meanwhile gives terms of
// rank 0. So index only the shapes of input(), output() and gradient().
class Term {
 public:
  // NOLINTBEGIN(google-explicit-constructor): numbers convert, as in `x * 2`.
  Term(double number) : number_(number) {}
  Term(int number) : number_(number) {}
  Term(int64_t number) : number_(number) {}
  // NOLINTEND(google-explicit-constructor)
  Term(Backward& backward, int value, TensorType type)
      : backward_(&backward), value_(value), type_(std::move(type)) {}

  const TensorType& type() const { return type_; }
  Dtype dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int rank() const { return type_.rank(); }

  // Null for a number.
  Backward* backward() const { return backward_; }
  int value() const { return value_; }
  const Scalar& number() const { return number_; }

 private:
  Backward* backward_ = nullptr;
  int value_ = 0;
  TensorType type_;
  Scalar number_;
};

using Terms = absl::Span<const Term>;

// One step, as its rule sees it. Steps that nothing comes to need are never
// run, so a rule need ask wants() only to spare their checks.
class Backward {
 public:
  virtual ~Backward() = default;

  virtual int input_count() const = 0;
  virtual int output_count() const = 0;
  virtual Term input(int index) = 0;
  // The input's number if it is a weak scalar, else null.
  virtual const Scalar* weak(int index) const = 0;
  Term output() { return output(0); }
  virtual Term output(int index) = 0;

  // The gradient of a result, in its type; zeros unless has_gradient().
  Term gradient() { return gradient(0); }
  virtual Term gradient(int index) = 0;
  virtual bool has_gradient(int index) const = 0;

  // Whether the input needs a gradient. Only real floating-point ones do.
  virtual bool wants(int index) const = 0;

  // Adds to the input's gradient, if that is wanted. `term` is summed over the
  // axes along which the input was broadcast, is broadcast along those that it
  // lacks, and is cast to the input's dtype.
  virtual void Give(int index, const Term& term) = 0;

  // Adds a step with the op of `step`, and returns its first `count` results.
  // An Integer copied from the step being differentiated keeps its meaning.
  virtual std::vector<Term> Emit(v1::Step step, Terms inputs, int count) = 0;
  Term Emit(v1::Step step, Terms inputs) {
    return Emit(std::move(step), inputs, 1)[0];
  }

  // Adds the op being differentiated, on other inputs.
  virtual Term Again(Terms inputs) = 0;

  // Adds a step that the protocol has no op for, and returns all its results.
  // It cannot be differentiated in turn. Its closure must own what it uses,
  // except for the message of the step being differentiated.
  virtual std::vector<Term> EmitChecked(CheckedOp op, Terms inputs) = 0;

  // The value of one of the step's parameters.
  virtual absl::StatusOr<int64_t> Resolve(const v1::Integer& integer) = 0;

  // `number` everywhere, as a view of one element.
  Term Full(const TensorType& type, double number);
  Term Zeros(const TensorType& type) { return Full(type, 0); }
  // 0, 1, 2 and so on in row-major order, as i64.
  Term Iota(ShapeView shape);
};

// The error for a case that a rule does not cover, such as "complex numbers".
absl::Status NoRuleFor(std::string_view what);

// Rules that ops of several families have.

// An op whose nth result is its nth input, broadcast or cast.
absl::Status DifferentiateBroadcast(Backward& b);
// An op that keeps the elements' row-major order.
absl::Status DifferentiateReshape(Backward& b);
// A linear op that is its own transpose.
absl::Status DifferentiateSymmetric(Backward& b);
// An op whose every element is one of its first input's, chosen by position.
absl::Status DifferentiateSelection(Backward& b);

// The step's inputs, with the first few replaced.
std::vector<Term> Replacing(Backward& b, Terms first);

// What the protocol calls an elementwise function, such as "greater". Any other
// text fails to compile.
struct ElementwiseName {
  // NOLINTNEXTLINE(google-explicit-constructor): written as a literal.
  consteval ElementwiseName(const char* literal) : text(literal) {
    if (!kernels::IsAmong(text, kernels::kProtocolFunctions)) {
      kernels::NoFunctionHasThisName();
    }
  }

  std::string_view text;
};

// Each of these adds a step. At least one operand must be more than a number.

Term Apply(ElementwiseName name, Terms operands);
Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
Term operator/(const Term& a, const Term& b);
Term operator-(const Term& x);
Term Where(const Term& condition, const Term& a, const Term& b);
Term Cast(const Term& x, Dtype dtype);

// Both keep the axes, with extent 1.
Term Sum(const Term& x, const Axes& axes);
Term Mean(const Term& x, const Axes& axes);

Term Reshape(const Term& x, ShapeView shape);
Term Permute(const Term& x, const Axes& axes);
Term MatrixTranspose(const Term& x);
Term BroadcastTo(const Term& x, ShapeView shape);
Term Slice(const Term& x, int axis, int64_t start, int64_t stop);
// Zeros before and after along an axis.
Term Pad(const Term& x, int axis, int64_t before, int64_t after);
// A view with axis `from` at `to`, and the others in their order.
Term MoveAxis(const Term& x, int from, int to);
Term Flip(const Term& x, int axis);
Term Matmul(const Term& a, const Term& b);

// The gradient of broadcasting from `shape`: `x` summed over the axes that were
// stretched or added. Where `x` is the narrower, it is broadcast.
Term Unbroadcast(const Term& x, ShapeView shape);

// The gradient of a selection: zeros of `shape`, with each element of `values`
// added at the row-major position that `positions`, of the same shape, gives.
Term Scatter(ShapeView shape, const Term& positions, const Term& values);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_BACKWARD_H_
