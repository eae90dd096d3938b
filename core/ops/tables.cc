#include "core/ops/tables.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/fitting.h"
#include "core/kernels/indexing/positions.h"
#include "core/kernels/table/key_index.h"
#include "core/kernels/table/key_order.h"
#include "core/kernels/table/keys.h"
#include "core/kernels/table/row_changes.h"
#include "core/ops/families.h"
#include "core/ops/registry.h"

namespace tensord::ops {
namespace {

using Given = absl::Span<Tensor>;

constexpr int64_t kDefaultPageRows = 1000;

TensorType RowsType(int64_t count = kUnknownExtent) {
  return {Dtype::kI64, {count}};
}

absl::StatusOr<int64_t> CountAt(const Inputs& inputs, int index) {
  ABSL_ASSIGN_OR_RETURN(const Scalar count, inputs.Number(index));
  return count.As<int64_t>();
}

absl::StatusOr<Tensor> CountTensor(const Context& context, int64_t count) {
  return Tensor::Of(context, Dtype::kI64, Scalar(count));
}

TensorType WithRows(TensorType column, int64_t count) {
  column.shape[0] = count;
  return column;
}

// Refuses an input that cannot be keys of this dtype.
absl::Status ExpectKeys(const Inputs& inputs, int index, Dtype dtype) {
  const Dtype given = inputs[index].dtype;
  if (IsString(dtype) ? IsString(given) : IsInteger(given)) {
    return absl::OkStatus();
  }
  return Error(Reason::kDtypeUnsupported, "the table's keys are ",
               IsString(dtype) ? "strings" : "integers", ", but these are ",
               inputs[index]);
}

// Fitted and row-major, except that no elements fit any dtype.
absl::StatusOr<Tensor> Converted(const Context& context, Tensor tensor,
                                 const TensorType& type) {
  if (type.count() == 0) {
    return Tensor::Allocate(context, type.dtype, type.shape);
  }
  ABSL_ASSIGN_OR_RETURN(
      tensor, kernels::Fitted(context, std::move(tensor), type.dtype));
  return kernels::Contiguous(
      context, tensor.View(tensor.layout().BroadcastTo(type.shape)));
}

// The type of the input's rows, one for each of `count` keys, in a column of
// the type `column`.
absl::StatusOr<TensorType> CheckValues(const TensorType& values, int64_t count,
                                       std::string_view name,
                                       const TensorType& column) {
  TensorType rows = WithRows(column, count);
  if (count == 0 && values.count() == 0) return rows;
  if (IsString(values.dtype) != IsString(column.dtype)) {
    return Error(Reason::kDtypeUnsupported, "the column ", Quote(name),
                 " holds ", column.dtype, ", but its values are ", values);
  }
  if (values.rank() == 0 || values.shape == rows.shape) return rows;
  return Error(Reason::kShapeMismatch, "for ", count,
               count == 1 ? " key" : " keys", " the column ", Quote(name),
               " needs values of shape ", ShapeText(rows.shape),
               ", but they are ", values);
}

absl::StatusOr<CheckedOp> CheckLocate(const Inputs& inputs, bool creates) {
  const TensorType& asked = inputs[0];
  if (asked.rank() != 1) {
    return Error(Reason::kShapeMismatch,
                 "the keys must be a vector, but they are ", asked);
  }
  Dtype dtype = IsInteger(asked.dtype) ? Dtype::kI64 : Dtype::kString;
  if (inputs.size() > 1) {
    dtype = inputs[1].dtype;
    if (asked.count() > 0) ABSL_RETURN_IF_ERROR(ExpectKeys(inputs, 0, dtype));
  } else if ((creates || asked.count() > 0) &&
             !ExpectKeys(inputs, 0, dtype).ok()) {
    return Error(Reason::kDtypeUnsupported,
                 "keys are strings or integers, but these are ", asked);
  }
  const TensorType type = {dtype, asked.shape};
  return CheckedOp{
      {type, RowsType(type.count()), {Dtype::kBool, type.shape}},
      Kernel([type](const Context& context,
                    Given x) -> absl::StatusOr<Tensors> {
        ABSL_ASSIGN_OR_RETURN(Tensor keys, Converted(context, x[0], type));
        const Tensor none = keys.View(keys.layout().Sliced(0, 0, 0));
        ABSL_ASSIGN_OR_RETURN(
            Tensor rows,
            kernels::FindRows(context, x.size() > 1 ? x[1] : none, keys));
        if (x.size() > 2) {
          ABSL_RETURN_IF_ERROR(
              kernels::FollowMoves(context, x[2], x[3], keys, rows));
        }
        ABSL_ASSIGN_OR_RETURN(
            Tensor found, Evaluate(context, Call("greater_equal", {rows, 0})));
        return Tensors{std::move(keys), std::move(rows), std::move(found)};
      })};
}

absl::Status RefuseNewKeys(const Tensor& keys, const Tensor& is_new,
                           std::string_view left_out) {
  const bool* const first = is_new.data<bool>();
  const int64_t at = std::find(first, first + is_new.count(), true) - first;
  return WithDetail(
      Error(Reason::kBreaksTable, "the key ", kernels::KeyText(keys, at),
            " is new, so it needs a value for every column, and ",
            Quote(left_out), " has none"),
      "name", left_out);
}

absl::StatusOr<CheckedOp> CheckRemoval(const Inputs&) {
  return CheckedOp{
      {RowsType(), RowsType(), {Dtype::kI64}},
      Kernel([](const Context& context, Given x) -> absl::StatusOr<Tensors> {
        if (x[0].dtype() == Dtype::kBool) {
          ABSL_ASSIGN_OR_RETURN(x[0], kernels::FlatNonzero(context, x[0]));
        }
        ABSL_ASSIGN_OR_RETURN(
            kernels::Removal removal,
            kernels::PlanRemoval(context, x[0], x[1].At(0).As<int64_t>()));
        ABSL_ASSIGN_OR_RETURN(Tensor removed,
                              CountTensor(context, removal.removed));
        return Tensors{std::move(removal.changed), std::move(removal.places),
                       std::move(removed)};
      })};
}

absl::StatusOr<CheckedOp> CheckRemove(const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const int64_t removed, CountAt(inputs, 3));
  const TensorType after = WithRows(inputs[0], inputs[0].shape[0] - removed);
  return CheckedOp{{after}, Editor([=](const Context&, Given others) {
                     return kernels::RemoveRows(
                         after, {others[0], others[1], removed});
                   })};
}

absl::StatusOr<CheckedOp> CheckMask(const Inputs& inputs, bool reads_columns) {
  ABSL_ASSIGN_OR_RETURN(const int64_t count, CountAt(inputs, 1));
  const TensorType mask = {Dtype::kBool, {count}};
  if (inputs[0] != mask &&
      (reads_columns || inputs[0] != TensorType{Dtype::kBool})) {
    return Error(inputs[0].dtype == Dtype::kBool ? Reason::kShapeMismatch
                                                 : Reason::kDtypeUnsupported,
                 "the filter must give a bool for each of the ", count,
                 " rows, but it gives ", inputs[0]);
  }
  return CheckedOp{
      {mask},
      Kernel([count](const Context&, Given x) {
        return Tensors{x[0].View(x[0].layout().BroadcastTo({count}))};
      }),
      0};
}

absl::StatusOr<CheckedOp> CheckQuery(const Inputs& inputs) {
  const TensorType& query = inputs[0];
  const TensorType& column = inputs[1];
  if (IsString(column.dtype) || IsComplex(column.dtype) ||
      IsString(query.dtype) || IsComplex(query.dtype)) {
    return Error(Reason::kDtypeUnsupported,
                 "a search compares real numbers, but the query is ", query,
                 " and ", inputs.Describe(1));
  }
  if (column.rank() != 2) {
    return Error(Reason::kShapeMismatch,
                 "a search needs a column of vectors, but ",
                 inputs.Describe(1));
  }
  if (query.rank() < 1 || query.rank() > 2 ||
      query.shape.back() != column.shape[1]) {
    return Error(Reason::kShapeMismatch, "the query must be a vector of ",
                 column.shape[1], " numbers or a matrix of such rows, but is ",
                 query);
  }
  const TensorType type = {ScoreDtype(column.dtype), query.shape};
  return CheckedOp{{type},
                   Kernel([type](const Context& context, Given x) {
                     return OneResult(Converted(context, x[0], type));
                   }),
                   type.count()};
}

absl::StatusOr<CheckedOp> CheckRowsOfMask(const Inputs& inputs) {
  return CheckedOp{{inputs[1]}, Kernel([](const Context& context, Given x) {
                     return OneResult(kernels::RowsAmong(context, x[0], x[1]));
                   })};
}

}  // namespace

