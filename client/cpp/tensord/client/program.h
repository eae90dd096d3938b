// Builds programs. Nothing is computed or checked here: the server does both
// when a session executes the program.
//
//   Program program;
//   Value scores = Matmul(program.Stored("docs"), program.Input(query));
//   auto [best, ids] = TopK(scores * 0.5, 5);
//   program.Store("last_scores", scores);
//   const int found = program.Fetch(ids);
//
// The commonest ops have a function below. Program::Apply reaches them all:
//
//   Value lower = program.Apply({x}, [](v1::Step& s) { s.mutable_tril(); });

#ifndef TENSORD_CLIENT_PROGRAM_H_
#define TENSORD_CLIENT_PROGRAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "tensord/client/tensor.h"
#include "tensord/v1/program.pb.h"

namespace tensord::client {

// An input of a step: a tensor of one Program, which must outlive it, or a
// constant. Mixing the tensors of two programs is a bug, and ends the process.
class Value {
 public:
  // A weak number, a string, an array as a vector, or a small tensor.
  // NOLINTBEGIN(google-explicit-constructor): `x * 2`, `Equal(x, "mug")`
  Value(Number auto number) { *operand_.mutable_scalar() = MakeScalar(number); }
  Value(const Text auto& text) : Value(MakeString(text)) {}
  Value(const Vector auto& elements) : Value(MakeTensor(elements)) {}
  Value(v1::Tensor tensor) { *operand_.mutable_literal() = std::move(tensor); }
  // NOLINTEND(google-explicit-constructor)

 private:
  friend class Program;

  explicit Value(v1::Program* program) : program_(program) {}

  v1::Program* program_ = nullptr;  // Null for a constant.
  v1::Operand operand_;
};

// A list of steps, and what to do with their results. It reads one snapshot of
// a session and commits all of its writes or none. It may be executed many
// times, and moving it keeps its values valid.
class Program {
 public:
  // Sets the op of a step, with its parameters.
  using SetOp = absl::FunctionRef<void(v1::Step&)>;

  // A tensor in the session, as it is before this program's writes.
  Value Stored(std::string_view name);

  // A small tensor that travels with the program.
  Value Input(v1::Tensor tensor);
  template <typename R>
    requires ElementArray<R> || StringArray<R>
  Value Input(const R& elements) {
    return Input(MakeTensor(elements));
  }

  // Adds a step with one result, or with `count` of them.
  Value Apply(absl::Span<const Value> inputs, SetOp set_op);
  std::vector<Value> Apply(absl::Span<const Value> inputs, int count,
                           SetOp set_op);

  // Asks for the value to be sent back. Returns its position among the
  // response's `results`.
  int Fetch(const Value& value);
  // Keeps the value in the session, replacing any tensor of that name.
  void Store(std::string_view name, const Value& value);
  // Removes a stored tensor, which must exist.
  void Delete(std::string_view name);

  // Adds a stored program as a step, and returns its first `count` results.
  std::vector<Value> Call(std::string_view name,
                          absl::Span<const Value> arguments, int count);

  // For a program that will itself be stored: what a call gives, by default of
  // any dtype, and what it gets. Use Result in place of Fetch.
  Value Parameter(std::string_view name,
                  v1::Dtype dtype = v1::DTYPE_UNSPECIFIED);
  void Result(std::string_view name, const Value& value);

  const v1::Program& proto() const { return *proto_; }
  // What Session::DefineProgram takes.
  v1::Definition ToDefinition() const;

  // Apply, in the program of the inputs. One must belong to a program.
  static std::vector<Value> ApplyTo(absl::Span<const Value> inputs, int count,
                                    SetOp set_op);

 private:
  static std::vector<Value> AddStep(v1::Program& program,
                                    absl::Span<const Value> inputs, int count,
                                    SetOp set_op);
  std::string LocalName(const Value& value);

