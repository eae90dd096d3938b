#include "tests/core/language/text_session.h"

#include <utility>
#include <variant>

#include "core/language/compiler.h"
#include "core/language/filter.h"
#include "core/language/signature.h"
#include "core/tensor/names.h"

namespace tensord::language {
namespace {

absl::Status Grant(int64_t) { return absl::OkStatus(); }

}  // namespace

TextSession::TextSession(int64_t memory_limit)
    : budget_(std::make_shared<Budget>("memory_limit", memory_limit)) {}

std::shared_ptr<const program::StoredProgram> TextSession::Find(
    std::string_view name) const {
  const auto found = programs_.find(name);
  return found == programs_.end() ? nullptr : found->second;
}

// Here any prefix that has keys is a table.
std::vector<std::string> TextSession::ColumnsOf(std::string_view table) const {
  std::vector<std::string> names;
  if (!tensors_.contains(ColumnName(table, kKeyColumn))) return names;
  for (const auto& [name, tensor] : tensors_) {
    if (TableOfName(name) == table) names.push_back(name);
  }
  return names;
}

absl::StatusOr<std::vector<TextSession::Result>> TextSession::Run(
    const v1::Program& request, const Cancellation* deadline) {
  Context context(allocator_, budget_, pool_, deadline);
  kernels_.clear();
  context.ExplainInto(&kernels_);
  ABSL_ASSIGN_OR_RETURN(const auto source, Source::Parse(request.source()));
  ABSL_ASSIGN_OR_RETURN(program::Linkage linkage,
                        Link(*source, request, [this](std::string_view name) {
                          return Find(name);
                        }));
  ABSL_RETURN_IF_ERROR(program::LinkTables(
      [this](std::string_view table) { return ColumnsOf(table); }, linkage));
  linkage.tables.lower_filter = FilterLowering(Grant);
  program::Snapshot snapshot;
  for (const std::string_view name : linkage.reads) {
    const auto found = tensors_.find(name);
    if (found != tensors_.end()) snapshot[name] = found->second;
  }
  Draft draft(*source, Grant);
  ABSL_ASSIGN_OR_RETURN(program::Plan plan,
                        Compile(draft, context, request, linkage,
                                std::move(snapshot), /*check_only=*/false));
  absl::StatusOr<program::Outcome> outcome = std::move(plan).Run(context);
  if (!outcome.ok()) return draft.Locate(outcome.status());

  patch_count_ = 0;
  std::vector<Tensor> stored(linkage.stores.size());
  for (size_t i = 0; i < stored.size(); ++i) {
    if (const auto* patch = std::get_if<kernels::Patch>(&outcome->stored[i])) {
      const Tensor& base = tensors_.find(linkage.stores[i])->second;
      ABSL_ASSIGN_OR_RETURN(stored[i], patch->Prepare(context, base));
      patch->Apply(context, stored[i], base.count());
      ++patch_count_;
    } else if (const auto* tensor = std::get_if<Tensor>(&outcome->stored[i])) {
      stored[i] = *tensor;
    }
  }
  for (size_t i = 0; i < stored.size(); ++i) {
    const auto* shared =
        std::get_if<kernels::ResultOfPatch>(&outcome->stored[i]);
    tensors_[std::string(linkage.stores[i])] =
        stored[shared ? shared->index : i];
  }
  for (const std::string_view name : linkage.deletes)
    tensors_.erase(std::string(name));
  std::vector<Result> results;
  results.reserve(draft.labels().size());
  for (int i = 0; i < draft.labels().size(); ++i) {
    results.push_back({draft.labels()[i], outcome->fetched[i]});
  }
  return results;
}

absl::Status TextSession::Define(const std::string& name,
                                 std::string_view signature,
                                 std::string_view text) {
  v1::Definition definition;
  definition.set_signature(signature);
  ABSL_RETURN_IF_ERROR(LowerSignature(definition));
  ABSL_ASSIGN_OR_RETURN(const auto source, Source::Parse(text));
  ABSL_RETURN_IF_ERROR(Lower(
      *source, [this](std::string_view callee) { return Find(callee); }, Grant,
      definition));
  ABSL_ASSIGN_OR_RETURN(auto defined, program::StoredProgram::Define(
                                          {allocator_, budget_, pool_}, name,
                                          std::move(definition),
                                          {tensors_.begin(), tensors_.end()}));
  programs_[name] = std::move(defined);
  return absl::OkStatus();
}

void TextSession::Clear() {
  tensors_.clear();
  programs_.clear();
}

}  // namespace tensord::language
