#include "core/language/call.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/language/table_calls.h"
#include "core/ops/wire.h"
#include "google/protobuf/message.h"

namespace tensord::language {
namespace {

namespace pb = google::protobuf;

// The focus of a None that stands for an argument left out.
constexpr int kLeftOut = -1;

// The items of nested sequences, or the value alone.
void Flatten(const Value& value, std::vector<const Value*>& items) {
  if (!value.IsSequence()) return items.push_back(&value);
  for (const Value& item : value.items) Flatten(item, items);
}

template <typename T>
absl::StatusOr<T> ToInteger(const Value& value) {
  if (!value.IsInteger()) return value.Expected("an integer");
  if (value.number.integer < std::numeric_limits<T>::min() ||
      value.number.integer > std::numeric_limits<T>::max()) {
    return ErrorAt(value.focus, "this integer is out of range");
  }
  return static_cast<T>(value.number.integer);
}

absl::StatusOr<const pb::EnumValueDescriptor*> ToChoice(
    const Value& value, const pb::EnumDescriptor& choices) {
  if (&choices == v1::Dtype_descriptor()) {
    ABSL_ASSIGN_OR_RETURN(const Dtype dtype, ToDtype(value));
    return choices.FindValueByNumber(ops::ToProto(dtype));
  }
  const std::string typed = value.kind == Value::kNumber
                                ? absl::StrCat(value.number.real)
                                : std::string(value.text);
  std::vector<std::string> names;
  for (int i = 1; i < choices.value_count(); ++i) {
    if (names.emplace_back(ChoiceName(*choices.value(i))) == typed)
      return choices.value(i);
  }
  return value.Expected(absl::StrCat("one of ", absl::StrJoin(names, ", ")));
}

// Sets the fields of an op's message from values.
class FieldSetter {
 public:
  FieldSetter(Draft& draft, const Node& node) : draft_(draft), node_(node) {}

  absl::Status Set(const Value& value, const pb::FieldDescriptor& field,
                   pb::Message& message) {
    if (value.kind == Value::kNone) return absl::OkStatus();
    if (!field.is_repeated()) return SetOne(value, field, message);
    std::vector<const Value*> items;
    Flatten(value, items);
    for (const Value* item : items)
      ABSL_RETURN_IF_ERROR(SetOne(*item, field, message));
    return absl::OkStatus();
  }

  absl::Status SetInteger(const Value& value, v1::Integer& integer) {
    if (value.IsTensor()) {
      ABSL_ASSIGN_OR_RETURN(const Value local, draft_.ToLocal(value, node_));
      integer.set_local(local.text);
    } else {
      ABSL_ASSIGN_OR_RETURN(const int64_t constant, ToInteger<int64_t>(value));
      integer.set_value(constant);
    }
    return absl::OkStatus();
  }

 private:
  // Sets a singular field, or adds to a repeated one of messages or numbers.
  absl::Status SetOne(const Value& value, const pb::FieldDescriptor& field,
                      pb::Message& message) {
    const pb::Reflection& reflection = *message.GetReflection();
    switch (field.cpp_type()) {
      case pb::FieldDescriptor::CPPTYPE_MESSAGE:
        return SetMessage(value,
                          field.is_repeated()
                              ? *reflection.AddMessage(&message, &field)
                              : *reflection.MutableMessage(&message, &field));
      case pb::FieldDescriptor::CPPTYPE_INT32: {
        ABSL_ASSIGN_OR_RETURN(const int32_t integer, ToInteger<int32_t>(value));
        field.is_repeated() ? reflection.AddInt32(&message, &field, integer)
                            : reflection.SetInt32(&message, &field, integer);
        return absl::OkStatus();
      }
      case pb::FieldDescriptor::CPPTYPE_INT64: {
        ABSL_ASSIGN_OR_RETURN(const int64_t integer, ToInteger<int64_t>(value));
        reflection.SetInt64(&message, &field, integer);
        return absl::OkStatus();
      }
      case pb::FieldDescriptor::CPPTYPE_ENUM: {
        ABSL_ASSIGN_OR_RETURN(const auto* choice,
                              ToChoice(value, *field.enum_type()));
        reflection.SetEnum(&message, &field, choice);
        return absl::OkStatus();
      }
      case pb::FieldDescriptor::CPPTYPE_BOOL:
        if (value.kind != Value::kNumber ||
            value.number.kind > NumberKind::kInteger) {
          return value.Expected("True or False");
        }
        reflection.SetBool(&message, &field, value.number.integer != 0);
        return absl::OkStatus();
      case pb::FieldDescriptor::CPPTYPE_DOUBLE:
        if (value.kind != Value::kNumber ||
            value.number.kind == NumberKind::kComplex) {
          return value.Expected("a real number");
        }
        field.is_repeated()
            ? reflection.AddDouble(&message, &field, value.number.real)
            : reflection.SetDouble(&message, &field, value.number.real);
        return absl::OkStatus();
      case pb::FieldDescriptor::CPPTYPE_STRING:
        if (value.kind != Value::kString) return value.Expected("a string");
        field.is_repeated()
            ? reflection.AddString(&message, &field, std::string(value.text))
            : reflection.SetString(&message, &field, std::string(value.text));
        return absl::OkStatus();
      default:
        return Unsupported(value);
    }
  }

