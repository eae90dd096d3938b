// Runs programs on arrays through Plan, as the server does.

#ifndef TENSORD_TESTS_CORE_OPS_RUNNER_H_
#define TENSORD_TESTS_CORE_OPS_RUNNER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor/tensor.h"
#include "tensord/v1/program.pb.h"
#include "tests/core/ops/array.h"

namespace tensord::ops::testing {

// A step from the text format, with two short forms: "add" for that elementwise
// function, and "@5" for the Integer 5. "$T" becomes the dtype `tested`.
v1::Step ParseStep(std::string_view text, Dtype tested = Dtype::kF32);

// Appends the step that ParseStep makes of `op`, and returns its result's name.
// Inputs that begin with 'x' are stored tensors.
std::string AddStep(v1::Program& program, std::string_view op,
                    const std::vector<std::string>& inputs);

// The stored name of a program's `index`th input.
std::string InputName(int index);

// A program that gives `inputs` to `step` and fetches that many results.
v1::Program OneStep(v1::Step step, const Arrays& inputs, int results);

// The ways in which an array can lie in its buffer.
enum class Arrangement {
  kContiguous,
  kTransposed,  // Column-major.
  kPadded,      // Rows are dense, but apart and not aligned.
  kStepped,     // A slice of every other position.
  kFlipped,
  kBroadcast,  // Stride 0 along each axis where the elements repeat.
};

// The elements in row-major order, found without the code under test.
std::string BytesOf(const Tensor& tensor);
Array ToArray(const Tensor& tensor);

class Runner {
 public:
  explicit Runner(int threads = 1, int64_t memory_limit = int64_t{1} << 30);

  // The tensor must not outlive the runner.
  Tensor Place(const Array& array,
               Arrangement arrangement = Arrangement::kContiguous);
  std::vector<Tensor> Place(const Arrays& arrays,
                            Arrangement arrangement = Arrangement::kContiguous);

  // The fetched values. One that lacks the type that the check promised, or
  // that reaches outside its buffer, is an error without a reason.
  absl::StatusOr<std::vector<Tensor>> Run(
      const v1::Program& program, std::vector<Tensor> inputs,
      const Cancellation* cancellation = nullptr);

  // Those of the last run that succeeded, each as "STEP REASON".
  const std::vector<std::string>& warnings() const { return warnings_; }

  int64_t bytes_in_use() const { return budget_->used(); }

 private:
  Allocator allocator_;
  const std::shared_ptr<Budget> budget_;
  ThreadPool pool_;
  std::vector<std::string> warnings_;
};

// Calls `body` under each SIMD target that the build and the CPU have, best
// first, with the target's name.
void ForEachSimdTarget(absl::FunctionRef<void(std::string_view)> body);

}  // namespace tensord::ops::testing

#endif  // TENSORD_TESTS_CORE_OPS_RUNNER_H_
