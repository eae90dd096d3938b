#include "core/language/compiler.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "core/language/call.h"
#include "core/language/evaluator.h"
#include "core/language/table_calls.h"
#include "core/ops/wire.h"
#include "core/program/graph_builder.h"
#include "core/program/write_order.h"
#include "core/tensor/names.h"

namespace tensord::language {
namespace {

// Gives statements their meaning. The outline in source.cc has to foresee the
// tensors that it names, and the order of its calls.
class Compiler {
 public:
  Compiler(Draft& draft, program::FindProgram find)
      : draft_(draft), evaluator_(draft, scope_, find) {}

  absl::Status AddParameter(const v1::Declaration& parameter) {
    return Bind(parameter.name(),
                {.kind = Value::kLocal,
                 .text = parameter.name(),
                 .may_be_weak = parameter.dtype() == v1::DTYPE_UNSPECIFIED});
  }

  // Compiles the text of `given`, which has the names that are bound in it.
  absl::Status Run(const v1::Program& given) {
    for (const auto& [name, tensor] : given.inputs()) {
      ABSL_RETURN_IF_ERROR(Bind(name, {.kind = Value::kLocal, .text = name}));
    }
    for (const auto& [name, stored] : given.aliases()) {
      ABSL_ASSIGN_OR_RETURN(const Value value, draft_.ReadStored(stored, {}));
      ABSL_RETURN_IF_ERROR(Bind(name, value));
    }
    for (const auto& [name, message] : given.scalars()) {
      ABSL_RETURN_IF_ERROR(AddScalar(name, message));
    }
    for (const Statement& statement : draft_.source().statements()) {
      ABSL_RETURN_IF_ERROR(Add(statement));
    }
    for (const auto& [name, value] : scope_.written) {
      if (value.kind == Value::kNone) {
        draft_.program().add_delete_(name);
        continue;
      }
      v1::Store& store = *draft_.program().add_store();
      store.set_name(name);
      store.set_local(value.text);
    }
    return absl::OkStatus();
  }

 private:
  // The target `x[i][j]` is the name `x` and two selections.
  struct Selection {
    Value from;
    Value subscripts;
    const Node* node;
  };
  struct Place {
    const Node* name;
    std::vector<Selection> selections;
  };

  absl::Status Bind(std::string_view name, const Value& value) {
    ABSL_RETURN_IF_ERROR(draft_.Spend(value.bytes(), 0));
    if (scope_.temporaries.emplace(name, value).second) {
      return absl::OkStatus();
    }
    return Error(Reason::kDuplicateName, Quote(name),
                 " names more than one input, scalar, alias or parameter");
  }

  absl::Status AddScalar(std::string_view name, const v1::Scalar& message) {
    const absl::StatusOr<Scalar> scalar = ops::FromProto(message);
    if (!scalar.ok()) {
      return WithPrefix(scalar.status(), absl::StrCat(Quote(name), ": "));
    }
    ABSL_ASSIGN_OR_RETURN(const Value value,
                          Hold(name, NumberValue(*scalar, 0), {}));
    return Bind(name, value);
  }

  // What a temporary keeps of a value. A gradient needs all uses of its
  // variable to be one tensor, whereas each use of a constant is another.
  absl::StatusOr<Value> Hold(std::string_view name, const Value& value,
                             const Node& node) {
    if ((value.IsConstant() || value.kind == Value::kList ||
         value.may_be_weak) &&
        draft_.source().outline().variables.contains(name)) {
      return draft_.ToStrongLocal(value, node);
    }
    return value;
  }

  bool IsOfOwnTable(std::string_view name) const {
    return draft_.source().outline().tables.contains(TableOfName(name));
  }

  absl::Status Add(const Statement& statement) {
    const Node& last = statement.nodes.back();
    if (statement.kind == Statement::kDelete) return Delete(last);
    if (statement.kind == Statement::kAugment) return Augment(last);
    ABSL_ASSIGN_OR_RETURN(const Value value, evaluator_.Evaluate(last));
    if (statement.kind == Statement::kResult)
      return AddResults(value, draft_.TextOf(last), last);
    for (const Node& target : statement.targets()) {
      ABSL_RETURN_IF_ERROR(Assign(target, value));
    }
    return absl::OkStatus();
  }

