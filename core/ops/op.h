// What an op's check is. Each op has one function,
//
//   absl::StatusOr<CheckedOp> CheckSort(const v1::Sort&, const Inputs&);
//
// which applies the shape rule to the inputs' types, touching no data, and
// returns the results' types with a closure that computes them. The step's
// message outlives the closure; the inputs do not.

#ifndef TENSORD_CORE_OPS_OP_H_
#define TENSORD_CORE_OPS_OP_H_

#include <any>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/kernels/elementwise/deferred.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/indexing/patch.h"
#include "core/kernels/indexing/selection.h"
#include "core/ops/wire.h"
#include "core/tensor/tensor.h"
#include "tensord/v1/ops.pb.h"

namespace tensord::ops {

// Ops write their arithmetic as expressions.
using kernels::Call;
using kernels::Cast;
using kernels::Evaluate;
using kernels::Expression;
using kernels::operator+;
using kernels::operator-;
using kernels::operator*;
using kernels::operator/;

// A step's input as the shape rule sees it.
struct Input {
  const TensorType* type = nullptr;
  std::string_view name;          // Empty for a scalar or a literal.
  const Scalar* weak = nullptr;   // Set for a scalar, whose type has rank 0.
  const Tensor* known = nullptr;  // Set if the elements exist already.
};

// A step's inputs, and the local values that its parameters name.
//
// Number and Resolve need a value that may not have been computed yet. They
// then return an error that the op passes on like any other, and the step is
// checked again once the value exists.
class Inputs {
 public:
  using FindLocal = absl::FunctionRef<absl::StatusOr<Input>(std::string_view)>;

  static constexpr int kAnyNumber = 1 << 30;

  Inputs(absl::Span<const Input> inputs, FindLocal find_local)
      : inputs_(inputs), find_local_(find_local) {}

  int size() const { return static_cast<int>(inputs_.size()); }
  const TensorType& operator[](int index) const { return *inputs_[index].type; }

  absl::Span<const Input> all() const { return inputs_; }
  // Other inputs, with the same local values.
  Inputs With(absl::Span<const Input> inputs) const {
    return {inputs, find_local_};
  }

  // The input's number if it is a weak scalar, else null.
  const Scalar* weak(int index) const { return inputs_[index].weak; }

  // An error unless there are that many inputs. Call it before reading any.
  absl::Status Expect(int count) const { return Expect(count, count); }
  absl::Status Expect(int least, int most) const;

  // For messages: "'docs' is f32[1000,384]", or "input 1 is f32[512]".
  std::string Describe(int index) const;
  // Every input, or the first few, joined by commas.
  std::string Describe() const;

  // The dtype that all inputs promote to, scalars being weak.
  Dtype Promoted() const;

  // Stands in for an input, to learn the type of an expression over it.
  Expression Placeholder(int index) const;

  // The value of an input that must hold one number.
  absl::StatusOr<Scalar> Number(int index) const;

  absl::StatusOr<int64_t> Resolve(const v1::Integer& integer) const;
  // Refuses lists longer than 2 * kMaxRank. Negative entries pass.
  absl::StatusOr<Shape> Resolve(
      const google::protobuf::RepeatedPtrField<v1::Integer>& integers) const;

  // Whether `status` says that a step must wait for a value.
  static bool IsNotYetKnown(const absl::Status& status);
  static absl::Status NotYetKnown();

 private:
  absl::Span<const Input> inputs_;
  FindLocal find_local_;
};

// The ways to compute a step. Each may move from its inputs, and one that was
// their last user finds them unique.

// Tensors in, tensors out. A scalar arrives as a rank-0 tensor of its own
// dtype.
using Kernel = absl::AnyInvocable<absl::StatusOr<Tensors>(
    const Context&, absl::Span<Tensor> inputs) const>;

// An op whose result is its one input under another layout. It gives nothing if
// this layout would need a copy, which a row-major one never does.
using Viewer = absl::AnyInvocable<std::optional<Layout>(const Layout&) const>;

// An elementwise op: it only extends an expression, which may be fused further.
// The other kinds find their step's alarm in the context.
using Link =
    absl::AnyInvocable<Expression(absl::Span<Expression> inputs, Alarm) const>;

// An op that consumes expressions, so that they need never be stored.
using Sink = absl::AnyInvocable<absl::StatusOr<Tensor>(
    const Context&, absl::Span<Expression> inputs) const>;

// An op that changes part of its first input. It gets the inputs after that
// one, none of which shares its buffer, and does all that can fail.
using Editor = absl::AnyInvocable<absl::StatusOr<kernels::Edit>(
    const Context&, absl::Span<Tensor> other_inputs) const>;

// An op that makes its result a part at a time, so that the elementwise steps
// after it can be applied to each part on the way.
using Producer = absl::AnyInvocable<absl::StatusOr<kernels::Deferred>(
    const Context&, absl::Span<Tensor> inputs) const>;

// The elements that a Kernel would read of its first input, if that had this
// layout; nothing for all of them. It gets the inputs after that one.
using Reach =
    absl::AnyInvocable<absl::StatusOr<std::optional<kernels::Selection>>(
        const Context&, const Layout&, absl::Span<const Tensor> other_inputs)
                           const>;

// For a Kernel whose work is one pass over its first input: how the steps of
// several programs make that pass together.
struct Pass {
  // One of those steps. All have the same first input.
  struct Share {
    const std::any& terms;
    absl::Span<const Tensor> inputs;
  };

  // Gives each share what its Kernel would, and leaves the inputs as they are.
  // If it fails, each step's Kernel runs instead.
  absl::StatusOr<std::vector<Tensors>> (*run)(
      const Context&, absl::Span<const Share>) = nullptr;
  // What the step asks for, beyond its inputs.
  std::any terms;
};

struct CheckedOp {
  // The caller validates these shapes. An extent may be kUnknownExtent.
  absl::InlinedVector<TensorType, 1> results;
  std::variant<Kernel, Viewer, Link, Sink, Editor, Producer> compute;
  // In the unit of Work::cost_each, where it is not about the number of
  // elements in the inputs and results: more for matmul, 0 for a view. Cheap
  // programs run on the network threads, so err on the high side.
  std::optional<int64_t> cost;
  // For a Kernel with one result that picks elements out of its first input.
  Reach reach;
  std::optional<Pass> pass;
  // For a Kernel that needs only the types of its inputs, and so gets none.
  bool ignores_elements = false;
};

// The result of a Kernel that has one.
absl::StatusOr<Tensors> OneResult(absl::StatusOr<Tensor> result);

// The axes of a rank, in the order given; all of them if `present` is false.
absl::StatusOr<Axes> AxesOrAll(bool present, const v1::Axes& axes, int rank);

// The shape that all inputs broadcast to.
absl::StatusOr<Shape> BroadcastInputs(const Inputs& inputs);

// SHAPE_MISMATCH, for a `rule` that the inputs break.
absl::Status Mismatch(std::string_view rule, const Inputs& inputs);

// The error for an enum field that is unspecified or from a later protocol.
absl::Status UnknownEnumValue(std::string_view field, int number);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_OP_H_
