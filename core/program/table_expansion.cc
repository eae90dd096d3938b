#include "core/program/table_expansion.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/ops/tables.h"
#include "core/program/graph_builder.h"
#include "core/program/step_writer.h"
#include "core/program/table_search.h"
#include "core/tensor/names.h"
#include "core/tensor/strings.h"

namespace tensord::program {
namespace {

using Table = v1::Table;
using Values = std::vector<int>;

// One step's expansion.
class Expansion : private StepWriter {
 public:
  Expansion(GraphBuilder& builder, const Step& step)
      : StepWriter(builder, step),
        op_(step.message->table()),
        table_(builder.StateOf(op_.name())),
        inputs_(step.inputs.begin(), step.inputs.end()) {}

  absl::StatusOr<Values> Run() && {
    ABSL_RETURN_IF_ERROR(CheckForm());
    Dispatch();
    ABSL_RETURN_IF_ERROR(status());
    if (op_.fetch()) {
      for (size_t i = 0; i < results_.size(); ++i) {
        graph().table_results.push_back({labels_[i], results_[i]});
      }
    }
    return std::move(results_);
  }

 private:
  bool Is(Table::Function function) const { return op_.function() == function; }
  bool exists() const { return !table_.columns.empty(); }
  bool filtered() const { return !op_.where().empty(); }
  // The inputs that are not the filter's.
  int own_inputs() const { return std::ssize(inputs_) - op_.parameters_size(); }

  // A field that the function would ignore is a mistake, and for a filter a
  // dangerous one.
  absl::Status CheckForm() const {
    const bool gives_rows = Is(Table::FUNCTION_GET_ROWS) ||
                            Is(Table::FUNCTION_SCAN_ROWS) ||
                            Is(Table::FUNCTION_SEARCH);
    const bool filters =
        Is(Table::FUNCTION_DELETE_ROWS) || Is(Table::FUNCTION_COUNT_ROWS) ||
        Is(Table::FUNCTION_SCAN_ROWS) || Is(Table::FUNCTION_SEARCH);
    const auto refuse = [](std::string_view why) {
      return Error(Reason::kInvalidArgument, why);
    };
    if (!filters && (filtered() || !op_.parameters().empty())) {
      return refuse("it takes no filter");
    }
    if (!gives_rows && !Is(Table::FUNCTION_UPSERT) && !op_.columns().empty()) {
      return refuse("it takes no `columns`");
    }
    if (Is(Table::FUNCTION_DROP_TABLE) && !op_.column().empty()) {
      return refuse("it takes no `column`");
    }
    if (op_.all_columns() &&
        (!gives_rows || !op_.fetch() || !op_.columns().empty())) {
      return refuse(
          "`all_columns` is for a step that gives rows, with `fetch` and "
          "without `columns`");
    }
    if (Is(Table::FUNCTION_DELETE_ROWS) &&
        own_inputs() != (filtered() ? 0 : 1)) {
      return refuse("it needs either keys or a filter");
    }
    int count = 0;
    if (Is(Table::FUNCTION_UPSERT)) {
      count = 1 + op_.columns_size();
    } else if (Is(Table::FUNCTION_DELETE_ROWS) ||
               Is(Table::FUNCTION_SCAN_ROWS)) {
      count = std::clamp(own_inputs(), 0, 1);
    } else if (gives_rows || Is(Table::FUNCTION_SET_COLUMN)) {
      count = 1;
    }
    if (own_inputs() == count) return absl::OkStatus();
    return Error(Reason::kInvalidArgument, "it takes ",
                 count + op_.parameters_size(), " inputs, not ",
                 inputs_.size());
  }

  void Dispatch() {
    // clang-format off
    switch (op_.function()) {
      case Table::FUNCTION_UPSERT:      return exists() ? Upsert() : Create();
      case Table::FUNCTION_DELETE_ROWS: return Delete();
      case Table::FUNCTION_GET_ROWS:    return Get();
      case Table::FUNCTION_COUNT_ROWS:  return Count();
      case Table::FUNCTION_SCAN_ROWS:   return Scan();
      case Table::FUNCTION_SEARCH:      return Search();
      case Table::FUNCTION_SET_COLUMN:  return SetColumn();
      case Table::FUNCTION_DROP_COLUMN: return DropColumn();
      default:                          return DropTable();
    }
    // clang-format on
  }

  // The recipes.

  void Create() {
    const auto [keys, rows, found] = Locate();
    const auto [targets, is_new, added] =
        Add<3>(ops::PlaceKeys(""), {keys, rows, Number(0)});
    for (int i = 0; i < op_.columns_size(); ++i) {
      const int values = inputs_[1 + i];
      Set(op_.columns(i),
          Add<1>(ops::StartColumn(op_.columns(i)), {values, targets, added})[0],
          values);
    }
    Set(kKeyColumn, Masked(keys, is_new), keys);
    Give("added", added);
  }

