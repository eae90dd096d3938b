#include "tests/fuzz/server/mutation.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <string>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "core/ops/wire.h"
#include "tests/core/ops/runner.h"
#include "tests/core/ops/scramble.h"
#include "tests/core/ops/table.h"
#include "tests/fuzz/target.h"

namespace tensord::fuzz {
namespace {

using google::protobuf::DynamicCastMessage;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using ops::testing::Dice;

constexpr int64_t kMaxLiteralBytes = 2048;

// Protobuf lets only `bytes` hold what is not UTF-8.
std::string MutateText(std::string_view text) {
  std::string changed = MutateBytes(text);
  for (char& c : changed) c &= 0x7f;
  return changed;
}

void RefillStrings(int64_t count, v1::Tensor& tensor) {
  std::vector<std::string> texts(tensor.strings().begin(),
                                 tensor.strings().end());
  // Some fit an element, and the others agree in what it holds of them.
  if (texts.empty()) texts = {"é", "a longer string", "", "a long string", "a"};
  tensor.clear_data();
  tensor.clear_strings();
  for (int64_t i = 0; i < count; ++i)
    tensor.add_strings(texts[i % texts.size()]);
}

// Repeats or cuts a literal's elements to what its type takes.
void Refill(v1::Tensor& tensor) {
  const auto type = ops::TypeFromProto(tensor.dtype(), tensor.shape());
  if (!type.ok() || type->bytes() > 4 * kMaxLiteralBytes) return;
  if (IsString(type->dtype)) return RefillStrings(type->count(), tensor);
  tensor.clear_strings();
  std::string bytes = tensor.data().empty() ? "\1" : tensor.data();
  while (bytes.size() < type->bytes()) bytes += bytes;
  tensor.set_data(bytes.substr(0, type->bytes()));
}

// The row's step on the first of its examples that is small.
v1::Program ProgramOf(const ops::testing::Row& row, Dtype dtype,
                      ops::testing::Runner& runner) {
  const auto small = [](const ops::testing::Array& array) {
    return ops::testing::Count(array.shape) * SizeOf(array.dtype) <=
           kMaxLiteralBytes;
  };
  const auto example =
      std::ranges::find_if(row.examples, [&](const auto& text) {
        return std::ranges::all_of(
            ops::testing::MakeArrays(text, dtype,
                                     ops::testing::Elements::kListed),
            small);
      });
  ops::testing::Arrays arrays = ops::testing::MakeArrays(
      example == row.examples.end() ? row.examples[0] : *example, dtype);
  if (row.prepare) row.prepare(arrays);
  v1::Program program = ops::testing::OneStep(
      ops::testing::ParseStep(row.step, dtype), arrays, 1);
  for (int i = 0; i < arrays.size(); ++i) {
    if (arrays[i].weak) continue;
    const Tensor tensor = runner.Place(arrays[i]);
    v1::Tensor& literal =
        *program.mutable_steps(0)->mutable_inputs(i)->mutable_literal();
    ops::WriteType(tensor.type(), literal);
    ops::WriteBytes(tensor, literal);
  }
  return program;
}

// `program` with strings in place of its step's literals of f32.
v1::Program WithStrings(v1::Program program) {
  for (v1::Operand& input : *program.mutable_steps(0)->mutable_inputs()) {
    if (input.literal().dtype() != v1::DTYPE_F32) continue;
    input.mutable_literal()->set_dtype(v1::DTYPE_STRING);
    Refill(*input.mutable_literal());
  }
  return program;
}

// The ops that take strings are found by trying.
std::vector<v1::Program> OnStrings(const std::vector<v1::Program>& programs,
                                   ops::testing::Runner& runner) {
  std::vector<v1::Program> taken;
  for (const v1::Program& program : programs) {
    v1::Program tried = WithStrings(program);
    const bool has_strings = std::ranges::any_of(
        tried.steps(0).inputs(), [](const v1::Operand& input) {
          return !input.literal().strings().empty();
        });
    if (has_strings && runner.Run(tried, {}).ok()) {
      taken.push_back(std::move(tried));
    }
  }
  CHECK_GT(taken.size(), 30);
  return taken;
}

// `message` and every message inside it.
void Collect(Message& message, std::vector<Message*>& all) {
  all.push_back(&message);
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      Collect(*reflection.MutableMessage(&message, field), all);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i)
      Collect(*reflection.MutableRepeatedMessage(&message, field, i), all);
  }
}

