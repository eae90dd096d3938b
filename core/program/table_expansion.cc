#include "core/program/table_expansion.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/ops/tables.h"
#include "core/program/graph_builder.h"
#include "core/tensor/names.h"
#include "core/tensor/strings.h"

namespace tensord::program {
namespace {

using Table = v1::Table;
using Values = std::vector<int>;

constexpr int64_t kDefaultK = 10;
// A cosine takes a shorter vector for zero.
constexpr double kLeastNorm = 1e-30;

// The messages of the ordinary steps.

v1::Step Elementwise(v1::Elementwise::Function function) {
  v1::Step step;
  step.mutable_elementwise()->set_function(function);
  return step;
}

v1::Step NormOfLastAxis() {
  v1::Step step;
  step.mutable_vector_norm()->mutable_axis()->add_values(-1);
  return step;
}

// x[..., mask]
v1::Step MaskOfLastAxis() {
  v1::Step step;
  step.mutable_index()->add_subscripts()->mutable_ellipsis();
  step.mutable_index()->add_subscripts()->mutable_tensor();
  return step;
}

template <typename Message>
v1::Step Plain(Message* (v1::Step::*op)()) {
  v1::Step step;
  (step.*op)();
  return step;
}

// One step's expansion. After a failure it adds nothing more, and its methods
// return values that mean nothing, so that the recipes need not check each.
class Expansion {
 public:
  Expansion(GraphBuilder& builder, const Step& step)
      : builder_(builder),
        graph_(builder.graph()),
        step_(step),
        op_(step.message->table()),
        table_(builder.StateOf(op_.name())),
        inputs_(step.inputs.begin(), step.inputs.end()) {}

