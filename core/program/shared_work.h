// Lets the plans of concurrent calls share work, in two ways. Calls of a model
// are joined along their first axis (joint_steps.h), and steps that read one
// tensor whole, as searches do, make that pass together (ops::Pass).
//
// Sharing only takes steps off a plan, and never fails. Plan::Run then does
// what is left, which after an error or a warning in joint work is all of it.
// So each call meets its own errors and no others.

#ifndef TENSORD_CORE_PROGRAM_SHARED_WORK_H_
#define TENSORD_CORE_PROGRAM_SHARED_WORK_H_

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "core/program/joint_steps.h"
#include "core/program/plan.h"

namespace tensord::program {

// The part of one plan that others could share.
class SharedWork {
 public:
  // Nothing if sharing would not pay. No step of `plan` has run. It and the
  // context that it will run with must outlive the result.
  static std::optional<SharedWork> Of(Plan& plan, const Context& context);

  // As Plan::cost.
  struct Costs {
    int64_t common = 0;        // Paid once, however many plans share the work.
    int64_t own = 0;           // What this plan adds.
    int64_t largest_step = 0;  // When it runs alone.
  };

  // Plans of different kinds share nothing. Those of one kind nearly always
  // do; it is a hash.
  uint64_t kind() const { return kind_; }
  const Costs& costs() const { return costs_; }
  // About how much memory this plan adds to a batch.
  int64_t EstimateBytes() const;

  // Does what it can for several plans at once, or all of the work of a lone
  // one. `context` has their budget, and stops only when all of theirs have.
  // Returns how many plans shared anything.
  static int Run(Context context, absl::Span<SharedWork* const> works);

 private:
  using Works = absl::Span<SharedWork* const>;

  SharedWork(Plan::State& plan, const Context& context)
      : plan_(&plan), context_(&context) {}

  void FindPass();

  static void Join(Context& context, Works works);
  static void MakePasses(Context& context, Works works);
  static void MakePass(Context& context, Works works);
  // Calls `work`, and if that succeeds, tells each plan what it has explained.
  static void Together(Context& context, Works works,
                       absl::FunctionRef<bool()> work);

  const ops::Pass& pass() const;

  Plan::State* plan_;
  const Context* context_;
  std::optional<JointSteps> joint_;
  std::optional<int> pass_step_;
  Tensors pass_inputs_;  // While the plan waits at that step.
  int end_ = 0;          // The steps from here on are not shared.
  uint64_t kind_ = 0;
  Costs costs_;
  bool shared_ = false;
};

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_SHARED_WORK_H_
