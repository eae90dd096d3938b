#include "server/grpc/program_call.h"

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/program/stored_program.h"
#include "server/grpc/programs.h"

namespace tensord::rpc {

ProgramCall::ProgramCall(v1::CallProgramRequest& call,
                         v1::ExecuteRequest& request)
    : program_(*request.mutable_program()), step_(*program_.add_steps()) {
  step_.mutable_call()->set_program(call.name());
  for (auto& [name, argument] : *call.mutable_arguments()) {
    if (argument.has_literal() &&
        argument.literal().dtype() == v1::DTYPE_UNSPECIFIED) {
      untyped_.push_back(step_.inputs_size());
    }
    step_.mutable_call()->add_parameters(name);
    step_.add_inputs()->Swap(&argument);
  }
  program_.mutable_store()->Swap(call.mutable_store());

  request.set_handle(call.handle());
  request.set_encoding(call.encoding());
  request.set_check_only(call.check_only());
  request.mutable_preconditions()->Swap(call.mutable_preconditions());
  request.set_request_id(call.request_id());
  request.mutable_forget_request_ids()->Swap(call.mutable_forget_request_ids());
  request.mutable_release()->Swap(call.mutable_release());
  request.set_explain(call.explain());
}

absl::Status ProgramCall::Bind(sessions::ProgramTable::Find find) {
  ABSL_ASSIGN_OR_RETURN(const sessions::ProgramTable::Entry* entry,
                        Require(find, step_.call().program()));
  const v1::Definition& definition = entry->program->definition();

  absl::flat_hash_map<std::string_view, v1::Dtype> dtypes;
  for (const v1::Declaration& parameter : definition.parameters()) {
    dtypes[parameter.name()] = parameter.dtype();
  }
  for (const int i : untyped_) {
    step_.mutable_inputs(i)->mutable_literal()->set_dtype(
        dtypes[step_.call().parameters(i)]);
  }

  absl::flat_hash_set<std::string_view> stored;
  for (const v1::Store& store : program_.store()) stored.insert(store.local());
  step_.clear_outputs();
  program_.clear_fetch();
  for (const v1::Declaration& result : definition.results()) {
    step_.add_outputs(result.name());
    if (!stored.contains(result.name())) program_.add_fetch(result.name());
  }
  return absl::OkStatus();
}

}  // namespace tensord::rpc