  absl::StatusOr<Values> Run() && {
    ABSL_RETURN_IF_ERROR(CheckForm());
    Dispatch();
    ABSL_RETURN_IF_ERROR(status_);
    if (op_.fetch()) {
      for (size_t i = 0; i < results_.size(); ++i) {
        graph_.table_results.push_back({labels_[i], results_[i]});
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
    Set(kKeyColumn, Add(MaskOfLastAxis(), {keys, is_new}), keys);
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
    if (status_.ok()) graph_.steps.back().vital = !left_out.empty();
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
      const int new_keys = Add(MaskOfLastAxis(), {keys, is_new});
      Set(kKeyColumn, Add(Plain(&v1::Step::mutable_append), {column, new_keys}),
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
    GiveRows(Add(MaskOfLastAxis(), {keys, found}),
             Add(MaskOfLastAxis(), {rows, found}));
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
      return GiveRows(Given(StringVector(builder_.context(), {})), Number(0));
    }
    Values inputs = {Column(kKeyColumn)};
    if (own_inputs() > 0) inputs.push_back(inputs_[0]);
    if (filtered()) inputs.push_back(Mask());
    const auto [rows] = Add<1>(ops::PageOfRows(op_), inputs, step_.bindings);
    Foresee(rows, {Dtype::kI64, {kUnknownExtent}});
    GiveRows(Take(kKeyColumn, rows), rows);
  }

  // Written as the planner expects a search, for a query of either rank.
  void Search() {
    if (!Table::Metric_IsValid(op_.metric())) {
      return Fail(ops::UnknownEnumValue("metric", op_.metric()));
    }
    const int vectors = Column(op_.column());
    const int mask = filtered() ? Mask() : 0;
    const auto [query] = Add<1>(ops::AsQuery(), {inputs_[0], vectors});
    int scores = Losses(query, vectors);
    if (filtered()) scores = Add(MaskOfLastAxis(), {scores, mask});

    v1::Step top;
    top.mutable_top_k()->mutable_k()->set_value(kDefaultK);
    if (op_.has_k()) *top.mutable_top_k()->mutable_k() = op_.k();
    top.mutable_top_k()->set_mode(v1::TopK::MODE_SMALLEST);
    auto [best, rows] = Admit<2>({.message = Own(std::move(top)),
                                  .inputs = {scores},
                                  .bindings = step_.bindings});
    if (op_.metric() != Table::METRIC_L2) {
      best = Add(Elementwise(v1::Elementwise::FUNCTION_SUBTRACT),
                 {graph_.AddGiven("", Scalar(0)), best});
    }
    if (filtered()) rows = Add<1>(ops::RowsOfMask(), {mask, rows})[0];
    if (std::optional<TensorType> type = TypeOf(query)) {
      type->shape.back() = kUnknownExtent;
      Foresee(best, *type);
      Foresee(rows, {Dtype::kI64, type->shape});
    }
    Give("score", best);
    GiveRows(Take(kKeyColumn, rows), rows);
  }

  // Scores of which the smallest is best, since only that order has NaN last.
  int Losses(int query, int vectors) {
    if (op_.metric() == Table::METRIC_L2) {
      v1::Step expand;
      expand.mutable_expand()->mutable_axis()->add_values(-2);
      return Add(NormOfLastAxis(),
                 {Add(Elementwise(v1::Elementwise::FUNCTION_SUBTRACT),
                      {vectors, Add(std::move(expand), {query})})});
    }
    query = Add(Elementwise(v1::Elementwise::FUNCTION_NEGATIVE), {query});
    const bool cosine = op_.metric() == Table::METRIC_COSINE;
    if (cosine) {
      v1::Step normalize;
      normalize.mutable_normalize()->mutable_dim()->add_values(-1);
      normalize.mutable_normalize()->set_eps(kLeastNorm);
      query = Add(std::move(normalize), {query});
    }
    const int products = Add(
        Plain(&v1::Step::mutable_matmul),
        {query, Add(Plain(&v1::Step::mutable_matrix_transpose), {vectors})});
    if (!cosine) return products;
    const int norms = Add(Elementwise(v1::Elementwise::FUNCTION_MAXIMUM),
                          {Add(NormOfLastAxis(), {Widened(vectors)}),
                           graph_.AddGiven("", Scalar(kLeastNorm))});
    return Add(Elementwise(v1::Elementwise::FUNCTION_DIVIDE),
               {products, norms});
  }

  // A norm in f16 would be rounded, and may overflow.
  int Widened(int vectors) {
    const std::optional<TensorType> type = TypeOf(vectors);
    const Dtype wide = type && !IsString(type->dtype)
                           ? ops::ScoreDtype(type->dtype)
                           : Dtype::kF64;
    if (type && type->dtype == wide) return vectors;
    v1::Step cast;
    cast.mutable_cast()->set_dtype(ops::ToProto(wide));
    return Add(std::move(cast), {vectors});
  }

  void SetColumn() {
    const auto [column] =
        Add<1>(ops::WholeColumn(op_.fill()), {inputs_[0], Rows()});
    Set(op_.column(), column, op_.fill() ? column : inputs_[0]);
  }

  void DropColumn() {
    const auto column = table_.columns.extract(op_.column());
    if (!column) return Fail(NoSuchColumn(op_.column()));
    builder_.ForgetStored(column.mapped());
  }

  void DropTable() {
    for (const auto& [name, full_name] : table_.columns) {
      builder_.ForgetStored(full_name);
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
                       : builder_.FindStored(found->second));
  }

  // Gives a column a new value, whose rows are of the kind that `like` has.
  void Set(std::string_view name, int value, int like) {
    if (!status_.ok()) return;
    if (std::optional<TensorType> type = TypeOf(like)) {
      type->shape.resize(std::max(type->rank(), 1));
      type->shape[0] = kUnknownExtent;
      Foresee(value, *std::move(type));
    }
    const std::string_view full_name =
        builder_.links().NameOf(op_.name(), name);
    table_.columns.try_emplace(full_name.substr(op_.name().size() + 1),
                               full_name);
    graph_.values[value].name = full_name;
    builder_.ReplaceStored(full_name, value);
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
      keys = Add(Plain(&v1::Step::mutable_concat), {moves->keys, keys});
      places = Add(Plain(&v1::Step::mutable_concat), {moves->places, places});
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
    const absl::StatusOr<int> passes = status_.ok() ? AddFilter() : status_;
    if (!passes.ok()) Fail(WithPrefix(passes.status(), "in the filter: "));
    return Add<1>(ops::AsMask(), {passes.value_or(0), Rows()})[0];
  }

  absl::StatusOr<int> AddFilter() {
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const v1::Program> filter,
                          builder_.links().lower_filter(op_));
    graph_.owned.push_back(filter);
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
    ABSL_RETURN_IF_ERROR(status_);
    return builder_.AddExpression(
        *filter, std::move(parameters), step_.origin,
        [this](const v1::Step& step) {
          return step.has_isin() ? Own(ops::IsInWeakly(step)) : nullptr;
        });
  }

  // One number is weak however it arrives. As an f64, 9.99 would equal no price
  // in f32.
  int AsParameter(std::string_view name, int value) {
    const auto [named] =
        Admit<1>({.message = Own(Plain(&v1::Step::mutable_index)),
                  .inputs = {value},
                  .weak = true,
                  .weakens = true});
    if (status_.ok()) graph_.values[named].name = name;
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

  // The graph.

  void Fail(const absl::Status& status) { status_.Update(status); }
  int Checked(const absl::StatusOr<int>& value) {
    Fail(value.status());
    return value.value_or(0);
  }

  std::optional<TensorType> TypeOf(int value) const {
    return status_.ok() ? graph_.values[value].type : std::nullopt;
  }
  // Says what is known of a value whose step has to wait for data.
  void Foresee(int value, TensorType type) {
    if (status_.ok() && !type.exact() && !graph_.values[value].type) {
      graph_.values[value].type = std::move(type);
    }
  }

  int Given(const absl::StatusOr<Tensor>& tensor) {
    Fail(tensor.status());
    return tensor.ok() ? graph_.AddGiven("", *tensor) : 0;
  }
  int Number(int64_t number) {
    return Given(Tensor::Of(builder_.context(), Dtype::kI64, Scalar(number)));
  }

  template <typename T>
  const T* Own(T object) {
    auto owned = std::make_shared<const T>(std::move(object));
    graph_.owned.push_back(owned);
    return owned.get();
  }

  template <size_t kCount>
  std::array<int, kCount> Admit(Step step) {
    std::array<int, kCount> outputs = {};
    if (!status_.ok()) return outputs;
    for (int& output : outputs) output = graph_.AddValue({});
    step.origin = step_.origin;
    step.outputs.assign(outputs.begin(), outputs.end());
    Fail(builder_.Admit(std::move(step)));
    return outputs;
  }

  int Add(v1::Step message, absl::Span<const int> inputs) {
    return Admit<1>({.message = Own(std::move(message)),
                     .inputs = {inputs.begin(), inputs.end()}})[0];
  }

  template <size_t kCount>
  std::array<int, kCount> Add(ops::Rule rule, absl::Span<const int> inputs,
                              std::vector<Binding> bindings = {}) {
    return Admit<kCount>({.message = step_.message,
                          .inputs = {inputs.begin(), inputs.end()},
                          .bindings = std::move(bindings),
                          .rule = Own(std::move(rule))});
  }

  GraphBuilder& builder_;
  Graph& graph_;
  const Step& step_;
  const Table& op_;
  TableState& table_;
  const Values inputs_;
  Values results_;
  std::vector<std::string> labels_;
  absl::Status status_;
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
