#include "core/program/stored_program.h"

#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/text/codec.h"
#include "core/program/declarations.h"
#include "core/program/graph.h"
#include "core/program/plan.h"
#include "core/program/plan_cache.h"
#include "core/tensor/names.h"

namespace tensord::program {
namespace {

absl::Status ValidateNames(const v1::Step& step, Locals& locals) {
  if (step.op_case() == v1::Step::OP_NOT_SET) {
    return Error(Reason::kInvalidArgument,
                 "the step has no op, or one that this server does not know");
  }
  if (step.table().fetch()) {
    return Error(Reason::kInvalidArgument,
                 "a stored program declares its results, so it cannot use the "
                 "step's `fetch`");
  }
  std::vector<std::string_view> used = NamesInParameters(step);
  for (const v1::Operand& operand : step.inputs()) {
    if (operand.has_local()) used.emplace_back(operand.local());
  }
  for (const std::string_view name : used) {
    ABSL_RETURN_IF_ERROR(FindLocal(locals, name).status());
  }
  for (const std::string& name : step.outputs()) {
    if (!name.empty()) ABSL_RETURN_IF_ERROR(DefineLocal(locals, name, 0));
  }
  return absl::OkStatus();
}

absl::Status ValidateWritten(std::string_view name) {
  if (!IsPrivate(name)) return absl::OkStatus();
  return Error(Reason::kInvalidArgument, "a stored program cannot write ",
               Quote(name), ", which belongs to one handle");
}

absl::Status ValidateNames(const v1::Definition& definition) {
  const v1::Program& body = definition.body();
  if (!body.source().empty() || !definition.signature().empty()) {
    return Error(Reason::kInvalidArgument,
                 "a stored program must be steps, not text");
  }
  if (body.steps_size() > kMaxSteps) {
    return LimitExceeded("max_steps", kMaxSteps, body.steps_size());
  }
  Locals locals;
  for (const v1::Declaration& parameter : definition.parameters()) {
    ABSL_RETURN_IF_ERROR(DefineLocal(locals, parameter.name(), 0));
  }
  for (const auto& [name, tensor] : body.inputs()) {
    ABSL_RETURN_IF_ERROR(DefineLocal(locals, name, 0));
  }
  for (int i = 0; i < body.steps_size(); ++i) {
    const absl::Status status = ValidateNames(body.steps(i), locals);
    if (!status.ok()) return InStep(i, body.steps(i), status);
  }
  for (const std::string& name : body.fetch()) {
    const absl::Status status = FindLocal(locals, name).status();
    if (!status.ok()) return WithPrefix(status, "fetch: ");
  }
  for (const v1::Store& store : body.store()) {
    const absl::Status status = FindLocal(locals, store.local()).status();
    if (!status.ok()) return WithPrefix(status, "store: ");
    ABSL_RETURN_IF_ERROR(ValidateWritten(store.name()));
  }
  for (const std::string& name : body.delete_()) {
    ABSL_RETURN_IF_ERROR(ValidateWritten(name));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const StoredProgram>> StoredProgram::Define(
    const Context& context, std::string name, v1::Definition definition,
    const absl::flat_hash_map<std::string_view, Tensor>& temporaries) {
  ABSL_RETURN_IF_ERROR(ValidateDeclarations(definition));
  ABSL_RETURN_IF_ERROR(ValidateNames(definition));
  std::shared_ptr<StoredProgram> program(
      new StoredProgram(std::move(name), std::move(definition)));
  v1::Program& body = *program->definition_.mutable_body();

  for (auto& [local, message] : *body.mutable_inputs()) {
    absl::StatusOr<Tensor> tensor = ops::FromProto(context, message);
    if (!tensor.ok()) {
      return WithPrefix(tensor.status(),
                        absl::StrCat("input ", Quote(local), ": "));
    }
    v1::Tensor type;
    ops::WriteType(tensor->type(), type);
    message.Swap(&type);
    program->inputs_[local] = *std::move(tensor);
  }
  for (const std::string_view read : StoredInputs(body)) {
    if (!IsPrivate(read)) {
      program->reads_.push_back(read);
      continue;
    }
    const auto found = temporaries.find(read);
    if (found == temporaries.end()) return TensorNotFound(read);
    ABSL_ASSIGN_OR_RETURN(program->captures_[read],
                          kernels::Compact(context, found->second));
  }
  for (const v1::Step& step : body.steps()) {
    if (step.has_call()) program->calls_.emplace_back(step.call().program());
    for (int i = 1; step.has_gradient() && i < step.inputs_size(); ++i) {
      program->variables_.insert(step.inputs(i).local());
    }
  }

  const int64_t bytes =
      sizeof(StoredProgram) + program->definition_.SpaceUsedLong();
  ABSL_RETURN_IF_ERROR(context.Charge(bytes));
  program->budget_ = context.shared_budget();
  program->charged_ = bytes;
  program->plans_ = std::make_unique<PlanCache>(context.shared_budget());
  return program;
}

StoredProgram::StoredProgram(std::string name, v1::Definition definition)
    : name_(std::move(name)), definition_(std::move(definition)) {}

StoredProgram::~StoredProgram() {
  if (budget_ != nullptr) budget_->Refund(charged_);
}

int64_t StoredProgram::constant_bytes() const {
  int64_t bytes = 0;
  for (const Constants* constants : {&inputs_, &captures_}) {
    for (const auto& [name, tensor] : *constants) {
      bytes = SaturatingAdd(bytes, kernels::EncodedBytes(tensor));
    }
  }
  return bytes;
}

}  // namespace tensord::program
