#include "core/language/source.h"

#include <algorithm>
#include <utility>

#include "absl/types/span.h"
#include "core/language/names.h"
#include "core/language/table_calls.h"
#include "core/tensor/names.h"

namespace tensord::language {
namespace {

// Visits the nodes in the order in which the compiler evaluates them.
class Outliner {
 public:
  explicit Outliner(Outline& outline) : outline_(outline) {}

  // Comes first, for all the nodes.
  void FindTables(const Node& node) {
    if (const auto use = TableUseOf(node)) outline_.tables.insert(use->table);
    for (const Node& child : node.children) FindTables(child);
  }

  void Add(const Statement& statement) {
    const Node& last = statement.nodes.back();
    if (statement.kind == Statement::kDelete) return Delete(last);
    Read(last);
    if (statement.kind == Statement::kAugment) return Store(last.children[0]);
    for (const Node& target : statement.targets()) Assign(target);
  }

  // A name that is stored after its deletion is only stored.
  void Finish() {
    std::erase_if(outline_.deletes, [this](const Mention& deleted) {
      return stored_.contains(deleted.name);
    });
  }

 private:
  static Mention MentionOf(const Node& node) {
    return {*StoredName(node), node.extent.begin, node.kind == Node::kName};
  }

  void Read(const Node& node) {
    if (StoredName(node)) {
      const Mention read = MentionOf(node);
      if (!stored_.contains(read.name) &&
          read_.emplace(read.name, read.bare).second) {
        outline_.reads.push_back(read);
      }
      return;
    }
    if (node.kind != Node::kCall) {
      for (const Node& child : node.children) Read(child);
      return;
    }
    const Node& callee = node.children[0];
    if (!FunctionName(node)) Read(callee);
    for (const Node& argument : absl::MakeSpan(node.children).subspan(1)) {
      Read(argument);
      if (callee.text == "gradient" && argument.kind == Node::kName) {
        outline_.variables.insert(argument.text);
      }
    }
    if (const Node* program = CalledProgram(node)) {
      outline_.actions.push_back({{program->text, program->focus}});
    } else if (auto use = TableUseOf(node)) {
      outline_.actions.push_back(
          {{use->table, node.children[1].focus}, std::move(use)});
    }
  }

  // Returns false unless the target is a column of one of Outline::tables.
  bool ChangeColumn(v1::Table::Function function, const Node& target) {
    const Mention column = MentionOf(target);
    if (!outline_.tables.contains(TableOfName(column.name))) return false;
    outline_.actions.push_back({column, ChangeOfColumn(function, column.name)});
    return true;
  }

  void Assign(const Node& target) {
    if (target.IsSequence()) {
      for (const Node& child : target.children) Assign(child);
      return;
    }
    if (!StoredName(target)) Read(target);
    Store(target);
  }

  void Store(const Node& target) {
    if (StoredName(target)) {
      if (ChangeColumn(v1::Table::FUNCTION_SET_COLUMN, target)) return;
      outline_.stores.push_back(MentionOf(target));
      stored_.insert(outline_.stores.back().name);
    } else if (target.kind == Node::kSubscript) {
      Store(target.children[0]);
    }
  }

  void Delete(const Node& target) {
    if (target.IsSequence()) {
      for (const Node& child : target.children) Delete(child);
    } else if (StoredName(target)) {
      if (ChangeColumn(v1::Table::FUNCTION_DROP_COLUMN, target)) return;
      // After a call, a step has to read the name.
      if (!outline_.actions.empty()) Read(target);
      outline_.deletes.push_back(MentionOf(target));
    }
  }

  Outline& outline_;
  absl::flat_hash_set<std::pair<std::string_view, bool>> read_;
  absl::flat_hash_set<std::string_view> stored_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Source>> Source::Parse(
    std::string_view text, Dialect dialect) {
  absl::StatusOr<std::vector<Statement>> statements =
      ParseStatements(text, dialect);
  if (!statements.ok()) return WithPosition(statements.status(), text);
  return std::shared_ptr<const Source>(
      new Source(text, dialect, *std::move(statements)));
}

Source::Source(std::string_view text, Dialect dialect,
               std::vector<Statement> statements)
    : text_(text), dialect_(dialect), statements_(std::move(statements)) {
  Outliner outliner(outline_);
  for (const Statement& statement : statements_) {
    for (const Node& node : statement.nodes) outliner.FindTables(node);
  }
  for (const Statement& statement : statements_) outliner.Add(statement);
  outliner.Finish();
}

absl::Status Source::Locate(absl::Status status) const {
  const std::optional<std::string> name = DetailOf(status, "name");
  if (name &&
      (HasReason(status, Reason::kTensorNotFound) ||
       HasReason(status, Reason::kUnseenWrite)) &&
      !DetailOf(status, "program") && !DetailOf(status, "line")) {
    for (const auto* mentions : {&outline_.deletes, &outline_.reads}) {
      const auto first = std::ranges::find(*mentions, *name, &Mention::name);
      if (first != mentions->end()) status = WithOffset(status, first->offset);
    }
  }
  return WithPosition(std::move(status), text_);
}

}  // namespace tensord::language
