#include "tensord/client/program.h"

#include "absl/algorithm/container.h"
#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"

namespace tensord::client {
namespace {

Value Step(absl::Span<const Value> inputs, Program::SetOp set_op) {
  return Program::ApplyTo(inputs, 1, set_op).front();
}

Value Match(v1::Match::Function function, const Value& x, const Value& part) {
  return Step({x, part}, [&](v1::Step& step) {
    step.mutable_match()->set_function(function);
  });
}

}  // namespace

Value Program::Stored(std::string_view name) {
  Value value(proto_.get());
  value.operand_.set_stored(name);
  return value;
}

Value Program::Input(v1::Tensor tensor) {
  Value value(proto_.get());
  value.operand_.set_local(absl::StrCat("%input", proto_->inputs_size()));
  (*proto_->mutable_inputs())[value.operand_.local()] = std::move(tensor);
  return value;
}

Value Program::Apply(absl::Span<const Value> inputs, SetOp set_op) {
  return Apply(inputs, 1, set_op).front();
}

std::vector<Value> Program::Apply(absl::Span<const Value> inputs, int count,
                                  SetOp set_op) {
  return AddStep(*proto_, inputs, count, set_op);
}

std::vector<Value> Program::ApplyTo(absl::Span<const Value> inputs, int count,
                                    SetOp set_op) {
  const auto* tensor = absl::c_find_if(
      inputs, [](const Value& input) { return input.program_ != nullptr; });
  ABSL_CHECK(tensor != inputs.end())
      << "no input belongs to a program, so the step needs Program::Apply";
  return AddStep(*tensor->program_, inputs, count, set_op);
}

std::vector<Value> Program::AddStep(v1::Program& program,
                                    absl::Span<const Value> inputs, int count,
                                    SetOp set_op) {
  const std::string name = absl::StrCat("%", program.steps_size());
  v1::Step& step = *program.add_steps();
  set_op(step);
  for (const Value& input : inputs) {
    ABSL_CHECK(input.program_ == nullptr || input.program_ == &program)
        << "a value belongs to another program";
    *step.add_inputs() = input.operand_;
  }
  std::vector<Value> results(count, Value(&program));
  for (int i = 0; i < count; ++i) {
    step.add_outputs(count == 1 ? name : absl::StrCat(name, "_", i));
    results[i].operand_.set_local(step.outputs(i));
  }
  return results;
}

std::string Program::LocalName(const Value& value) {
  if (value.program_ == proto_.get() && value.operand_.has_local()) {
    return value.operand_.local();
  }
  return Apply({value}, [](v1::Step& step) { step.mutable_index(); })
      .operand_.local();
}

int Program::Fetch(const Value& value) {
  proto_->add_fetch(LocalName(value));
  return proto_->fetch_size() - 1;
}

void Program::Store(std::string_view name, const Value& value) {
  v1::Store& store = *proto_->add_store();
  store.set_name(name);
  store.set_local(LocalName(value));
}

void Program::Delete(std::string_view name) { proto_->add_delete_(name); }

std::vector<Value> Program::Call(std::string_view name,
                                 absl::Span<const Value> arguments, int count) {
  return Apply(arguments, count,
               [&](v1::Step& step) { step.mutable_call()->set_program(name); });
}

Value Program::Parameter(std::string_view name, v1::Dtype dtype) {
  v1::Declaration& parameter = *signature_.add_parameters();
  parameter.set_name(name);
  parameter.set_dtype(dtype);
  Value value(proto_.get());
  value.operand_.set_local(name);
  return value;
}

void Program::Result(std::string_view name, const Value& value) {
  signature_.add_results()->set_name(name);
  Fetch(value);
}

v1::Definition Program::ToDefinition() const {
  v1::Definition definition = signature_;
  *definition.mutable_body() = *proto_;
  return definition;
}

std::vector<Value> Gradient(const Value& y, absl::Span<const Value> xs) {
  std::vector<Value> inputs = {y};
  inputs.insert(inputs.end(), xs.begin(), xs.end());
  return Program::ApplyTo(inputs, xs.size(),
                          [](v1::Step& step) { step.mutable_gradient(); });
}

Value Elementwise(v1::Elementwise::Function function,
                  absl::Span<const Value> inputs) {
  return Step(inputs, [&](v1::Step& step) {
    step.mutable_elementwise()->set_function(function);
  });
}

Value StartsWith(const Value& x, const Value& part) {
  return Match(v1::Match::FUNCTION_STARTSWITH, x, part);
}

Value EndsWith(const Value& x, const Value& part) {
  return Match(v1::Match::FUNCTION_ENDSWITH, x, part);
}

Value Contains(const Value& x, const Value& part) {
  return Match(v1::Match::FUNCTION_CONTAINS, x, part);
}

Value Reduce(v1::Reduce::Function function, const Value& x,
             const ReduceOptions& options) {
  return Step({x}, [&](v1::Step& step) {
    v1::Reduce& reduce = *step.mutable_reduce();
    reduce.set_function(function);
    reduce.set_keepdims(options.keepdims);
    if (options.axes) {
      reduce.mutable_axis()->mutable_values()->Assign(options.axes->begin(),
                                                      options.axes->end());
    }
  });
}

Value Sum(const Value& x, const ReduceOptions& options) {
  return Reduce(v1::Reduce::FUNCTION_SUM, x, options);
}

Value Cast(const Value& x, v1::Dtype dtype) {
  return Step({x},
              [&](v1::Step& step) { step.mutable_cast()->set_dtype(dtype); });
}

Value Reshape(const Value& x, Shape shape) {
  return Step({x}, [&](v1::Step& step) {
    v1::Reshape& reshape = *step.mutable_reshape();
    for (const int64_t extent : shape) reshape.add_shape()->set_value(extent);
  });
}

Value MatrixTranspose(const Value& x) {
  return Step({x}, [](v1::Step& step) { step.mutable_matrix_transpose(); });
}

Value Matmul(const Value& x1, const Value& x2) {
  return Step({x1, x2}, [](v1::Step& step) { step.mutable_matmul(); });
}

Value Append(const Value& x, const Value& rows) {
  return Step({x, rows}, [](v1::Step& step) { step.mutable_append(); });
}

Value Take(const Value& x, const Value& indices, int axis) {
  return Step({x, indices},
              [&](v1::Step& step) { step.mutable_take()->set_axis(axis); });
}

std::pair<Value, Value> TopK(const Value& x, int64_t k) {
  std::vector<Value> results = Program::ApplyTo({x}, 2, [&](v1::Step& step) {
    step.mutable_top_k()->mutable_k()->set_value(k);
  });
  return {std::move(results[0]), std::move(results[1])};
}

v1::Subscript At(int64_t position) {
  v1::Subscript subscript;
  subscript.mutable_at()->set_value(position);
  return subscript;
}

v1::Subscript Slice(std::optional<int64_t> start, std::optional<int64_t> stop,
                    int64_t step) {
  v1::Subscript subscript;
  v1::Slice& slice = *subscript.mutable_slice();
  if (start) slice.mutable_start()->set_value(*start);
  if (stop) slice.mutable_stop()->set_value(*stop);
  slice.mutable_step()->set_value(step);
  return subscript;
}

Value Index(const Value& x, absl::Span<const v1::Subscript> subscripts) {
  return Step({x}, [&](v1::Step& step) {
    step.mutable_index()->mutable_subscripts()->Assign(subscripts.begin(),
                                                       subscripts.end());
  });
}

Value Write(const Value& x, absl::Span<const v1::Subscript> subscripts,
            const Value& values) {
  return Step({x, values}, [&](v1::Step& step) {
    step.mutable_write()->mutable_subscripts()->Assign(subscripts.begin(),
                                                       subscripts.end());
  });
}

}  // namespace tensord::client