  absl::Status SetMessage(const Value& value, pb::Message& message) {
    if (auto* integer = pb::DynamicCastMessage<v1::Integer>(&message))
      return SetInteger(value, *integer);
    if (auto* scalar = pb::DynamicCastMessage<v1::Scalar>(&message)) {
      return WriteScalar(value, *scalar);
    }
    // A wrapper of one list, such as Axes.
    const pb::Descriptor& type = *message.GetDescriptor();
    return type.field_count() == 1 ? Set(value, *type.field(0), message)
                                   : Unsupported(value);
  }

  static absl::Status Unsupported(const Value& value) {
    return ErrorAt(value.focus, "a text cannot set a field of this type");
  }

  Draft& draft_;
  const Node& node_;
};

// Sets a field, in the few cases where Python's keyword covers more than one.
absl::Status SetParameter(FieldSetter& setter, const Parameter& parameter,
                          const Value& value, pb::Message& message) {
  const auto field = [&](std::string_view name) {
    return message.GetDescriptor()->FindFieldByName(name);
  };
  if (value.kind == Value::kNone && value.focus != kLeftOut &&
      field("flatten")) {
    message.GetReflection()->SetBool(&message, field("flatten"), true);
  }
  if (value.IsSequence() && value.items.size() == 2 && field("x1_axes")) {
    ABSL_RETURN_IF_ERROR(
        setter.Set(value.items[0], *field("x1_axes"), message));
    ABSL_RETURN_IF_ERROR(
        setter.Set(value.items[1], *field("x2_axes"), message));
    // Two empty lists pair no axes, rather than the default two.
    const bool listed =
        message.GetReflection()->FieldSize(message, field("x1_axes")) > 0;
    return setter.Set(listed ? Value() : IntegerValue(0, value.focus),
                      *parameter.field, message);
  }
  if (parameter.name == "padding" && field("same_padding") &&
      (value.text == "same" || value.text == "valid")) {
    message.GetReflection()->SetBool(&message, field("same_padding"),
                                     value.text == "same");
    return absl::OkStatus();
  }
  if (parameter.name == "seed" && ToInteger<uint64_t>(value).ok()) {
    const auto bits = static_cast<int64_t>(*ToInteger<uint64_t>(value));
    return setter.Set(IntegerValue(bits, value.focus), *parameter.field,
                      message);
  }
  return setter.Set(value, *parameter.field, message);
}

// The number of results of an op that gives a tuple of no fixed length.
absl::StatusOr<std::optional<int64_t>> CountResults(
    Draft& draft, const v1::Step& step, const Function& function,
    absl::Span<const Value> inputs, const Node& call) {
  if (step.has_meshgrid() || function.name == "broadcast_arrays")
    return inputs.size();
  if (step.has_gradient() && inputs.size() > 2) return inputs.size() - 1;
  if (step.has_guard()) return 0;
  if (!step.has_nonzero() && !step.has_unstack()) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const TensorType type,
                        draft.RequireType(inputs[0], call));
  const int rank = type.rank();
  if (step.has_nonzero()) return rank;
  const int axis = step.unstack().axis();
  if (axis < -rank || axis >= rank) return 0;  // The op will say so.
  const int64_t extent = type.shape[axis < 0 ? axis + rank : axis];
  if (extent == kUnknownExtent) {
    return ErrorAt(call.focus, "the number of results depends on data");
  }
  return extent;
}

absl::Status AddSubscripts(Draft& draft, const Value& subscripts,
                           const Node& node,
                           pb::RepeatedPtrField<v1::Subscript>& out,
                           std::vector<Value>& inputs) {
  FieldSetter setter(draft, node);
  for (const Value& item : subscripts.kind == Value::kTuple
                               ? absl::MakeConstSpan(subscripts.items)
                               : absl::MakeConstSpan(&subscripts, 1)) {
    v1::Subscript& subscript = *out.Add();
    if (item.kind == Value::kNone) {
      subscript.mutable_new_axis();
    } else if (item.kind == Value::kEllipsis) {
      subscript.mutable_ellipsis();
    } else if (item.kind == Value::kSlice) {
      v1::Slice& slice = *subscript.mutable_slice();
      for (int i = 0; i < 3; ++i) {
        ABSL_RETURN_IF_ERROR(setter.Set(
            item.items[i], *v1::Slice::descriptor()->field(i), slice));
      }
    } else if (item.kind == Value::kNumber &&
               item.number.kind != NumberKind::kBool) {
      ABSL_RETURN_IF_ERROR(setter.SetInteger(item, *subscript.mutable_at()));
    } else if (item.IsSequence() && item.items.empty()) {
      subscript.mutable_tensor();
      ABSL_ASSIGN_OR_RETURN(inputs.emplace_back(),
                            draft.AddConstant(item, Dtype::kI64, node));
    } else {
      subscript.mutable_tensor();
      inputs.push_back(item);
    }
  }
  return absl::OkStatus();
}

// Gives a list of numbers the integer dtype of the tensor that it goes into. As
// f64, a list such as [1.0, 2 ** 53 + 1] would be rounded. An empty list goes
// into strings, too.
absl::StatusOr<Value> FitInto(Draft& draft, const Value& target,
                              const Value& values, const Node& node) {
  if (!target.IsTensor() || !values.IsSequence() || !values.IsConstant()) {
    return values;
  }
  ABSL_ASSIGN_OR_RETURN(const auto type, draft.TypeOf(target, node));
  if (!type) return values;
  const bool no_strings = IsString(type->dtype) && values.items.empty();
  if (!IsInteger(type->dtype) && !no_strings) return values;
  return draft.AddConstant(values, type->dtype, node);
}

// Such as "search(q, k)", quoted.
std::string SignatureOf(const program::StoredProgram& program) {
  return Quote(absl::StrCat(
      program.name(), "(",
      absl::StrJoin(program.definition().parameters(), ", ",
                    [](std::string* text, const v1::Declaration& parameter) {
                      *text += parameter.name();
                    }),
      ")"));
}

}  // namespace

