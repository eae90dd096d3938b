#include "core/language/evaluator.h"

#include <algorithm>
#include <numbers>
#include <utility>

#include "core/language/names.h"

namespace tensord::language {
namespace {

constexpr std::pair<std::string_view, std::string_view> kBinaryFunctions[] = {
    {"+", "add"},
    {"-", "subtract"},
    {"*", "multiply"},
    {"/", "divide"},
    {"//", "floor_divide"},
    {"%", "remainder"},
    {"**", "pow"},
    {"@", "matmul"},
    {"&", "bitwise_and"},
    {"|", "bitwise_or"},
    {"^", "bitwise_xor"},
    {"<<", "bitwise_left_shift"},
    {">>", "bitwise_right_shift"},
    {"==", "equal"},
    {"!=", "not_equal"},
    {"<", "less"},
    {"<=", "less_equal"},
    {">", "greater"},
    {">=", "greater_equal"},
    {"and", "logical_and"},
    {"or", "logical_or"}};

// For Draft::Spend: looking at one step or name.
constexpr int64_t kVisitBytes = 16;

// Python's `tuple * times`.
absl::StatusOr<Value> Repeat(Draft& draft, const Value& tuple,
                             const Value& times) {
  if (!times.IsInteger())
    return times.Expected("a constant to repeat the tuple by");
  if (tuple.items.empty()) return tuple;
  const auto count = static_cast<int64_t>(
      std::clamp<absl::int128>(times.number.integer, 0, kMaxExpansionBytes));
  ABSL_RETURN_IF_ERROR(draft.Spend(count * tuple.item_bytes, tuple.focus));
  std::vector<Value> items;
  for (int64_t i = 0; i < count; ++i) {
    items.insert(items.end(), tuple.items.begin(), tuple.items.end());
  }
  return draft.MakeSequence(Value::kTuple, std::move(items), tuple.focus);
}

// One of a call's results, by its name. Null if `x` has none such.
const Value* FindResult(const Value& x, std::string_view name) {
  const auto found = std::ranges::find(x.items, name, &Value::label);
  return found == x.items.end() ? nullptr : &*found;
}

// Python's indexing of a tuple, such as a shape.
absl::StatusOr<Value> IndexTuple(Draft& draft, const Value& tuple,
                                 const Value& subscript) {
  const int64_t size = tuple.items.size();
  const auto position = [&](const Value& index) {
    const absl::int128 at = index.number.integer;
    return static_cast<int64_t>(
        std::clamp<absl::int128>(at < 0 ? at + size : at, -1, size));
  };
  if (subscript.IsInteger()) {
    const int64_t at = position(subscript);
    if (at >= 0 && at < size) return tuple.items[at];
    return ErrorAt(subscript.focus, "the tuple has ", Counted(size, "item"));
  }
  if (subscript.kind != Value::kSlice ||
      subscript.items[2].kind != Value::kNone) {
    return subscript.Expected("an integer, or a slice without a step");
  }
  int64_t bounds[] = {0, size};
  for (int i = 0; i < 2; ++i) {
    if (subscript.items[i].kind == Value::kNone) continue;
    if (!subscript.items[i].IsInteger())
      return subscript.items[i].Expected("an integer");
    bounds[i] = std::max<int64_t>(position(subscript.items[i]), 0);
  }
  std::vector<Value> part;
  for (int64_t i = bounds[0]; i < bounds[1]; ++i)
    part.push_back(tuple.items[i]);
  return draft.MakeSequence(Value::kTuple, std::move(part), tuple.focus);
}

}  // namespace

bool Scope::IsTemporary(const Node& node) const {
  return node.kind == Node::kName &&
         (node.text.starts_with('_') || temporaries.contains(node.text));
}

std::optional<std::string_view> Scope::StoredName(const Node& node) const {
  return IsTemporary(node) ? std::nullopt : language::StoredName(node);
}

absl::StatusOr<Value> Evaluator::Evaluate(const Node& node) {
  if (const auto name = scope_.StoredName(node)) return Stored(*name, node);
  switch (node.kind) {
    case Node::kNumber:
      return ParseNumber(node.text, node.focus);
    case Node::kString:
      return Value{
          .kind = Value::kString, .focus = node.focus, .text = node.text};
    case Node::kName:
      return Name(node);
    case Node::kList:
      return Sequence(Value::kList, node);
    case Node::kTuple:
      return Sequence(Value::kTuple, node);
    case Node::kSlice:
      return Sequence(Value::kSlice, node);
    case Node::kUnary:
      return Unary(node);
    case Node::kAttribute:
      return Attribute(node);
    case Node::kSubscript:
      return Subscript(node);
    case Node::kCall:
      return Call(node);
    case Node::kKeyword:
      return Evaluate(node.children[0]);
    case Node::kBinary:
      break;
  }
  ABSL_ASSIGN_OR_RETURN(const Value left, Evaluate(node.children[0]));
  ABSL_ASSIGN_OR_RETURN(const Value right, Evaluate(node.children[1]));
  return Binary(left, right, node);
}

absl::StatusOr<Value> Evaluator::Name(const Node& node) {
  const auto found = scope_.temporaries.find(node.text);
  if (found == scope_.temporaries.end()) {
    if (auto constant = Constant(node.text, node.focus)) return *constant;
    // A filter has no temporaries, so `_id` is a column.
    if (draft_.source().dialect() == Dialect::kFilter) {
      return Stored(node.text, node);
    }
    return ErrorAt(node.focus, Quote(node.text),
                   " has no value yet; for a stored tensor, write t[",
                   Quote(node.text), "]");
  }
  ABSL_RETURN_IF_ERROR(draft_.Spend(found->second.bytes(), node.focus));
  Value value = found->second;
  value.focus = node.focus;
  return value;
}

absl::StatusOr<Value> Evaluator::Stored(std::string_view name,
                                        const Node& node) {
  const auto found = scope_.written.find(name);
  if (found == scope_.written.end()) return draft_.ReadStored(name, node);
  Value value = found->second;
  value.focus = node.extent.begin;
  if (value.kind == Value::kNone)
    return ErrorAt(value.focus, Quote(name), " has been deleted");
  return value;
}

absl::StatusOr<Value> Evaluator::Sequence(Value::Kind kind, const Node& node) {
  std::vector<Value> items;
  items.reserve(node.children.size());
  for (const Node& child : node.children) {
    ABSL_ASSIGN_OR_RETURN(items.emplace_back(), Evaluate(child));
    items.back().label = {};
  }
  return draft_.MakeSequence(kind, std::move(items), node.focus);
}

absl::StatusOr<Value> Evaluator::Apply(std::string_view function,
                                       absl::Span<const Value> values,
                                       const Node& node, bool weak) {
  std::vector<Argument> arguments;
  arguments.reserve(values.size());
  for (const Value& value : values) arguments.push_back({value});
  return AddCall(draft_, *FindFunction(function), std::move(arguments), node,
                 weak);
}

// As in Python, an operator on numbers gives a number.
absl::StatusOr<Value> Evaluator::Operate(std::string_view function,
                                         absl::Span<const Value> operands,
                                         const Node& node) {
  const auto is_number = [](const Value& operand) {
    return operand.kind == Value::kNumber || operand.may_be_weak;
  };
  return Apply(
      function, operands, node,
      function != "matmul" && std::ranges::all_of(operands, is_number));
}

absl::StatusOr<Value> Evaluator::Unary(const Node& node) {
  ABSL_ASSIGN_OR_RETURN(Value operand, Evaluate(node.children[0]));
  if (node.text == "not") return Operate("logical_not", {operand}, node);
  if (node.text == "~") {
    if (operand.IsInteger())
      return IntegerValue(~operand.number.integer, node.focus);
    return Operate("bitwise_invert", {operand}, node);
  }
  if (operand.kind != Value::kNumber)
    return Operate(node.text == "-" ? "negative" : "positive", {operand}, node);
  const int sign = node.text == "-" ? -1 : 1;
  const Number& number = operand.number;
  if (number.kind <= NumberKind::kInteger)
    return IntegerValue(sign * number.integer, node.focus);
  return Value{Value::kNumber,
               node.focus,
               {0, sign * number.real,
                number.kind == NumberKind::kComplex ? sign * number.imag : 0,
                number.kind}};
}

absl::StatusOr<Value> Evaluator::Binary(const Value& left, const Value& right,
                                        const Node& node) {
  if (left.kind == Value::kNumber && right.kind == Value::kNumber) {
    ABSL_ASSIGN_OR_RETURN(
        const std::optional<Number> folded,
        Fold(node.text, left.number, right.number, node.focus));
    if (folded) return Value{Value::kNumber, node.extent.begin, *folded};
  }
  if (node.text == "+" && left.kind == Value::kTuple &&
      right.kind == Value::kTuple) {
    std::vector<Value> items = left.items;
    items.insert(items.end(), right.items.begin(), right.items.end());
    return draft_.MakeSequence(Value::kTuple, std::move(items), left.focus);
  }
  const auto repeats = [&](const Value& tuple, const Value& times) {
    return node.text == "*" && tuple.kind == Value::kTuple &&
           (times.IsInteger() || times.may_be_weak);
  };
  if (repeats(left, right)) return Repeat(draft_, left, right);
  if (repeats(right, left)) return Repeat(draft_, right, left);
  const auto* entry = std::ranges::find_if(
      kBinaryFunctions,
      [&](const auto& pair) { return pair.first == node.text; });
  return Operate(entry->second, {left, right}, node);
}

absl::StatusOr<Value> Evaluator::ShapeOf(const Value& x, const Node& node) {
  ABSL_ASSIGN_OR_RETURN(const TensorType type, draft_.RequireType(x, node));
  std::vector<Value> extents;
  for (int axis = 0; axis < type.rank(); ++axis) {
    ABSL_ASSIGN_OR_RETURN(extents.emplace_back(),
                          Size(x, IntegerValue(axis, node.focus), node));
  }
  return draft_.MakeSequence(Value::kTuple, std::move(extents), node.focus);
}

// An extent, or for None the number of elements: a constant if it is known, and
// else a step that is just as weak.
absl::StatusOr<Value> Evaluator::Size(const Value& x, const Value& axis,
                                      const Node& node) {
  ABSL_ASSIGN_OR_RETURN(const auto type, draft_.TypeOf(x, node));
  int64_t size = kUnknownExtent;
  if (type && axis.kind == Value::kNone) {
    if (type->exact()) size = type->count();
  } else if (type) {
    const absl::int128 at = axis.number.integer;
    if (at < -type->rank() || at >= type->rank()) {
      return ErrorAt(axis.focus, "a tensor of rank ", type->rank(),
                     " has no axis ", at);
    }
    size = type->shape[static_cast<int>(at < 0 ? at + type->rank() : at)];
  }
  if (size != kUnknownExtent) return IntegerValue(size, node.focus);
  return Apply("size", {x, axis}, node, /*weak=*/true);
}

absl::StatusOr<Value> Evaluator::Attribute(const Node& node) {
  const std::string& name = node.text;
  // As in `np.pi` and `td.float32`.
  if (node.children[0].kind == Node::kName && DottedName(node) == name) {
    if (auto constant = Constant(name, node.focus)) return *std::move(constant);
    if (name == "e") return NumberValue(Scalar(std::numbers::e), node.focus);
    if (DtypeNamed(name))
      return Value{.kind = Value::kString, .focus = node.focus, .text = name};
  }
  ABSL_ASSIGN_OR_RETURN(const Value x, Evaluate(node.children[0]));
  if (const Value* result = FindResult(x, name)) return *result;
  if (name == "T") return Apply("permute_dims", {x}, node);
  if (name == "mT") return Apply("matrix_transpose", {x}, node);
  if (name == "real" || name == "imag") return Apply(name, {x}, node);
  if (name == "shape") return ShapeOf(x, node);
  if (name == "size") return Size(x, {Value::kNone, node.focus}, node);
  if (name == "ndim" || name == "dtype") {
    ABSL_ASSIGN_OR_RETURN(const TensorType type, draft_.RequireType(x, node));
    if (name == "ndim") return IntegerValue(type.rank(), node.focus);
    return Value{.kind = Value::kString,
                 .focus = node.focus,
                 .text = NameOf(type.dtype)};
  }
  const std::optional<std::string> dotted = DottedName(node);
  return ErrorAt(node.focus, "there is no attribute ", Quote(name),
                 dotted && dotted != name && x.kind == Value::kStored
                     ? absl::StrCat("; for a name with dots, write t[",
                                    Quote(*dotted), "]")
                     : "");
}

absl::StatusOr<Value> Evaluator::Subscript(const Node& node) {
  // One extent can be had without knowing the rank.
  const Node& left = node.children[0];
  const bool of_shape = left.kind == Node::kAttribute && left.text == "shape";
  ABSL_ASSIGN_OR_RETURN(Value x, Evaluate(of_shape ? left.children[0] : left));
  ABSL_ASSIGN_OR_RETURN(const Value subscripts, Evaluate(node.children[1]));
  if (of_shape) {
    if (const Value* result = FindResult(x, "shape"))
      return AddIndex(draft_, *result, subscripts, node);
    if (subscripts.IsInteger()) return Size(x, subscripts, node);
    ABSL_ASSIGN_OR_RETURN(x, ShapeOf(x, left));
  }
  if (x.kind == Value::kTuple ||
      (x.kind == Value::kList && subscripts.IsInteger())) {
    return IndexTuple(draft_, x, subscripts);
  }
  return AddIndex(draft_, x, subscripts, node);
}

absl::StatusOr<Value> Evaluator::Call(const Node& node) {
  const Node& callee = node.children[0];
  std::vector<Argument> arguments;
  std::optional<std::string> name = FunctionName(node);
  if (!name && callee.kind == Node::kAttribute) {
    // A method: `x.sum(axis=0)` is `sum(x, axis=0)`.
    name = callee.text;
    ABSL_ASSIGN_OR_RETURN(arguments.emplace_back().value,
                          Evaluate(callee.children[0]));
  }
  if (!name) return ErrorAt(node.focus, "only a function can be called");
  const Function* function = FindFunction(*name);
  if (!function && name != "asarray" && name != "len") {
    return ErrorAt(arguments.empty() ? callee.extent.begin : callee.focus,
                   NoSuchFunction(*name));
  }
  for (const Node& child : absl::MakeSpan(node.children).subspan(1)) {
    if (name == "gradient" && !arguments.empty() &&
        !scope_.IsTemporary(child) && !scope_.StoredName(child)) {
      // It would be computed anew, so nothing would depend on it.
      return ErrorAt(child.extent.begin,
                     "a gradient is taken with respect to a name; assign this "
                     "to one, and use that in the first argument");
    }
    ABSL_ASSIGN_OR_RETURN(Value value, Evaluate(child));
    arguments.push_back(
        {std::move(value),
         child.kind == Node::kKeyword ? child.text : std::string_view(),
         child.focus});
  }
  if (name == "asarray") return AsArray(std::move(arguments), node);
  if (name == "len") return Length(std::move(arguments), node);
  if (name == "call") return CallProgram(std::move(arguments), node);
  if (name == "full") return Full(std::move(arguments), node);
  if (name == "clip") return Clip(std::move(arguments), node);
  return AddCall(draft_, *function, std::move(arguments), node);
}

absl::StatusOr<Value> Evaluator::CallProgram(std::vector<Argument> arguments,
                                             const Node& node) {
  const Node* name = CalledProgram(node);
  if (name == nullptr) {
    return ErrorAt(
        node.focus,
        R"(call needs a program's name first, as in call("search", q))");
  }
  const auto callee = find_(name->text);
  if (callee == nullptr)
    return WithOffset(program::ProgramNotFound(name->text), name->focus);
  ABSL_RETURN_IF_ERROR(CheckNothingIsMissed(callee, node));
  arguments.erase(arguments.begin());
  return AddProgramCall(draft_, *callee, std::move(arguments), node);
}

// A call reads the snapshot. CheckWriteOrder refuses to let it miss a write,
// but the steps have only the last write of each name.
absl::Status Evaluator::CheckNothingIsMissed(
    const std::shared_ptr<const program::StoredProgram>& callee,
    const Node& node) {
  if (scope_.written.empty()) return absl::OkStatus();
  const auto linkage = program::Linkage::Survey(callee, find_);
  // Those errors are for whoever links the caller.
  if (!linkage.ok())
    return draft_.Spend(kVisitBytes * program::kMaxSteps, node.focus);
  ABSL_RETURN_IF_ERROR(draft_.Spend(
      kVisitBytes *
          (linkage->step_count + linkage->reads.size() + scope_.written.size()),
      node.focus));
  for (const auto& [name, value] : scope_.written) {
    if (std::ranges::binary_search(linkage->reads, name)) {
      return WithOffset(
          Error(Reason::kUnseenWrite, Quote(callee->name()), " reads ",
                Quote(name),
                ", and would not see that an earlier statement changes "
                "it; pass the value as an argument"),
          node.focus);
    }
    // The callee may later be replaced by one that reads the name.
    if (value.kind == Value::kNone && !draft_.knows_types()) {
      return ErrorAt(node.focus, "a stored program must delete ", Quote(name),
                     " after its calls, which would not see that");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Value> Evaluator::AsArray(std::vector<Argument> arguments,
                                         const Node& node) {
  const Function asarray = {
      .signature = "asarray(obj, dtype)",
      .parameters = {{Parameter::kInput, "obj"}, {Parameter::kField, "dtype"}}};
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> values,
                        Bind(asarray, std::move(arguments), node));
  if (values[1].kind == Value::kNone)
    return draft_.ToStrongLocal(values[0], node);
  if (!values[0].IsConstant()) return Apply("astype", values, node);
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, ToDtype(values[1]));
  return draft_.AddConstant(values[0], dtype, node);
}

absl::StatusOr<Value> Evaluator::Length(std::vector<Argument> arguments,
                                        const Node& node) {
  const Function len = {.signature = "len(x)",
                        .parameters = {{Parameter::kInput, "x"}}};
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> values,
                        Bind(len, std::move(arguments), node));
  if (values[0].IsSequence())
    return IntegerValue(values[0].items.size(), node.focus);
  return Size(values[0], IntegerValue(0, node.focus), node);
}

// The op's fill_value is a number, so a string is broadcast instead.
absl::StatusOr<Value> Evaluator::Full(std::vector<Argument> arguments,
                                      const Node& node) {
  const Function& full = *FindFunction("full");
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> values,
                        Bind(full, arguments, node));
  Value fill = values[1];
  if (fill.kind != Value::kString) {
    return AddCall(draft_, full, std::move(arguments), node);
  }
  if (values[2].kind != Value::kNone) {
    ABSL_ASSIGN_OR_RETURN(fill, Apply("astype", {fill, values[2]}, node));
  }
  return Apply("broadcast_to", {fill, values[0]}, node);
}

// The op takes both bounds, and Python lets either be left out.
absl::StatusOr<Value> Evaluator::Clip(std::vector<Argument> arguments,
                                      const Node& node) {
  Function clip = *FindFunction("clip");
  clip.parameters[1].kind = clip.parameters[2].kind = Parameter::kField;
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> values,
                        Bind(clip, std::move(arguments), node));
  if (values[1].kind == Value::kNone) values[1] = values[0];
  if (values[2].kind == Value::kNone) {
    ABSL_ASSIGN_OR_RETURN(values[2],
                          Apply("maximum", {values[0], values[1]}, node));
  }
  return Apply("clip", values, node);
}

}  // namespace tensord::language
