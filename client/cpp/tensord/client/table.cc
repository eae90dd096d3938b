#include "tensord/client/table.h"

#include <deque>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "tensord/client/internal/connection.h"

namespace tensord::client {
namespace {

absl::Status Lacks(std::string_view result) {
  return absl::InternalError(absl::StrCat("the reply lacks ", result));
}

template <typename T>
absl::StatusOr<Value> Last(const absl::StatusOr<std::vector<T>>& keys) {
  ABSL_RETURN_IF_ERROR(keys.status());
  return Value(keys->back());
}

absl::StatusOr<Value> LastKey(const Rows& page) {
  return page.keys.dtype() == v1::DTYPE_STRING
             ? Last(StringViews(page.keys))
             : Last(Elements<int64_t>(page.keys));
}

}  // namespace

// A request of one step. Its inputs travel inside it until they add up to a
// chunk, and the rest go ahead.
class Table::Call {
 public:
  explicit Call(const Table& table) : table_(table) {}

  TableSteps steps() { return TableSteps(program_, table_.name_); }

  // `values` must outlive the call.
  Value Pass(const Values& values) {
    if (values.number_) return *values.number_;
    if (const auto name = Stage(values.dtype_, values.shape_, values.bytes_))
      return program_.Stored(*name);
    if (values.owned_) return *values.owned_;
    v1::Tensor tensor = MakeTensor(values.bytes_, values.shape_);
    tensor.set_dtype(values.dtype_);
    return tensor;
  }

  absl::StatusOr<v1::ExecuteResponse> Send(bool all_columns = false) {
    v1::ExecuteRequest request = MakeRequest(program_);
    v1::Step& step = *request.mutable_program()->mutable_steps(0);
    step.clear_outputs();
    step.mutable_table()->set_fetch(true);
    step.mutable_table()->set_all_columns(all_columns);
    for (int i = 1; i <= step.table().parameters_size(); ++i)
      StageParameter(*step.mutable_inputs(step.inputs_size() - i));
    return table_.session_->ExecuteStaged(std::move(request), staged_,
                                          table_.timeout_);
  }

  absl::StatusOr<int64_t> SendForNumber() {
    ABSL_ASSIGN_OR_RETURN(const v1::ExecuteResponse response, Send());
    if (response.results().empty()) return Lacks("a number of rows");
    ABSL_ASSIGN_OR_RETURN(const auto numbers,
                          Elements<int64_t>(response.results(0).tensor()));
    if (numbers.size() != 1) return Lacks("a number of rows");
    return numbers[0];
  }

  absl::StatusOr<Rows> SendForRows(const Columns& columns) {
    ABSL_ASSIGN_OR_RETURN(v1::ExecuteResponse response, Send(columns.all));
    Rows rows;
    for (v1::Result& result : *response.mutable_results()) {
      std::string_view name = result.name();
      v1::Tensor& tensor = *result.mutable_tensor();
      if (absl::ConsumePrefix(&name, table_.name_ + "/")) {
        (name == "key" ? rows.keys : rows.columns[std::string(name)]) =
            std::move(tensor);
      } else if (name == "score") {
        rows.scores = std::move(tensor);
      } else if (name == "found") {
        ABSL_ASSIGN_OR_RETURN(rows.found, Elements<bool>(tensor));
      }
    }
    if (rows.keys.shape().empty()) return Lacks("the keys");
    return rows;
  }

 private:
  // The name under which the tensor goes ahead, if it does.
  std::optional<std::string> Stage(v1::Dtype dtype, Shape shape,
                                   std::string_view bytes) {
    if (std::ssize(bytes) <= room_) {
      room_ -= bytes.size();
      return std::nullopt;
    }
    // Sending reports that the session is closed.
    if (!table_.session_->CheckOpen().ok()) return "";
    staged_.push_back({table_.session_->NewTemporary(), dtype, shape, bytes});
    return staged_.back().name;
  }

  void StageParameter(v1::Operand& operand) {
    if (!operand.has_literal()) return;
    const v1::Tensor& tensor = parameters_.emplace_back(operand.literal());
    if (const auto name = Stage(tensor.dtype(), tensor.shape(), tensor.data()))
      operand.set_stored(*name);
  }

  const Table& table_;
  Program program_;
  int64_t room_ = internal::kChunkBytes;
  std::vector<Session::Staged> staged_;
  std::deque<v1::Tensor> parameters_;  // `staged_` may point into them.
};

absl::StatusOr<const v1::Tensor*> Rows::Find(std::string_view column) const {
  if (column == "key") return &keys;
  if (const auto entry = columns.find(column); entry != columns.end())
    return &entry->second;
  return absl::NotFoundError(
      absl::StrCat("these rows have no column '", column, "'"));
}

absl::StatusOr<int64_t> Table::Upsert(
    const Values& keys, const std::map<std::string, Values>& columns) const {
  Call call(*this);
  std::map<std::string, Value> passed;
  for (const auto& [name, values] : columns)
    passed.emplace(name, call.Pass(values));
  call.steps().Upsert(call.Pass(keys), passed);
  return call.SendForNumber();
}

absl::StatusOr<int64_t> Table::Delete(const Values& keys) const {
  Call call(*this);
  call.steps().Delete(call.Pass(keys));
  return call.SendForNumber();
}

absl::StatusOr<int64_t> Table::DeleteWhere(const Filter& filter) const {
  Call call(*this);
  call.steps().DeleteWhere(filter);
  return call.SendForNumber();
}

absl::StatusOr<int64_t> Table::Count(const Filter& filter) const {
  Call call(*this);
  call.steps().Count(filter);
  return call.SendForNumber();
}

absl::StatusOr<Rows> Table::Get(const Values& keys,
                                const Columns& columns) const {
  Call call(*this);
  call.steps().Get(call.Pass(keys), columns);
  return call.SendForRows(columns);
}

absl::StatusOr<Rows> Table::Scan(const ScanOptions& options) const {
  Call call(*this);
  call.steps().Scan(options);
  return call.SendForRows(options.columns);
}

absl::Status Table::ForEachPage(absl::FunctionRef<absl::Status(Rows)> visit,
                                ScanOptions options) const {
  if (options.limit < 1)
    return absl::InvalidArgumentError("a page must have room for a row");
  for (bool full = true; full;) {
    ABSL_ASSIGN_OR_RETURN(Rows page, Scan(options));
    if (page.size() == 0) break;
    full = page.size() == options.limit;
    ABSL_ASSIGN_OR_RETURN(options.after, LastKey(page));
    ABSL_RETURN_IF_ERROR(visit(std::move(page)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Rows> Table::Search(std::string_view column, const Values& query,
                                   const SearchOptions& options) const {
  Call call(*this);
  call.steps().Search(column, call.Pass(query), options);
  return call.SendForRows(options.columns);
}

absl::Status Table::SetColumn(std::string_view column,
                              const Values& values) const {
  Call call(*this);
  call.steps().SetColumn(column, call.Pass(values));
  return call.Send().status();
}

absl::Status Table::FillColumn(std::string_view column,
                               const Values& row) const {
  Call call(*this);
  call.steps().FillColumn(column, call.Pass(row));
  return call.Send().status();
}

absl::Status Table::DropColumn(std::string_view column) const {
  Call call(*this);
  call.steps().DropColumn(column);
  return call.Send().status();
}

absl::Status Table::Drop() const {
  Call call(*this);
  call.steps().Drop();
  return call.Send().status();
}

}  // namespace tensord::client
