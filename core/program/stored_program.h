// A program that is kept, to be called by name.

#ifndef TENSORD_CORE_PROGRAM_STORED_PROGRAM_H_
#define TENSORD_CORE_PROGRAM_STORED_PROGRAM_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/types/span.h"
#include "core/tensor/tensor.h"
#include "tensord/v1/program.pb.h"

namespace tensord::program {

class PlanCache;

// Any number of threads may use it. To redefine a name, make a new one.
class StoredProgram {
 public:
  using Constants = absl::node_hash_map<std::string_view, Tensor>;

  // Checks the declarations and the local names. `temporaries` has the "$"
  // names among StoredInputs(definition.body()), which become constants; other
  // entries are ignored. The constants, the definition and the cached plans are
  // charged to the context's budget for as long as the program lives.
  static absl::StatusOr<std::shared_ptr<const StoredProgram>> Define(
      const Context& context, std::string name, v1::Definition definition,
      const absl::flat_hash_map<std::string_view, Tensor>& temporaries);

  ~StoredProgram();

  const std::string& name() const { return name_; }

  // As it was given, except that the body's inputs have lost their elements.
  const v1::Definition& definition() const { return definition_; }

  // The body's inputs, and the "$" names that it reads.
  const Constants& inputs() const { return inputs_; }
  const Constants& captures() const { return captures_; }
  int64_t constant_bytes() const;

  // The shared tensors that its own steps name, each once.
  absl::Span<const std::string_view> reads() const { return reads_; }
  // The program of each of its own `call` steps.
  absl::Span<const std::string_view> calls() const { return calls_; }

  // Whether a scalar stays weak as that argument: the parameter has no dtype,
  // and no gradient is taken with respect to it.
  bool KeepsWeak(const v1::Declaration& parameter) const {
    return parameter.dtype() == v1::DTYPE_UNSPECIFIED &&
           !variables_.contains(parameter.name());
  }

  PlanCache& plans() const { return *plans_; }

 private:
  StoredProgram(std::string name, v1::Definition definition);

  const std::string name_;
  v1::Definition definition_;
  Constants inputs_;
  Constants captures_;
  std::vector<std::string_view> reads_;
  std::vector<std::string_view> calls_;
  absl::flat_hash_set<std::string_view> variables_;  // Of its gradients.
  std::shared_ptr<Budget> budget_;
  int64_t charged_ = 0;
  std::unique_ptr<PlanCache> plans_;
};

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_STORED_PROGRAM_H_