  absl::Status AddResults(const Value& value, std::string_view label,
                          const Node& node) {
    // A tuple of numbers, such as a shape, is one vector.
    if (value.kind != Value::kTuple ||
        (value.IsConstant() &&
         !(value.items.empty() && node.kind == Node::kCall))) {
      return draft_.AddResult(value, label, node);
    }
    for (size_t i = 0; i < value.items.size(); ++i) {
      const Value& item = value.items[i];
      if (node.kind == Node::kTuple) {
        const Node& child = node.children[i];
        ABSL_RETURN_IF_ERROR(AddResults(item, draft_.TextOf(child), child));
        continue;
      }
      ABSL_RETURN_IF_ERROR(
          AddResults(item,
                     item.label.empty() ? absl::StrCat(label, "[", i, "]")
                                        : absl::StrCat(label, ".", item.label),
                     node));
    }
    return absl::OkStatus();
  }

  // Evaluates each subscript of a target once.
  absl::StatusOr<Place> FindPlace(const Node& target) {
    if (scope_.IsTemporary(target) || scope_.StoredName(target)) {
      return Place{&target};
    }
    if (target.kind != Node::kSubscript) {
      return ErrorAt(target.focus,
                     R"(cannot assign to this; t["..."] spells any name)");
    }
    ABSL_ASSIGN_OR_RETURN(Place place, FindPlace(target.children[0]));
    ABSL_ASSIGN_OR_RETURN(Value from, Read(place));
    if (from.kind == Value::kTuple)
      return ErrorAt(target.focus, "cannot assign into a tuple");
    ABSL_ASSIGN_OR_RETURN(Value subscripts,
                          evaluator_.Evaluate(target.children[1]));
    place.selections.push_back(
        {std::move(from), std::move(subscripts), &target});
    return place;
  }

  absl::StatusOr<Value> Read(const Place& place) {
    if (place.selections.empty()) return evaluator_.Evaluate(*place.name);
    const auto& [from, subscripts, node] = place.selections.back();
    return AddIndex(draft_, from, subscripts, *node);
  }

  absl::Status Write(const Place& place, Value value) {
    for (const auto& [from, subscripts, node] :
         std::views::reverse(place.selections)) {
      // Errors quote the result by the text of what was written into.
      const Node whole = {.extent = node->children[0].extent,
                          .focus = node->focus};
      ABSL_ASSIGN_OR_RETURN(value,
                            AddWrite(draft_, from, subscripts, value, whole));
    }
    const Node& target = *place.name;
    if (const auto name = scope_.StoredName(target)) {
      return Store(*name, value, target);
    }
    ABSL_ASSIGN_OR_RETURN(scope_.temporaries[target.text],
                          Hold(target.text, value, target));
    return absl::OkStatus();
  }

  absl::Status Store(std::string_view name, const Value& value,
                     const Node& target) {
    if (value.kind == Value::kTuple && !value.IsConstant()) {
      return ErrorAt(target.focus,
                     "a name holds one tensor, and this is a tuple of ",
                     value.items.size(), "; unpack it, as in `a, b = ...`");
    }
    if (IsOfOwnTable(name)) {
      return AddColumnChange(draft_, name, &value, target);
    }
    // Only the last value is stored, so nothing could refuse a callee that
    // comes to read the name once it has been replaced.
    const int calls = draft_.call_count();
    if (!draft_.knows_types() &&
        calls_before_.try_emplace(name, calls).first->second < calls) {
      return ErrorAt(target.focus, "a stored program cannot change ",
                     Quote(name),
                     " both before and after a call; keep the first value in a "
                     "name that begins with _");
    }
    ABSL_ASSIGN_OR_RETURN(scope_.written[name],
                          draft_.ToLocalAfterCalls(value, target));
    return absl::OkStatus();
  }

  absl::Status Assign(const Node& target, const Value& value) {
    ABSL_RETURN_IF_ERROR(draft_.Spend(value.bytes(), target.focus));
    if (target.IsSequence()) return Unpack(target, value);
    ABSL_ASSIGN_OR_RETURN(const Place place, FindPlace(target));
    return Write(place, value);
  }

  absl::Status Unpack(const Node& target, Value value) {
    if (value.IsTensor()) {
      ABSL_ASSIGN_OR_RETURN(value,
                            evaluator_.Apply("unstack", {value}, target));
    }
    if (!value.IsSequence() || value.items.size() != target.children.size()) {
      return value.Expected(
          absl::StrCat(Counted(target.children.size(), "value"), " to unpack"));
    }
    for (size_t i = 0; i < value.items.size(); ++i) {
      ABSL_RETURN_IF_ERROR(Assign(target.children[i], value.items[i]));
    }
    return absl::OkStatus();
  }

