// Adds the steps that replace one on a table. Values go by their numbers.

#ifndef TENSORD_CORE_PROGRAM_STEP_WRITER_H_
#define TENSORD_CORE_PROGRAM_STEP_WRITER_H_

#include <array>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/program/graph_builder.h"

namespace tensord::program {

// After a failure it adds nothing more, and gives values that mean nothing. So
// a recipe reads as its steps do, and asks for the status once, at its end.
class StepWriter {
 public:
  // Errors are blamed on `step`. Both must outlive the writer.
  StepWriter(GraphBuilder& builder, const Step& step)
      : builder_(builder), step_(step) {}

  GraphBuilder& builder() const { return builder_; }
  Graph& graph() const { return builder_.graph(); }
  const Step& step() const { return step_; }

  const absl::Status& status() const { return status_; }
  void Fail(const absl::Status& status) { status_.Update(status); }
  int Checked(const absl::StatusOr<int>& value) {
    Fail(value.status());
    return value.value_or(0);
  }

  std::optional<TensorType> TypeOf(int value) const {
    return status_.ok() ? graph().values[value].type : std::nullopt;
  }
  // Says what is known of a value whose step has to wait for data.
  void Foresee(int value, TensorType type) const {
    if (status_.ok() && !type.exact() && !graph().values[value].type) {
      graph().values[value].type = std::move(type);
    }
  }

  int Given(const absl::StatusOr<Tensor>& tensor) {
    Fail(tensor.status());
    return tensor.ok() ? graph().AddGiven("", *tensor) : 0;
  }
  int Number(int64_t number) {
    return Given(Tensor::Of(builder_.context(), Dtype::kI64, Scalar(number)));
  }

  // Keeps it for as long as the graph.
  template <typename T>
  const T* Own(T object) const {
    auto owned = std::make_shared<const T>(std::move(object));
    graph().owned.push_back(owned);
    return owned.get();
  }

  // Gives a step its origin and `kCount` results, and adds it.
  template <size_t kCount>
  std::array<int, kCount> Admit(Step step) {
    std::array<int, kCount> outputs = {};
    if (!status_.ok()) return outputs;
    for (int& output : outputs) output = graph().AddValue({});
    step.origin = step_.origin;
    step.outputs.assign(outputs.begin(), outputs.end());
    Fail(builder_.Admit(std::move(step)));
    return outputs;
  }

  // An ordinary step with one result.
  int Add(v1::Step message, absl::Span<const int> inputs) {
    return Admit<1>({.message = Own(std::move(message)),
                     .inputs = {inputs.begin(), inputs.end()}})[0];
  }
  // The same for an op without parameters, such as &v1::Step::mutable_matmul.
  template <typename Message>
  int Add(Message* (v1::Step::*op)(), absl::Span<const int> inputs) {
    v1::Step message;
    (message.*op)();
    return Add(std::move(message), inputs);
  }
  // One of core/ops/tables.h.
  template <size_t kCount>
  std::array<int, kCount> Add(ops::Rule rule, absl::Span<const int> inputs,
                              const std::vector<Binding>& bindings = {}) {
    return Admit<kCount>({.message = step_.message,
                          .inputs = {inputs.begin(), inputs.end()},
                          .bindings = bindings,
                          .rule = Own(std::move(rule))});
  }

  // x[..., mask]
  int Masked(int x, int mask) {
    v1::Step index;
    index.mutable_index()->add_subscripts()->mutable_ellipsis();
    index.mutable_index()->add_subscripts()->mutable_tensor();
    return Add(std::move(index), {x, mask});
  }

 private:
  GraphBuilder& builder_;
  const Step& step_;
  absl::Status status_;
};

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_STEP_WRITER_H_