absl::StatusOr<std::vector<Value>> Bind(const Function& function,
                                        std::vector<Argument> arguments,
                                        const Node& call) {
  const std::vector<Parameter>& parameters = function.parameters;
  std::vector<Value> values;
  values.reserve(parameters.size());
  for (const Parameter& parameter : parameters) {
    const bool many = parameter.kind == Parameter::kAnyInputs ||
                      parameter.kind == Parameter::kNamedInputs;
    values.push_back({many ? Value::kTuple : Value::kNone, kLeftOut});
  }
  const bool takes_any_keyword =
      !parameters.empty() && parameters.back().kind == Parameter::kNamedInputs;
  const size_t named = parameters.size() - (takes_any_keyword ? 1 : 0);
  size_t next = 0;
  bool keywords_began = false;
  for (Argument& argument : arguments) {
    if (argument.keyword.empty()) {
      if (keywords_began)
        return ErrorAt(argument.value.focus,
                       "a positional argument follows a keyword");
      if (next == named) {
        return ErrorAt(argument.value.focus, "too many arguments for ",
                       function.signature);
      }
      if (parameters[next].kind == Parameter::kAnyInputs) {
        values[next].items.push_back(std::move(argument.value));
      } else {
        values[next++] = std::move(argument.value);
      }
      continue;
    }
    keywords_began = true;
    const size_t at =
        std::ranges::find(parameters, argument.keyword, &Parameter::name) -
        parameters.begin();
    // So a column can be called `name`.
    if (takes_any_keyword && (at >= named || at < next)) {
      argument.value.label = argument.keyword;
      values.back().items.push_back(std::move(argument.value));
      continue;
    }
    if (at == parameters.size() ||
        parameters[at].kind == Parameter::kAnyInputs) {
      return ErrorAt(argument.keyword_focus,
                     NoSuchKeyword(function, argument.keyword));
    }
    if (values[at].focus != kLeftOut) {
      return ErrorAt(argument.keyword_focus, Quote(argument.keyword),
                     " is given twice");
    }
    values[at] = std::move(argument.value);
  }
  // An optional input can be left out only from the end.
  bool later_input = false;
  for (int i = static_cast<int>(named) - 1; i >= 0; --i) {
    const bool is_field = parameters[i].kind == Parameter::kField;
    if (is_field && !parameters[i].required) continue;
    if (values[i].kind != Value::kNone) {
      later_input = later_input || !is_field;
    } else if (parameters[i].kind != Parameter::kOptionalInput || later_input) {
      return ErrorAt(call.focus, function.signature, " needs ",
                     Quote(parameters[i].name));
    }
  }
  return values;
}

