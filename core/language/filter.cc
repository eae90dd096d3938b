#include "core/language/filter.h"

#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/language/compiler.h"
#include "core/tensor/names.h"

namespace tensord::language {
namespace {

using Lowered = std::shared_ptr<const v1::Program>;

absl::Status CheckForm(const Source& source) {
  const std::vector<Statement>& statements = source.statements();
  if (statements.empty()) {
    return Error(Reason::kInvalidArgument, "it is blank");
  }
  if (statements.size() != 1 || statements[0].kind != Statement::kResult) {
    return Error(Reason::kInvalidArgument,
                 "it must be one expression; to compare, write ==");
  }
  if (source.outline().actions.empty()) return absl::OkStatus();
  return Error(Reason::kInvalidArgument,
               "it cannot call a program or use a table; pass the result of "
               "that as a parameter");
}

// These read as if they were about one row, and would pass or fail them all.
absl::Status CheckIsByRow(const v1::Step& step) {
  const v1::Reduce::Function function = step.reduce().function();
  if ((function == v1::Reduce::FUNCTION_ANY ||
       function == v1::Reduce::FUNCTION_ALL) &&
      !step.reduce().has_axis()) {
    return Error(Reason::kInvalidArgument,
                 "`any` and `all` need an axis; for each row, write axis=1");
  }
  if (step.has_size() && step.inputs(0).has_stored()) {
    return Error(Reason::kInvalidArgument, "the length of ",
                 Quote(step.inputs(0).stored()),
                 " is that of the whole column, and not of a row; keep lengths "
                 "in a column of their own");
  }
  return absl::OkStatus();
}

absl::StatusOr<Lowered> LowerFilter(const v1::Table& step, Reserve reserve) {
  ABSL_ASSIGN_OR_RETURN(const auto source,
                        Source::Parse(step.where(), Dialect::kFilter));
  ABSL_RETURN_IF_ERROR(CheckForm(*source));
  v1::Definition definition;
  for (const std::string& name : step.parameters()) {
    definition.add_parameters()->set_name(name);
  }
  ABSL_RETURN_IF_ERROR(Lower(
      *source, [](std::string_view) { return nullptr; }, reserve, definition));
  v1::Program& body = *definition.mutable_body();
  if (body.fetch_size() != 1) {
    return Error(Reason::kInvalidArgument, "it must give one value, not ",
                 body.fetch_size(), "; join conditions with `and`");
  }
  for (v1::Step& inner : *body.mutable_steps()) {
    ABSL_RETURN_IF_ERROR(CheckIsByRow(inner));
    for (v1::Operand& operand : *inner.mutable_inputs()) {
      if (!operand.has_stored()) continue;
      operand.set_stored(ColumnName(step.name(), operand.stored()));
    }
  }
  return std::make_shared<const v1::Program>(std::move(body));
}

// Its place is in the filter, and must not be taken for one in a program.
absl::Status WithoutPlace(const absl::Status& status) {
  absl::Status plain = status;
  status.ForEachPayload([&](std::string_view key, const absl::Cord&) {
    if (key.ends_with("/line") || key.ends_with("/column")) {
      plain.ErasePayload(key);
    }
  });
  return plain;
}

}  // namespace

program::LowerFilter FilterLowering(Reserve reserve) {
  // A stored program's step comes again with each call.
  return [reserve, known = absl::flat_hash_map<const v1::Table*, Lowered>()](
             const v1::Table& step) mutable -> absl::StatusOr<Lowered> {
    if (const auto found = known.find(&step); found != known.end()) {
      return found->second;
    }
    const int64_t bytes = std::ssize(step.where());
    if (bytes > kMaxSourceBytes) {
      return WithPrefix(
          LimitExceeded("max_source_bytes", kMaxSourceBytes, bytes),
          "it is too long, so pass lists as parameters: ");
    }
    // Only one short filter goes uncounted.
    const int64_t memory = bytes * kMemoryPerSourceByte;
    if (!known.empty() || memory > Draft::kAllowanceBytes) {
      ABSL_RETURN_IF_ERROR(reserve(memory + Draft::kAllowanceBytes));
    }
    const absl::StatusOr<Lowered> lowered = LowerFilter(step, reserve);
    if (!lowered.ok()) return WithoutPlace(lowered.status());
    return known[&step] = *lowered;
  };
}

absl::Status CheckFilters(const v1::Program& program, Reserve reserve) {
  const program::LowerFilter lower = FilterLowering(reserve);
  for (const v1::Step& step : program.steps()) {
    if (step.table().where().empty()) continue;
    const absl::Status status = lower(step.table()).status();
    if (status.ok()) continue;
    return WithPrefix(status, absl::StrCat("in the filter ",
                                           Quote(step.table().where()), ": "));
  }
  return absl::OkStatus();
}

}  // namespace tensord::language