  // As in NumPy, a tensor keeps its dtype and its shape, and a number does not.
  absl::Status Augment(const Node& operation) {
    const Node& target = operation.children[0];
    if (target.IsSequence())
      return ErrorAt(operation.focus, "this operator needs a single target");
    ABSL_ASSIGN_OR_RETURN(const Place place, FindPlace(target));
    ABSL_ASSIGN_OR_RETURN(const Value before, Read(place));
    ABSL_ASSIGN_OR_RETURN(const Value operand,
                          evaluator_.Evaluate(operation.children[1]));
    ABSL_ASSIGN_OR_RETURN(Value after,
                          evaluator_.Binary(before, operand, operation));
    if (!before.IsTensor() || before.is_number) return Write(place, after);
    if (operation.text == "@") {
      ABSL_RETURN_IF_ERROR(RequireSameSize(before, after, operation));
    }
    ABSL_ASSIGN_OR_RETURN(const auto old_type, draft_.TypeOf(before, target));
    ABSL_ASSIGN_OR_RETURN(const auto new_type, draft_.TypeOf(after, operation));
    if (old_type && new_type &&
        NumberKindOf(new_type->dtype) > NumberKindOf(old_type->dtype)) {
      return WithOffset(
          Error(Reason::kDtypeUnsupported, "the result is ", new_type->dtype,
                ", which ", old_type->dtype,
                " cannot hold; assign with = to change the dtype"),
          operation.focus);
    }
    // A write refuses the values that would change.
    if (place.selections.empty() && (!new_type || new_type != old_type)) {
      ABSL_ASSIGN_OR_RETURN(after, AddWrite(draft_, before, {Value::kEllipsis},
                                            after, operation));
    }
    return Write(place, after);
  }

  // A product can be smaller than its left side, and a write would broadcast
  // it.
  absl::Status RequireSameSize(const Value& x, const Value& product,
                               const Node& node) {
    std::array<Value, 2> sizes = {x, product};
    for (Value& size : sizes) {
      ABSL_ASSIGN_OR_RETURN(size, evaluator_.Apply("size", {size}, node));
    }
    ABSL_ASSIGN_OR_RETURN(const Value same,
                          evaluator_.Apply("equal", sizes, node));
    const Value what = {.kind = Value::kString, .text = "@= keeps the shape"};
    return evaluator_
        .Apply("guard", {same, IntegerValue(1, node.focus), what}, node)
        .status();
  }

  absl::Status Delete(const Node& target) {
    if (target.IsSequence()) {
      for (const Node& child : target.children)
        ABSL_RETURN_IF_ERROR(Delete(child));
      return absl::OkStatus();
    }
    const std::optional<std::string_view> name = scope_.StoredName(target);
    if (!name)
      return ErrorAt(target.focus, "only a stored tensor can be deleted");
    if (IsOfOwnTable(*name)) {
      return AddColumnChange(draft_, *name, nullptr, target);
    }
    if (scope_.written.contains(*name)) {
      return ErrorAt(target.focus, "an earlier statement changes ",
                     Quote(*name),
                     "; a name that begins with _ is never stored");
    }
    if (draft_.call_count() > 0) {
      // A deletion follows the last step that reads the name.
      ABSL_ASSIGN_OR_RETURN(const Value stored, evaluator_.Evaluate(target));
      ABSL_RETURN_IF_ERROR(draft_.ToLocal(stored, target).status());
    }
    scope_.written[*name] = {Value::kNone};
    return absl::OkStatus();
  }

