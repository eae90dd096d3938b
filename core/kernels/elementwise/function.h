// Elementwise functions: each is a name, a typing rule and a loop per dtype.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_FUNCTION_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_FUNCTION_H_

#include <array>
#include <cstddef>
#include <string_view>

#include "absl/container/node_hash_map.h"
#include "absl/types/span.h"
#include "core/runtime/alarm.h"
#include "core/runtime/error.h"
#include "core/tensor/dtype.h"
#include "core/tensor/scalar.h"

namespace tensord::kernels {

inline constexpr int kMaxArity = 3;

// Computes `count` adjacent elements from as many of each input. The output may
// be exactly an input of its element size, and otherwise overlaps none.
using Loop = void (*)(const void* const* inputs, void* output, size_t count);

// A Loop that also says which hazards those elements have.
using DetectingLoop = Hazards (*)(const void* const* inputs, void* output,
                                  size_t count);

// An operand as typing sees it.
struct Argument {
  Dtype dtype;
  const Scalar* weak = nullptr;
};

// The dtype that all arguments promote to; bool if there are none.
Dtype Promote(absl::Span<const Argument> arguments);

// How to compute a function of given arguments.
struct Signature {
  Dtype common;  // What the operands are converted to.
  Dtype
      compute;  // What the loop then takes: `common`, or f32 for f16 and bf16.
  Dtype computed;  // What it gives.
  Dtype result;    // What that is rounded to.
  Loop loop;
  DetectingLoop detecting;  // Null if there are no hazards.
};

class Function {
 public:
  // Operands are promoted to one dtype. If the function has loops for floats
  // but not for integers, those become floats. The rules below depart from
  // that.
  enum class Rule {
    kPlain,
    kQuotient,    // Integers become f64, and bools are refused.
    kComparison,  // Integers compare exactly, even where no dtype holds both.
    kLogical,     // Operands become bools.
    kSelect,      // The first operand becomes a bool, and is not promoted.
    kClip,        // The result has the first operand's dtype.
  };

  Function(std::string_view name, Rule rule) : name_(name), rule_(rule) {}

  void Add(int arity, Dtype input, Dtype output, Loop loop,
           DetectingLoop detecting = nullptr);

  std::string_view name() const { return name_; }
  Rule rule() const { return rule_; }
  int arity() const { return arity_; }

  // Takes arity() arguments.
  absl::StatusOr<Signature> Resolve(absl::Span<const Argument> arguments) const;

  // The loop over operands of exactly `dtype`, or null.
  Loop LoopFor(Dtype dtype) const { return overloads_[IndexOf(dtype)].loop; }

 private:
  struct Overload {
    Loop loop = nullptr;
    DetectingLoop detecting = nullptr;
    Dtype output = Dtype::kBool;
  };

  Dtype CommonDtype(absl::Span<const Argument> promoted) const;

  std::string_view name_;
  Rule rule_;
  int arity_ = 0;
  std::array<Overload, kDtypes.size()> overloads_;
};

using FunctionTable = absl::node_hash_map<std::string_view, Function>;

// The function of that name, with loops for the instruction set in use; or
// null.
const Function* FindFunction(std::string_view name);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_FUNCTION_H_