template <typename Kind>
std::vector<Kind*> AllOf(Message& message) {
  std::vector<Message*> all;
  Collect(message, all);
  std::vector<Kind*> found;
  for (Message* one : all) {
    if (auto* kind = DynamicCastMessage<Kind>(one)) found.push_back(kind);
  }
  return found;
}

// Gives `step` a new result, and inserts it before step `position`.
std::string Insert(ops::testing::Dice& dice, v1::Step step, int position,
                   v1::Program& program) {
  std::string name = absl::StrCat("v", dice.Between(0, 9999));
  step.clear_outputs();
  step.add_outputs(name);
  auto& steps = *program.mutable_steps();
  steps.Add(std::move(step));
  std::rotate(steps.pointer_begin() + position, steps.pointer_end() - 1,
              steps.pointer_end());
  return name;
}

// Makes a new last step of `step`, and fetches its result in place of the last.
void Append(ops::testing::Dice& dice, v1::Step step, v1::Program& program) {
  const std::string name =
      Insert(dice, std::move(step), program.steps_size(), program);
  if (!program.fetch().empty()) program.mutable_fetch()->RemoveLast();
  program.add_fetch(name);
}

// Any value that the steps take or give; most often the last result.
v1::Operand AnyValue(ops::testing::Dice& dice, const v1::Program& program) {
  const v1::Step step =
      dice.OneIn(2) ? dice.Pick(program.steps()) : *program.steps().rbegin();
  if (!step.inputs().empty() && dice.OneIn(4)) return dice.Pick(step.inputs());
  v1::Operand operand;
  if (!step.outputs().empty()) operand.set_local(dice.Pick(step.outputs()));
  return operand;
}

void AddExample(ops::testing::Dice& dice, v1::Program& program) {
  v1::Step step = dice.Pick(ExamplePrograms()).steps(0);
  for (v1::Operand& input : *step.mutable_inputs()) {
    if (!program.steps().empty() && !dice.OneIn(4))
      input = AnyValue(dice, program);
  }
  Append(dice, std::move(step), program);
}

// Passes one input of a step through `first`.
void Precede(ops::testing::Dice& dice, v1::Step first, v1::Operand& input,
             int position, v1::Program& program) {
  *first.add_inputs() = input;
  input.set_local(Insert(dice, std::move(first), position, program));
}

// Gives every axis of one extent another, so that the inputs still fit each
// other. They become broadcast views, which may be of any size.
void Stretch(ops::testing::Dice& dice, int position, v1::Program& program) {
  v1::Step& step = *program.mutable_steps(position);
  const auto model = dice.Pick(step.inputs()).literal().shape();
  if (model.empty()) return;
  const int64_t from = dice.Pick(model);
  const int64_t to =
      dice.Pick(ops::testing::Ints{0, 1, 17, 64, 300, 4099, 70'001,
                                   (int64_t{1} << 31) + 1, int64_t{1} << 40});
  for (v1::Operand& input : *step.mutable_inputs()) {
    if (std::ranges::count(input.literal().shape(), from) == 0) continue;
    v1::Step broadcast;
    for (int64_t& extent : *input.mutable_literal()->mutable_shape()) {
      broadcast.mutable_broadcast()->add_shape()->set_value(
          extent == from ? to : extent);
      if (extent == from) extent = 1;
    }
    Refill(*input.mutable_literal());
    Precede(dice, std::move(broadcast), input, position, program);
  }
}

void Differentiate(ops::testing::Dice& dice, v1::Operand& input, int position,
                   v1::Program& program) {
  Precede(dice, ops::testing::ParseStep("index {}"), input, position, program);
  v1::Step sum = ops::testing::ParseStep("reduce { function: FUNCTION_SUM }");
  *sum.add_inputs() = AnyValue(dice, program);
  v1::Step gradient = ops::testing::ParseStep("gradient {}");
  gradient.add_inputs()->set_local(
      Insert(dice, std::move(sum), program.steps_size(), program));
  *gradient.add_inputs() = input;
  Append(dice, std::move(gradient), program);
}