Rule LocateKeys(bool creates) {
  return
      [creates](const Inputs& inputs) { return CheckLocate(inputs, creates); };
}

Rule PlaceKeys(std::string_view left_out) {
  return [left_out](const Inputs& inputs) {
    return CheckedOp{
        {inputs[1], {Dtype::kBool, inputs[1].shape}, {Dtype::kI64}},
        Kernel([left_out](const Context& context,
                          Given x) -> absl::StatusOr<Tensors> {
          ABSL_ASSIGN_OR_RETURN(kernels::Placement placement,
                                kernels::PlaceRows(context, x[0], x[1],
                                                   x[2].At(0).As<int64_t>()));
          if (placement.added > 0 && !left_out.empty()) {
            return RefuseNewKeys(x[0], placement.is_new, left_out);
          }
          ABSL_ASSIGN_OR_RETURN(Tensor added,
                                CountTensor(context, placement.added));
          return Tensors{std::move(placement.targets),
                         std::move(placement.is_new), std::move(added)};
        })};
  };
}

Rule StartColumn(std::string_view column) {
  return [column](const Inputs& inputs) -> absl::StatusOr<CheckedOp> {
    TensorType given = inputs[0];
    if (given.rank() == 0) given.shape = {0};
    ABSL_ASSIGN_OR_RETURN(
        const TensorType rows,
        CheckValues(inputs[0], inputs[1].count(), column, given));
    ABSL_ASSIGN_OR_RETURN(const int64_t added, CountAt(inputs, 2));
    const TensorType type = WithRows(rows, added);
    return CheckedOp{
        {type},
        Kernel([=](const Context& context, Given x) -> absl::StatusOr<Tensors> {
          ABSL_ASSIGN_OR_RETURN(Tensor values, Converted(context, x[0], rows));
          // With no key repeated, the column shares the values' memory.
          if (type == rows) return Tensors{std::move(values)};
          ABSL_ASSIGN_OR_RETURN(
              Tensor made, Tensor::Allocate(context, type.dtype, type.shape));
          ABSL_RETURN_IF_ERROR(
              kernels::PutRows(type, 0, std::move(values), x[1])
                  .apply(context, made));
          return Tensors{std::move(made)};
        })};
  };
}

