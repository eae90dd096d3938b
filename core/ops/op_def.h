// How an op is declared. All that the server knows of it stands in one entry,
// at the end of its family's file and below the functions that the entry names:
//
//   Declare(&v1::Step::outer, {.signatures = {"linalg.outer(x1, x2)"},
//                              .check = CheckOuter,
//                              .gradient = DifferentiateOuter,
//                              .batch = BatchFirstInput}),
//
// op.h describes a check, backward.h a gradient rule, and batch.h a batch rule.
// An op may lack the last two. It gets no strings unless it has `strings`,
// which is then its check for steps that have a string input.

#ifndef TENSORD_CORE_OPS_OP_DEF_H_
#define TENSORD_CORE_OPS_OP_DEF_H_

#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/ops/backward.h"
#include "core/ops/batch.h"
#include "core/ops/op.h"
#include "tensord/v1/program.pb.h"

namespace tensord::ops {

// One way to write an op in a program's text, such as
// "top_k(x, k, axis, mode) -> values, indices".
//
// A parameter that has the name of a field of the op's message sets that field.
// The others are the step's inputs, in order: `*name` stands for any number of
// them, `[name]` for a list, and `name?` for one that may be left out.
// `-> a, b` names the results where there are several.
struct Spelling {
  // NOLINTNEXTLINE(google-explicit-constructor): written as a literal.
  Spelling(const char* text) : text(text) {}
  // For one of the functions that the op's message has an enum of.
  Spelling(int member, std::string text)
      : member(member), text(std::move(text)) {}

  int member = 0;
  std::string text;
};

// "FUNCTION_LOGICAL_AND" gives "logical_and".
std::string FunctionName(const google::protobuf::EnumValueDescriptor& value);

// An op's entry, for steps of any op.
struct OpDef {
  template <typename Result, typename Argument>
  using Rule = std::function<Result(const v1::Step&, Argument)>;

  const google::protobuf::FieldDescriptor* field;  // Of Step.op.
  std::vector<Spelling> signatures;
  Rule<absl::StatusOr<CheckedOp>, const Inputs&> check;
  Rule<absl::StatusOr<CheckedOp>, const Inputs&> strings;
  Rule<absl::Status, Backward&> gradient;
  Rule<bool, const Batch&> batch;
};

using OpDefs = std::vector<OpDef>;

template <typename Message>
using MessageOfStep = const Message& (v1::Step::*)() const;

// A rule as it is written: a function of `Argument`, and before that of the
// op's message or of the whole step if it needs either.
template <typename Message, typename Result, typename Argument>
class TypedRule {
 public:
  TypedRule() = default;
  // NOLINTBEGIN(google-explicit-constructor): written as a function's name.
  TypedRule(Result (*rule)(Argument)) : alone_(rule) {}
  TypedRule(Result (*rule)(const Message&, Argument)) : with_message_(rule) {}
  TypedRule(Result (*rule)(const v1::Step&, Argument)) : with_step_(rule) {}
  // NOLINTEND(google-explicit-constructor)

  // Empty if there is no rule.
  OpDef::Rule<Result, Argument> Bind(MessageOfStep<Message> message) const {
    if (alone_) {
      return [rule = alone_](const v1::Step&, Argument argument) {
        return rule(argument);
      };
    }
    if (with_message_) {
      return [rule = with_message_, message](const v1::Step& step,
                                             Argument argument) {
        return rule((step.*message)(), argument);
      };
    }
    return with_step_;
  }

 private:
  Result (*alone_)(Argument) = nullptr;
  Result (*with_message_)(const Message&, Argument) = nullptr;
  Result (*with_step_)(const v1::Step&, Argument) = nullptr;
};

// An op's entry, as it is written. A rule for another message fails to compile.
template <typename Message>
struct TypedOpDef {
  std::vector<Spelling> signatures;
  TypedRule<Message, absl::StatusOr<CheckedOp>, const Inputs&> check;
  TypedRule<Message, absl::StatusOr<CheckedOp>, const Inputs&> strings;
  TypedRule<Message, absl::Status, Backward&> gradient;
  TypedRule<Message, bool, const Batch&> batch;
};

// The field of Step.op that makes `is_set` true of a step.
const google::protobuf::FieldDescriptor* FindOpField(
    absl::FunctionRef<bool(const v1::Step&)> is_set);

template <typename Message>
OpDef Declare(MessageOfStep<Message> message,
              std::type_identity_t<TypedOpDef<Message>> op) {
  const auto is_set = [message](const v1::Step& step) {
    return &(step.*message)() != &Message::default_instance();
  };
  return {FindOpField(is_set),       std::move(op.signatures),
          op.check.Bind(message),    op.strings.Bind(message),
          op.gradient.Bind(message), op.batch.Bind(message)};
}

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_OP_DEF_H_