  void Upsert() {
    auto left_out = table_.columns;
    left_out.erase(kKeyColumn);
    for (const std::string& column : op_.columns()) {
      if (left_out.erase(column) == 0) return Fail(NoSuchColumn(column));
    }
    const auto [keys, rows, found] = Locate();
    const auto [targets, is_new, added] =
        Add<3>(ops::PlaceKeys(left_out.empty() ? "" : left_out.begin()->first),
               {keys, rows, Rows()});
    if (status().ok()) graph().steps.back().vital = !left_out.empty();
    for (int i = 0; i < op_.columns_size(); ++i) {
      const std::string& name = op_.columns(i);
      const int column = Column(name);
      Set(name,
          Add<1>(ops::PutInColumn(name),
                 {column, inputs_[1 + i], targets, added})[0],
          column);
    }
    if (left_out.empty()) {
      const int column = Column(kKeyColumn);
      const int new_keys = Masked(keys, is_new);
      Set(kKeyColumn, Add(&v1::Step::mutable_append, {column, new_keys}),
          column);
      NoteMoves(keys, targets);
    }
    Give("added", added);
  }

  void Delete() {
    if (!exists()) return Give("deleted", Number(0));
    const int chosen = filtered() ? Mask() : Locate()[1];
    const auto [changed, places, removed] =
        Add<3>(ops::ChooseRemoval(), {chosen, Rows()});
    IndexedKeys();
    NoteMoves(Take(kKeyColumn, changed), places);
    for (const auto& [name, full_name] : table_.columns) {
      const int column = Column(name);
      Set(name,
          Add<1>(ops::RemoveFromColumn(),
                 {column, changed, places, removed})[0],
          column);
    }
    Give("deleted", removed);
  }

  void Get() {
    const auto [keys, rows, found] = Locate();
    Give("found", found);
    GiveRows(Masked(keys, found), Masked(rows, found));
  }

  void Count() {
    if (!exists()) return Give("count", Number(0));
    if (!filtered()) return Give("count", Rows());
    v1::Step sum;
    sum.mutable_reduce()->set_function(v1::Reduce::FUNCTION_SUM);
    Give("count", Add(std::move(sum), {Mask()}));
  }

  void Scan() {
    if (!exists()) {
      return GiveRows(Given(StringVector(builder().context(), {})), Number(0));
    }
    Values inputs = {Column(kKeyColumn)};
    if (own_inputs() > 0) inputs.push_back(inputs_[0]);
    if (filtered()) inputs.push_back(Mask());
    const auto [rows] = Add<1>(ops::PageOfRows(op_), inputs, step().bindings);
    Foresee(rows, {Dtype::kI64, {kUnknownExtent}});
    GiveRows(Take(kKeyColumn, rows), rows);
  }

  void Search() {
    SearchInputs search = {inputs_[0], Column(op_.column())};
    if (filtered()) search.mask = Mask();
    const auto [scores, rows] = AddTableSearch(*this, search);
    Give("score", scores);
    GiveRows(Take(kKeyColumn, rows), rows);
  }

  void SetColumn() {
    Values inputs = {inputs_[0], Rows()};
    const std::optional<TensorType> given = TypeOf(inputs_[0]);
    if (!op_.fill() && given && given->rank() == 0 &&
        table_.columns.contains(op_.column())) {
      inputs.push_back(Column(op_.column()));
    }
    const auto [column] = Add<1>(ops::WholeColumn(op_.fill()), inputs);
    Set(op_.column(), column,
        inputs.size() > 2 ? inputs[2]
        : op_.fill()      ? column
                          : inputs_[0]);
  }

  void DropColumn() {
    const auto column = table_.columns.extract(op_.column());
    if (!column) return Fail(NoSuchColumn(op_.column()));
    builder().ForgetStored(column.mapped());
  }

  void DropTable() {
    for (const auto& [name, full_name] : table_.columns) {
      builder().ForgetStored(full_name);
    }
    table_ = {};
  }

  // The table.

  absl::Status NoSuchColumn(std::string_view column,
                            std::string_view or_else = "") const {
    if (!exists()) return TableNotFound(op_.name());
    constexpr size_t kMostListed = 12;
    std::vector<std::string> names;
    for (const auto& [name, full_name] : table_.columns) {
      names.push_back(names.size() < kMostListed ? Quote(name) : "...");
      if (names.size() > kMostListed) break;
    }
    return WithDetail(Error(Reason::kColumnNotFound, "the table ",
                            Quote(op_.name()), " has no column ", Quote(column),
                            or_else, "; it has ", absl::StrJoin(names, ", ")),
                      "name", column.substr(0, 256));
  }

  int Column(std::string_view name) {
    const auto found = table_.columns.find(name);
    return Checked(found == table_.columns.end()
                       ? NoSuchColumn(name)
                       : builder().FindStored(found->second));
  }

  // Gives a column a new value, whose rows are of the kind that `like` has.
  void Set(std::string_view name, int value, int like) {
    if (!status().ok()) return;
    if (std::optional<TensorType> type = TypeOf(like)) {
      type->shape.resize(std::max(type->rank(), 1));
      type->shape[0] = kUnknownExtent;
      Foresee(value, *std::move(type));
    }
    const std::string_view full_name =
        builder().links().NameOf(op_.name(), name);
    table_.columns.try_emplace(full_name.substr(op_.name().size() + 1),
                               full_name);
    graph().values[value].name = full_name;
    builder().ReplaceStored(full_name, value);
  }