Rule PutInColumn(std::string_view column) {
  return [column](const Inputs& inputs) -> absl::StatusOr<CheckedOp> {
    ABSL_ASSIGN_OR_RETURN(
        const TensorType rows,
        CheckValues(inputs[1], inputs[2].count(), column, inputs[0]));
    ABSL_ASSIGN_OR_RETURN(const int64_t added, CountAt(inputs, 3));
    const int64_t count = inputs[0].shape[0];
    const TensorType after = WithRows(rows, count + added);
    return CheckedOp{
        {after},
        Editor([=](const Context& context,
                   Given others) -> absl::StatusOr<kernels::Edit> {
          absl::StatusOr<Tensor> values =
              Converted(context, std::move(others[0]), rows);
          if (values.ok()) {
            values = kernels::ValuesToWrite(context, *values, rows);
          }
          if (!values.ok()) {
            return WithPrefix(values.status(),
                              absl::StrCat("the column ", Quote(column), ": "));
          }
          return kernels::PutRows(after, count, *std::move(values), others[1]);
        })};
  };
}

Rule ChooseRemoval() { return CheckRemoval; }
Rule RemoveFromColumn() { return CheckRemove; }

Rule WholeColumn(bool fill) {
  return [fill](const Inputs& inputs) -> absl::StatusOr<CheckedOp> {
    ABSL_ASSIGN_OR_RETURN(const int64_t count, CountAt(inputs, 1));
    TensorType type = inputs[0];
    if (fill || type.rank() == 0) {
      type.shape.insert(type.shape.begin(), count);
      if (inputs.size() > 2) type = inputs[2];
      return CheckedOp{{type}, Kernel([type](const Context& context, Given x) {
                         return OneResult(Converted(context, x[0], type));
                       })};
    }
    if (type.shape[0] != count) {
      return Error(Reason::kBreaksTable, "the table has ", count,
                   " rows, but the values are ", type);
    }
    // An edit that changes nothing, so that those before it stay a patch.
    return CheckedOp{{type}, Editor([type](const Context&, Given) {
                       return kernels::Edit{type.shape, /*overwrites=*/false,
                                            [](const Context&, const Tensor&) {
                                              return absl::OkStatus();
                                            }};
                     })};
  };
}