absl::StatusOr<Value> AddCall(Draft& draft, const Function& function,
                              std::vector<Argument> arguments, const Node& call,
                              bool weak) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> values,
                        Bind(function, std::move(arguments), call));
  v1::Step& step = draft.NewStep();
  step.set_weak(weak);
  pb::Message& message =
      *step.GetReflection()->MutableMessage(&step, function.op);
  if (function.member != nullptr) {
    message.GetReflection()->SetEnum(&message, function.family,
                                     function.member);
  }
  FieldSetter setter(draft, call);
  std::vector<Value> inputs;
  inputs.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Parameter& parameter = function.parameters[i];
    Value& value = values[i];
    if (parameter.kind == Parameter::kField) {
      ABSL_RETURN_IF_ERROR(SetParameter(setter, parameter, value, message));
    } else if (parameter.kind == Parameter::kInputList ||
               parameter.kind == Parameter::kAnyInputs) {
      if (!value.IsSequence()) return value.Expected("a list of tensors");
      inputs.insert(inputs.end(), value.items.begin(), value.items.end());
    } else if (parameter.kind == Parameter::kNamedInputs) {
      for (const Value& item : value.items) {
        message.GetReflection()->AddString(&message, parameter.field,
                                           std::string(item.label));
        inputs.push_back(item);
      }
    } else if (value.kind != Value::kNone) {
      inputs.push_back(std::move(value));
    }
  }

  if (step.has_table()) {
    return AddTableCall(draft, function, step, inputs, call);
  }
  if (step.has_append() || step.has_scatter_add() || step.has_scatter_min() ||
      step.has_scatter_max()) {  // The values come last.
    ABSL_ASSIGN_OR_RETURN(inputs.back(),
                          FitInto(draft, inputs[0], inputs.back(), call));
  }

  ABSL_ASSIGN_OR_RETURN(std::optional<int64_t> count,
                        CountResults(draft, step, function, inputs, call));
  if (!function.results.empty()) count = function.results.size();
  if (!count) return draft.AddStep(step, inputs, call);
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> results,
                        draft.AddStep(step, inputs, *count, call));
  for (size_t i = 0; i < function.results.size(); ++i)
    results[i].label = function.results[i];
  return draft.MakeSequence(Value::kTuple, std::move(results), call.focus);
}

absl::StatusOr<Value> AddProgramCall(Draft& draft,
                                     const program::StoredProgram& callee,
                                     std::vector<Argument> arguments,
                                     const Node& call) {
  const v1::Definition& definition = callee.definition();
  const std::string signature = SignatureOf(callee);
  Function function = {.signature = signature};
  for (const v1::Declaration& parameter : definition.parameters())
    function.parameters.push_back({Parameter::kInput, parameter.name()});
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> inputs,
                        Bind(function, std::move(arguments), call));
  for (int i = 0; i < inputs.size(); ++i) {
    const auto dtype = ops::AnyDtypeFromProto(definition.parameters(i).dtype());
    if (!dtype.ok() || !inputs[i].IsConstant()) continue;
    ABSL_ASSIGN_OR_RETURN(inputs[i],
                          draft.AddConstant(inputs[i], *dtype, call));
  }
  v1::Step& step = draft.NewStep();
  step.mutable_call()->set_program(callee.name());
  ABSL_ASSIGN_OR_RETURN(
      std::vector<Value> results,
      draft.AddStep(step, inputs, definition.results_size(), call));
  if (results.size() == 1) return results[0];
  for (int i = 0; i < results.size(); ++i)
    results[i].label = definition.results(i).name();
  return draft.MakeSequence(Value::kTuple, std::move(results), call.focus);
}

absl::StatusOr<Value> AddIndex(Draft& draft, const Value& x,
                               const Value& subscripts, const Node& node) {
  v1::Step& step = draft.NewStep();
  std::vector<Value> inputs = {x};
  ABSL_RETURN_IF_ERROR(
      AddSubscripts(draft, subscripts, node,
                    *step.mutable_index()->mutable_subscripts(), inputs));
  return draft.AddStep(step, inputs, node);
}

absl::StatusOr<Value> AddWrite(Draft& draft, const Value& x,
                               const Value& subscripts, const Value& values,
                               const Node& node) {
  v1::Step& step = draft.NewStep();
  ABSL_ASSIGN_OR_RETURN(const Value fitted, FitInto(draft, x, values, node));
  std::vector<Value> inputs = {x, fitted};
  ABSL_RETURN_IF_ERROR(
      AddSubscripts(draft, subscripts, node,
                    *step.mutable_write()->mutable_subscripts(), inputs));
  return draft.AddStep(step, inputs, node);
}

}  // namespace tensord::language