  Draft& draft_;
  // For each stored name, the number of calls before its first assignment.
  absl::flat_hash_map<std::string_view, int> calls_before_;
  Scope scope_;
  Evaluator evaluator_;
};

bool IsHidden(const Mention& mention, const v1::Program& request) {
  return mention.bare && (request.inputs().contains(mention.name) ||
                          request.scalars().contains(mention.name) ||
                          request.aliases().contains(mention.name));
}

// The names that are written, each once and in order, as Compiler has them.
absl::StatusOr<std::vector<std::string_view>> WrittenNames(
    absl::Span<const Mention> mentions, const v1::Program& request) {
  std::vector<std::string_view> names;
  for (const Mention& mention : mentions) {
    // Whether it stored or not, half of all readers would expect the other.
    if (IsHidden(mention, request)) {
      return ErrorAt(
          mention.offset, Quote(mention.name),
          " is an input, which cannot change; use a temporary, whose "
          "name begins with _, or t[",
          Quote(mention.name), "] for the stored tensor");
    }
    names.push_back(mention.name);
  }
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

absl::StatusOr<program::Linkage> LinkOutline(const Source& source,
                                             const v1::Program& request,
                                             program::FindProgram find) {
  const Outline& outline = source.outline();
  program::Linkage own = {.reads = StoredInputs(source, request)};
  ABSL_ASSIGN_OR_RETURN(own.stores, WrittenNames(outline.stores, request));
  ABSL_ASSIGN_OR_RETURN(own.deletes, WrittenNames(outline.deletes, request));
  program::Linker linker(find, std::move(own));
  for (const auto& [mention, use] : outline.actions) {
    const absl::Status status =
        use ? linker.AddTableUse(*use) : linker.AddCall(mention.name);
    if (!status.ok()) return WithOffset(status, mention.offset);
  }
  return std::move(linker).Finish();
}

// A result is named as the variable that it is, without a leading "_".
void NameResults(const Draft& draft, v1::Definition& definition) {
  absl::flat_hash_set<std::string_view> taken;
  for (const std::string& label : draft.labels()) {
    const std::string_view name = absl::StripPrefix(label, "_");
    const bool usable =
        !name.empty() && !absl::ascii_isdigit(name[0]) &&
        std::ranges::all_of(
            name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; }) &&
        taken.insert(name).second;
    const int index = definition.results_size();
    definition.add_results()->set_name(usable ? std::string(name)
                                              : absl::StrCat("result", index));
  }
}

}  // namespace

std::vector<std::string_view> StoredInputs(const Source& source,
                                           const v1::Program& program) {
  std::vector<std::string_view> names;
  for (const Mention& read : source.outline().reads) {
    if (!IsHidden(read, program)) names.push_back(read.name);
  }
  for (const auto& [alias, name] : program.aliases()) names.emplace_back(name);
  return names;
}

absl::StatusOr<program::Linkage> Link(const Source& source,
                                      const v1::Program& request,
                                      program::FindProgram find) {
  absl::StatusOr<program::Linkage> linkage = LinkOutline(source, request, find);
  if (!linkage.ok()) return source.Locate(linkage.status());
  return linkage;
}

absl::StatusOr<program::Plan> Compile(Draft& draft, const Context& context,
                                      const v1::Program& request,
                                      const program::Linkage& linkage,
                                      program::Snapshot snapshot,
                                      bool check_only) {
  const auto find = [&linkage](std::string_view name) {
    const auto found = linkage.programs.find(name);
    return found == linkage.programs.end() ? nullptr : found->second;
  };
  const auto compile = [&]() -> absl::StatusOr<program::Plan> {
    program::Graph graph;
    program::GraphBuilder builder(context, linkage, snapshot, graph);
    draft.set_builder(&builder);
    const absl::Cleanup detach = [&draft] { draft.set_builder(nullptr); };
    ABSL_RETURN_IF_ERROR(builder.AddInputs(request, check_only));
    ABSL_RETURN_IF_ERROR(Compiler(draft, find).Run(request));
    ABSL_RETURN_IF_ERROR(program::CheckWriteOrder(draft.program(), linkage));
    ABSL_RETURN_IF_ERROR(builder.AddOutputs(draft.program()));
    // The commit pairs values with names by their order alone.
    if (graph.stored_names != linkage.stores) {
      return Error(Reason::kInternal, "the text's outline has other stores");
    }
    return program::Plan::Of(context, std::move(graph));
  };
  absl::StatusOr<program::Plan> plan = compile();
  if (!plan.ok()) return draft.Locate(plan.status());
  return plan;
}

absl::Status Lower(const Source& source, program::FindProgram find,
                   Reserve reserve, v1::Definition& definition) {
  Draft draft(source, reserve);
  // Values point into the programs that are called.
  absl::flat_hash_map<std::string,
                      std::shared_ptr<const program::StoredProgram>>
      callees;
  const auto keep = [&](std::string_view name) {
    auto& callee = callees[name];
    if (callee == nullptr) callee = find(name);
    return callee;
  };
  Compiler compiler(draft, keep);
  for (const v1::Declaration& parameter : definition.parameters()) {
    ABSL_RETURN_IF_ERROR(draft.Locate(compiler.AddParameter(parameter)));
  }
  v1::Program& body = *definition.mutable_body();
  ABSL_RETURN_IF_ERROR(draft.Locate(compiler.Run(body)));
  body.MergeFrom(draft.program());
  body.clear_source();
  body.clear_scalars();
  body.clear_aliases();
  if (definition.results().empty()) NameResults(draft, definition);
  return absl::OkStatus();
}

}  // namespace tensord::language