Rule AsMask(bool reads_columns) {
  return [=](const Inputs& inputs) { return CheckMask(inputs, reads_columns); };
}

Rule IsInWeakly(const v1::Step& step) {
  return [&step](const Inputs& inputs) -> absl::StatusOr<CheckedOp> {
    ABSL_RETURN_IF_ERROR(inputs.Expect(2));
    TensorType set = inputs[1];
    // The kernel converts the set to the dtype that it was checked with.
    if (set.dtype == Dtype::kF64 && IsFloat(inputs[0].dtype)) {
      set.dtype = inputs[0].dtype;
    }
    Input given[] = {inputs.all()[0], inputs.all()[1]};
    given[1].type = &set;
    return CheckOp(step, inputs.With(given));
  };
}

Rule PageOfRows(const v1::Table& step) {
  return [&step](const Inputs& inputs) -> absl::StatusOr<CheckedOp> {
    int64_t limit = kDefaultPageRows;
    if (step.has_limit()) {
      ABSL_ASSIGN_OR_RETURN(limit, inputs.Resolve(step.limit()));
    }
    if (limit < 0) {
      return Error(Reason::kInvalidArgument,
                   "the limit must not be negative, but is ", limit);
    }
    const bool masked = !step.where().empty();
    const bool resumes = inputs.size() == (masked ? 3 : 2);
    const TensorType key = {inputs[0].dtype, {1}};
    if (resumes && (inputs[1].rank() > 1 || inputs[1].count() != 1)) {
      return Error(Reason::kShapeMismatch,
                   "a scan goes on after one key, but this is ", inputs[1]);
    }
    if (resumes && inputs[0].count() > 0) {
      ABSL_RETURN_IF_ERROR(ExpectKeys(inputs, 1, key.dtype));
    }
    return CheckedOp{
        {RowsType()},
        Kernel([=](const Context& context, Given x) -> absl::StatusOr<Tensors> {
          kernels::KeyPage page = {limit, nullptr,
                                   masked ? &x.back() : nullptr};
          if (resumes && x[0].count() > 0) {
            ABSL_ASSIGN_OR_RETURN(x[1], Converted(context, x[1], key));
            page.after = &x[1];
          }
          return OneResult(kernels::RowsOfPage(context, x[0], page));
        })};
  };
}

Rule AsQuery() { return CheckQuery; }

Dtype ScoreDtype(Dtype column) { return Promote(column, Dtype::kF32); }

Rule RowsOfMask() { return CheckRowsOfMask; }

// core/program replaces these by the steps above.
OpDefs TableOps() {
  using Table = v1::Table;
  return {Declare(
      &v1::Step::table,
      {.signatures = {
           {Table::FUNCTION_UPSERT, "upsert(name, keys, **columns)"},
           {Table::FUNCTION_DELETE_ROWS,
            "delete_rows(name, keys?, where, **parameters)"},
           {Table::FUNCTION_GET_ROWS,
            "get_rows(name, keys, columns) -> found, key"},
           {Table::FUNCTION_COUNT_ROWS,
            "count_rows(name, where, **parameters)"},
           {Table::FUNCTION_SCAN_ROWS,
            "scan_rows(name, after?, limit, where, columns, **parameters) -> "
            "key"},
           {Table::FUNCTION_SEARCH,
            "search(name, column, query, k, metric, where, columns, "
            "**parameters) -> score, key"},
           {Table::FUNCTION_SET_COLUMN,
            "set_column(name, column, values, fill)"},
           {Table::FUNCTION_DROP_COLUMN, "drop_column(name, column)"},
           {Table::FUNCTION_DROP_TABLE, "drop_table(name)"}}})};
}

}  // namespace tensord::ops
