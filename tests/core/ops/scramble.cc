#include "tests/core/ops/scramble.h"

#include <array>
#include <limits>
#include <string>

#include "absl/log/log.h"
#include "google/protobuf/descriptor.h"
#include "tensord/v1/ops.pb.h"

namespace tensord::ops::testing {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

template <typename T>
T Integer(Dice& dice) {
  using Limits = std::numeric_limits<T>;
  if (!dice.OneIn(3)) return dice.Between(-3, 5);
  return dice.Pick(std::array<T, 8>{
      Limits::min(), Limits::min() + 1, Limits::max(), Limits::max() - 1,
      Limits::max() / 2 + 1, T{1} << Limits::digits / 2, 32, 100'003});
}

double Float(Dice& dice) {
  return dice.Pick(std::array<double, 10>{0, 1, -1, 0.5, 2, 1e19, -1e308,
                                          5e-324, kInfinity, kNan});
}

// Sets the field, or adds an entry to it.
void Fill(Dice& dice, Message& message, const FieldDescriptor* field) {
  using R = google::protobuf::Reflection;
  const R& reflection = *message.GetReflection();
  const auto put = [&](auto set, auto add, auto value) {
    (reflection.*(field->is_repeated() ? add : set))(&message, field, value);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return put(&R::SetInt32, &R::AddInt32, Integer<int32_t>(dice));
    case FieldDescriptor::CPPTYPE_INT64:
      return put(&R::SetInt64, &R::AddInt64, Integer<int64_t>(dice));
    case FieldDescriptor::CPPTYPE_UINT32:
      return put(&R::SetUInt32, &R::AddUInt32, Integer<uint32_t>(dice));
    case FieldDescriptor::CPPTYPE_UINT64:
      return put(&R::SetUInt64, &R::AddUInt64, Integer<uint64_t>(dice));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return put(&R::SetDouble, &R::AddDouble, Float(dice));
    case FieldDescriptor::CPPTYPE_BOOL:
      return put(&R::SetBool, &R::AddBool, dice.OneIn(2));
    case FieldDescriptor::CPPTYPE_ENUM:
      return put(&R::SetEnumValue, &R::AddEnumValue,
                 dice.OneIn(8)
                     ? Integer<int32_t>(dice)
                     : dice.Between(0, field->enum_type()->value_count()));
    case FieldDescriptor::CPPTYPE_STRING: {
      std::string text;
      while (!dice.OneIn(5)) {
        text += dice.Pick(
            std::array{"i", "j", "k", "ij", ",", "->", "...", ".", "\n"});
      }
      if (field->is_repeated())
        return reflection.AddString(&message, field, text);
      return reflection.SetString(&message, field, text);
    }
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return Scramble(dice, field->is_repeated()
                                ? *reflection.AddMessage(&message, field)
                                : *reflection.MutableMessage(&message, field));
    default:
      LOG(FATAL) << "nothing fills fields like " << field->full_name();
  }
}

}  // namespace

void Scramble(Dice& dice, Message& message) {
  const auto& type = *message.GetDescriptor();
  const auto& reflection = *message.GetReflection();
  if (type.field_count() == 0) return;
  const FieldDescriptor* field =
      type.field(dice.Between(0, type.field_count() - 1));
  // A local's name is nearly always undefined, which ends the check early.
  if (&type == v1::Integer::descriptor() && !dice.OneIn(16))
    field = type.field(0);
  if (dice.OneIn(8)) return reflection.ClearField(&message, field);
  int64_t count = 1;
  if (field->is_repeated()) {
    const int size = reflection.FieldSize(message, field);
    if (size > 0 && dice.OneIn(2)) {
      reflection.SwapElements(&message, field, dice.Between(0, size - 1),
                              size - 1);
      reflection.RemoveLast(&message, field);
    } else {
      count = dice.Pick(Ints{1, 1, 1, 2, 3, 31, 70});
    }
  }
  for (; count > 0; --count) Fill(dice, message, field);
}

}  // namespace tensord::ops::testing