  int Rows() {
    v1::Step size;
    size.mutable_size()->mutable_axis()->add_values(0);
    return Add(std::move(size), {Column(kKeyColumn)});
  }

  int IndexedKeys() {
    if (!table_.indexed_keys) table_.indexed_keys = Column(kKeyColumn);
    return *table_.indexed_keys;
  }

  // The first input as keys, their rows, and whether they have any.
  std::array<int, 3> Locate() {
    Values inputs = {inputs_[0]};
    if (exists()) inputs.push_back(IndexedKeys());
    if (const auto& moves = table_.moves) {
      inputs.insert(inputs.end(), {moves->keys, moves->places});
    }
    return Add<3>(ops::LocateKeys(Is(Table::FUNCTION_UPSERT) && !exists()),
                  inputs);
  }

  // These steps run only if a later one looks for keys.
  void NoteMoves(int keys, int places) {
    if (const auto& moves = table_.moves) {
      keys = Add(&v1::Step::mutable_concat, {moves->keys, keys});
      places = Add(&v1::Step::mutable_concat, {moves->places, places});
    }
    table_.moves = {keys, places};
  }

  int Take(std::string_view name, int rows) {
    const int column = Column(name);
    v1::Step take;
    take.mutable_take()->set_axis(0);
    const int taken = Add(std::move(take), {column, rows});
    std::optional<TensorType> type = TypeOf(column);
    if (const std::optional<TensorType> listed = TypeOf(rows); listed && type) {
      type->shape.erase(type->shape.begin());
      type->shape.insert(type->shape.begin(), listed->shape.begin(),
                         listed->shape.end());
      Foresee(taken, *std::move(type));
    }
    return taken;
  }

  int Mask() {
    const absl::StatusOr<int> mask = status().ok() ? AddFilter() : status();
    if (!mask.ok()) Fail(WithPrefix(mask.status(), "in the filter: "));
    return mask.value_or(0);
  }

  absl::StatusOr<int> AddFilter() {
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const v1::Program> filter,
                          builder().links().lower_filter(op_));
    graph().owned.push_back(filter);
    const std::vector<std::string_view> reads = StoredInputs(*filter);
    for (const std::string_view full_name : reads) {
      const std::string_view name = full_name.substr(op_.name().size() + 1);
      if (table_.columns.contains(name)) continue;
      return NoSuchColumn(name, ", and no parameter has that name");
    }
    Locals parameters;
    for (int i = 0; i < op_.parameters_size(); ++i) {
      const std::string& name = op_.parameters(i);
      // `brand == brand` would pass every row.
      if (table_.columns.contains(name) &&
          !std::ranges::binary_search(reads, table_.columns[name])) {
        return Error(Reason::kDuplicateName, "the parameter ", Quote(name),
                     " hides the column of that name; give it another");
      }
      parameters[name] = AsParameter(name, inputs_[own_inputs() + i]);
    }
    ABSL_RETURN_IF_ERROR(status());
    const auto rule_of = [this](const v1::Step& inner) {
      return inner.has_isin() ? Own(ops::IsInWeakly(inner)) : nullptr;
    };
    ABSL_ASSIGN_OR_RETURN(const int passes, builder().AddExpression(
                                                *filter, std::move(parameters),
                                                step().origin, rule_of));
    return Add<1>(ops::AsMask(!reads.empty()), {passes, Rows()})[0];
  }

  // One number is weak however it arrives. As an f64, 9.99 would equal no price
  // in f32.
  int AsParameter(std::string_view name, int value) {
    v1::Step identity;
    identity.mutable_index();
    const auto [named] = Admit<1>({.message = Own(std::move(identity)),
                                   .inputs = {value},
                                   .weak = true,
                                   .weakens = true});
    if (status().ok()) graph().values[named].name = name;
    return named;
  }

  // The results.

  void Give(std::string label, int value) {
    labels_.push_back(std::move(label));
    results_.push_back(value);
  }

  void GiveRows(int keys, int rows) {
    Give(ColumnName(op_.name(), kKeyColumn), keys);
    for (const std::string& name : op_.columns()) {
      Give(ColumnName(op_.name(), name), Take(name, rows));
    }
    if (!op_.all_columns()) return;
    for (const auto& [name, full_name] : table_.columns) {
      if (name != kKeyColumn) Give(std::string(full_name), Take(name, rows));
    }
  }

  const Table& op_;
  TableState& table_;
  const Values inputs_;
  Values results_;
  std::vector<std::string> labels_;
};

}  // namespace

TableState StateOfTable(absl::Span<const std::string_view> names) {
  TableState state;
  for (const std::string_view name : names) {
    state.columns[name.substr(name.rfind('/') + 1)] = name;
  }
  return state;
}

absl::StatusOr<Values> ExpandTableStep(GraphBuilder& builder,
                                       const Step& step) {
  return Expansion(builder, step).Run();
}

}  // namespace tensord::program