  std::unique_ptr<v1::Program> proto_ = std::make_unique<v1::Program>();
  v1::Definition signature_;  // Without a body.
};

// Any function of each element, such as v1::Elementwise::FUNCTION_TANH.
Value Elementwise(v1::Elementwise::Function function,
                  absl::Span<const Value> inputs);

inline Value operator+(const Value& x1, const Value& x2) {
  return Elementwise(v1::Elementwise::FUNCTION_ADD, {x1, x2});
}
inline Value operator-(const Value& x1, const Value& x2) {
  return Elementwise(v1::Elementwise::FUNCTION_SUBTRACT, {x1, x2});
}
inline Value operator*(const Value& x1, const Value& x2) {
  return Elementwise(v1::Elementwise::FUNCTION_MULTIPLY, {x1, x2});
}
inline Value operator/(const Value& x1, const Value& x2) {
  return Elementwise(v1::Elementwise::FUNCTION_DIVIDE, {x1, x2});
}
inline Value operator&(const Value& x1, const Value& x2) {
  return Elementwise(v1::Elementwise::FUNCTION_BITWISE_AND, {x1, x2});
}
inline Value operator|(const Value& x1, const Value& x2) {
  return Elementwise(v1::Elementwise::FUNCTION_BITWISE_OR, {x1, x2});
}
inline Value operator<(const Value& x1, const Value& x2) {
  return Elementwise(v1::Elementwise::FUNCTION_LESS, {x1, x2});
}
inline Value operator<=(const Value& x1, const Value& x2) {
  return Elementwise(v1::Elementwise::FUNCTION_LESS_EQUAL, {x1, x2});
}
inline Value operator>(const Value& x1, const Value& x2) {
  return Elementwise(v1::Elementwise::FUNCTION_GREATER, {x1, x2});
}
inline Value operator>=(const Value& x1, const Value& x2) {
  return Elementwise(v1::Elementwise::FUNCTION_GREATER_EQUAL, {x1, x2});
}
inline Value operator-(const Value& x) {
  return Elementwise(v1::Elementwise::FUNCTION_NEGATIVE, {x});
}
inline Value operator~(const Value& x) {
  return Elementwise(v1::Elementwise::FUNCTION_BITWISE_INVERT, {x});
}
inline Value Equal(const Value& x1, const Value& x2) {
  return Elementwise(v1::Elementwise::FUNCTION_EQUAL, {x1, x2});
}
inline Value Where(const Value& condition, const Value& x1, const Value& x2) {
  return Elementwise(v1::Elementwise::FUNCTION_WHERE, {condition, x1, x2});
}

// Whether each string of x begins with, ends with or holds `part`.
Value StartsWith(const Value& x, const Value& part);
Value EndsWith(const Value& x, const Value& part);
Value Contains(const Value& x, const Value& part);

struct ReduceOptions {
  std::optional<std::vector<int32_t>> axes;  // By default all.
  bool keepdims = false;
};

// Any summary along axes, such as v1::Reduce::FUNCTION_ARGMIN.
Value Reduce(v1::Reduce::Function function, const Value& x,
             const ReduceOptions& options = {});
Value Sum(const Value& x, const ReduceOptions& options = {});

// The derivative of y, which has one element, by each of xs.
std::vector<Value> Gradient(const Value& y, absl::Span<const Value> xs);

Value Cast(const Value& x, v1::Dtype dtype);
Value Reshape(const Value& x, Shape shape);
Value MatrixTranspose(const Value& x);
Value Matmul(const Value& x1, const Value& x2);
Value Append(const Value& x, const Value& rows);
Value Take(const Value& x, const Value& indices, int axis);

// The k largest elements along the last axis, and their positions.
std::pair<Value, Value> TopK(const Value& x, int64_t k);

// Subscripts: `x[2, 1:]` is `Index(x, {At(2), Slice(1, {})})`.
v1::Subscript At(int64_t position);
v1::Subscript Slice(std::optional<int64_t> start, std::optional<int64_t> stop,
                    int64_t step = 1);

// A selection from x, and x with that selection replaced.
Value Index(const Value& x, absl::Span<const v1::Subscript> subscripts);
Value Write(const Value& x, absl::Span<const v1::Subscript> subscripts,
            const Value& values);

}  // namespace tensord::client

#endif  // TENSORD_CLIENT_PROGRAM_H_