void Restructure(ops::testing::Dice& dice, v1::Program& program) {
  if (program.steps().empty() || dice.OneIn(3))
    return AddExample(dice, program);
  const int position = dice.Between(0, program.steps_size() - 1);
  v1::Step& step = *program.mutable_steps(position);
  if (step.inputs().empty() || dice.OneIn(8)) {
    step.add_outputs(absl::StrCat("w", dice.Between(0, 9999)));
    return program.add_fetch(*step.outputs().rbegin());
  }
  v1::Operand& input =
      *step.mutable_inputs(dice.Between(0, step.inputs_size() - 1));
  switch (dice.Between(0, 4)) {
    case 0:
      return Stretch(dice, position, program);
    case 1:
      return Differentiate(dice, input, position, program);
    case 2:
      return input.CopyFrom(AnyValue(dice, program));
    default:
      return Precede(
          dice,
          ops::testing::ParseStep(
              dice.Pick(std::array{
                  "flip {}", "matrix_transpose {}", "cast { dtype: $T }",
                  "negative", "index { subscripts { slice { step @-2 } } }"}),
              dice.Pick(kDtypes).dtype),
          input, position, program);
  }
}

// Changes every literal's dtype, or one extent, wherever it occurs; or else one
// literal's elements.
void Retype(ops::testing::Dice& dice,
            const std::vector<v1::Tensor*>& literals) {
  v1::Tensor& chosen = *dice.Pick(literals);
  const v1::Dtype dtype = chosen.dtype();
  if (!chosen.strings().empty() && dice.OneIn(2)) {
    std::string& text =
        *chosen.mutable_strings(dice.Between(0, chosen.strings_size() - 1));
    text = MutateText(text);
  } else if (dice.OneIn(3)) {
    chosen.set_data(MutateBytes(chosen.data()));
  } else if (chosen.shape().empty() || dice.OneIn(3)) {
    const v1::Dtype other = ops::ToProto(dice.Pick(kDtypes).dtype);
    for (v1::Tensor* literal : literals) {
      if (literal->dtype() == dtype) literal->set_dtype(other);
    }
  } else {
    const int64_t from = dice.Pick(chosen.shape());
    const int64_t to = dice.Between(0, dice.OneIn(2) ? 9 : 70);
    for (v1::Tensor* literal : literals)
      std::ranges::replace(*literal->mutable_shape(), from, to);
  }
  for (v1::Tensor* literal : literals) Refill(*literal);
}

// Names are few, so that one call often finds what another left.
bool Rename(ops::testing::Dice& dice, Message& message) {
  const auto& type = *message.GetDescriptor();
  if (type.field_count() == 0) return false;
  const FieldDescriptor* field =
      type.field(dice.Between(0, type.field_count() - 1));
  if (field->cpp_type() != FieldDescriptor::CPPTYPE_STRING) return false;
  const auto& reflection = *message.GetReflection();
  std::string name = dice.Pick(
      std::array{"", "x", "y", "$t", "f", "y0", "key", "y/key", "y/x"});
  if (field->is_repeated()) {
    reflection.AddString(&message, field, name);
    return true;
  }
  if (dice.OneIn(field->type() == FieldDescriptor::TYPE_BYTES ? 1 : 3)) {
    const std::string before = reflection.GetString(message, field);
    name = field->type() == FieldDescriptor::TYPE_BYTES ? MutateBytes(before)
                                                        : MutateText(before);
  }
  reflection.SetString(&message, field, name);
  return true;
}

}  // namespace

const std::vector<v1::Program>& ExamplePrograms() {
  static const auto& examples = *new auto([] {
    std::vector<v1::Program> programs;
    ops::testing::Runner runner;
    ops::testing::Dice dice(0);
    for (const ops::testing::Row& row : ops::testing::AllRows()) {
      Dtype dtype = dice.Pick(kDtypes).dtype;
      while (!row.Takes(dtype)) dtype = dice.Pick(kDtypes).dtype;
      programs.push_back(ProgramOf(row, dtype, runner));
      if (dtype != Dtype::kF32 && row.Takes(Dtype::kF32))
        programs.push_back(ProgramOf(row, Dtype::kF32, runner));
    }
    std::ranges::move(OnStrings(programs, runner),
                      std::back_inserter(programs));
    return programs;
  }());
  return examples;
}

void Mutate(ops::testing::Dice& dice, Message& message) {
  const std::vector<v1::Program*> programs = AllOf<v1::Program>(message);
  if (!programs.empty() && dice.OneIn(2))
    return Restructure(dice, *dice.Pick(programs));
  const std::vector<v1::Tensor*> literals = AllOf<v1::Tensor>(message);
  if (!literals.empty() && dice.OneIn(3)) return Retype(dice, literals);

  std::vector<Message*> all;
  Collect(message, all);
  Message& part = *dice.Pick(all);
  if (!Rename(dice, part)) ops::testing::Scramble(dice, part);
  if (auto* literal = DynamicCastMessage<v1::Tensor>(&part);
      literal && !dice.OneIn(4))
    Refill(*literal);
}

}  // namespace tensord::fuzz
