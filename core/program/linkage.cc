#include "core/program/linkage.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/program/graph.h"
#include "core/program/plan.h"
#include "core/program/write_order.h"

namespace tensord::program {

absl::StatusOr<Linker::Extent> Linker::Add(
    const v1::Program& program, absl::Span<const std::string_view> reads) {
  linkage_.reads.insert(linkage_.reads.end(), reads.begin(), reads.end());
  for (const v1::Store& store : program.store()) {
    linkage_.stores.emplace_back(store.name());
  }
  linkage_.deletes.insert(linkage_.deletes.end(), program.delete_().begin(),
                          program.delete_().end());
  Extent extent = {
      .steps = program.steps_size(),
      .writes = !program.store().empty() || !program.delete_().empty(),
      .first_use = linkage_.table_uses.size()};
  for (int i = 0; i < program.steps_size(); ++i) {
    const v1::Step& step = program.steps(i);
    if (step.has_table()) {
      const absl::Status added = AddTableUse(TableUse::Of(step.table()));
      if (!added.ok()) return InStep(i, step, added);
      extent.steps += step.table().columns_size();
    }
    if (!step.has_call()) continue;
    const absl::StatusOr<Extent> callee = Follow(step.call().program());
    if (!callee.ok()) return InStep(i, step, callee.status());
    extent.steps += callee->steps;
    extent.depth = std::max(extent.depth, callee->depth);
    extent.writes |= callee->writes;
    if (extent.steps > kMaxSteps) {
      return LimitExceeded("max_steps", kMaxSteps, extent.steps);
    }
  }
  extent.end_of_uses = linkage_.table_uses.size();
  return extent;
}

absl::StatusOr<Linker::Extent> Linker::Follow(std::string_view name) {
  if (const auto seen = extents_.find(name); seen != extents_.end()) {
    const Extent& extent = seen->second;
    ABSL_RETURN_IF_ERROR(CheckDepth(extent.depth));
    if (extent.writes) {
      return Error(Reason::kDuplicateName, Quote(name),
                   " writes tensors, so a request can call it only once");
    }
    for (size_t i = extent.first_use; i < extent.end_of_uses; ++i) {
      linkage_.table_uses.push_back(linkage_.table_uses[i]);
    }
    return extent;
  }
  if (linkage_.programs.contains(name)) {
    return Error(Reason::kRecursiveCall, Quote(name), " would call itself");
  }
  ABSL_RETURN_IF_ERROR(CheckDepth(1));
  const std::shared_ptr<const StoredProgram> program = find_(name);
  if (program == nullptr) return ProgramNotFound(name);
  linkage_.programs[program->name()] = program;

  ++depth_;
  absl::StatusOr<Extent> extent =
      Add(program->definition().body(), program->reads());
  --depth_;
  if (!extent.ok()) return InProgram(name, extent.status());
  ++extent->depth;
  return extents_[program->name()] = *extent;
}

absl::Status Linker::AddCall(std::string_view name) {
  ABSL_ASSIGN_OR_RETURN(const Extent callee, Follow(name));
  linkage_.step_count += callee.steps;
  if (linkage_.step_count <= kMaxSteps) return absl::OkStatus();
  return LimitExceeded("max_steps", kMaxSteps, linkage_.step_count);
}

absl::Status Linker::AddTableUse(TableUse use) {
  ABSL_RETURN_IF_ERROR(ValidateUse(use));
  linkage_.table_uses.push_back(std::move(use));
  return absl::OkStatus();
}

Linkage Linker::Finish() && {
  std::ranges::sort(linkage_.reads);
  linkage_.reads.erase(std::ranges::unique(linkage_.reads).begin(),
                       linkage_.reads.end());
  return std::move(linkage_);
}

absl::Status Linker::CheckDepth(int more) const {
  if (depth_ + more <= kMaxCallDepth) return absl::OkStatus();
  return LimitExceeded("max_call_depth", kMaxCallDepth, depth_ + more);
}

absl::Status ProgramNotFound(std::string_view name) {
  return WithDetail(
      Error(Reason::kProgramNotFound, "no program is stored as ", Quote(name)),
      "name", name.substr(0, 256));
}

absl::StatusOr<Linkage> Linkage::Of(const v1::Program& program,
                                    FindProgram find) {
  Linker linker(find);
  ABSL_ASSIGN_OR_RETURN(const Linker::Extent extent,
                        linker.Add(program, StoredInputs(program)));
  Linkage linkage = std::move(linker).Finish();
  linkage.step_count = extent.steps;
  ABSL_RETURN_IF_ERROR(CheckWriteOrder(program, linkage));
  return linkage;
}

absl::StatusOr<Linkage> Linkage::Of(
    std::shared_ptr<const StoredProgram> program, FindProgram find) {
  const StoredProgram& own = *program;
  ABSL_ASSIGN_OR_RETURN(Linkage linkage, Survey(std::move(program), find));
  ABSL_RETURN_IF_ERROR(CheckWriteOrder(own, linkage));
  return linkage;
}

absl::StatusOr<Linkage> Linkage::Survey(
    std::shared_ptr<const StoredProgram> program, FindProgram find) {
  const std::string& own = program->name();
  const auto find_either =
      [&find, program = std::move(program)](std::string_view name) {
        return name == program->name() ? program : find(name);
      };
  Linker linker(find_either);
  ABSL_RETURN_IF_ERROR(linker.AddCall(own));
  return std::move(linker).Finish();
}

}  // namespace tensord::program
