#include "server/sessions/table_drafts.h"

#include "core/kernels/copy/copy.h"
#include "core/kernels/table/key_index.h"
#include "core/tensor/names.h"

namespace tensord::sessions {
namespace {

bool IsKeyColumn(std::string_view name) {
  return name.substr(TableOfName(name).size() + 1) == kKeyColumn;
}

}  // namespace

void TableDrafts::Add(const NameTable& names, std::string_view table,
                      bool trusts_keys) {
  Draft& draft = drafts_[table];
  draft.trusts_keys = trusts_keys;
  const bool exists = names.HasTable(table);
  for (const auto* column : names.ColumnsOf(table)) {
    const auto& [name, slot] = *column;
    if (!exists) draft.squatter = name;
    if (slot.tensor.buffer() == nullptr) continue;
    draft.columns[name] = slot.tensor.type();
    // Its elements are read only by the writer of the keys, who has their lock.
    if (!trusts_keys && IsKeyColumn(name) && !slot.claims.empty() &&
        slot.claims.front().exclusive) {
      draft.keys = slot.tensor;
    }
  }
}

TableDrafts::Draft* TableDrafts::DraftOf(std::string_view name) {
  const auto found = drafts_.find(TableOfName(name));
  return found == drafts_.end() ? nullptr : &found->second;
}

void TableDrafts::Store(const std::string& name, const Tensor& tensor) {
  Draft* const draft = DraftOf(name);
  if (draft == nullptr) return;
  draft->columns[name] = tensor.type();
  if (!IsKeyColumn(name)) return;
  draft->writes_keys = true;
  draft->keys = tensor;
}

void TableDrafts::Patch(const std::string& name, const kernels::Patch& patch) {
  Draft* const draft = DraftOf(name);
  if (draft == nullptr) return;
  draft->columns[name].shape = patch.shape();
  if (!IsKeyColumn(name)) return;
  draft->writes_keys = true;
  draft->patch_of_keys = &patch;
}

void TableDrafts::Delete(const std::string& name) {
  Draft* const draft = DraftOf(name);
  if (draft == nullptr) return;
  draft->columns.erase(name);
  draft->drops_keys |= IsKeyColumn(name);
}

absl::Status TableDrafts::Check(const Context& context) const {
  for (const auto& [table, draft] : drafts_) {
    absl::Status status = CheckShapes(table, draft);
    if (status.ok()) status = CheckKeys(context, draft);
    if (status.ok()) continue;
    if (!HasReason(status, Reason::kBreaksTable)) return status;
    return WithDetail(
        WithPrefix(status, absl::StrCat(draft.squatter.empty()
                                            ? "this would break the table "
                                            : "cannot create the table ",
                                        Quote(table), ": ")),
        "table", table);
  }
  return absl::OkStatus();
}

absl::Status TableDrafts::CheckShapes(std::string_view table,
                                      const Draft& draft) {
  if (!draft.squatter.empty()) {
    return Error(
        Reason::kBreaksTable, "the tensor ", Quote(draft.squatter),
        " has the name of a column; delete it, or choose another name");
  }
  if (draft.drops_keys && !draft.columns.empty()) {
    return Error(Reason::kBreaksTable, Quote(draft.columns.begin()->first),
                 " would be left without keys; drop the table instead");
  }
  const auto found = draft.columns.find(ColumnName(table, kKeyColumn));
  if (found == draft.columns.end()) return absl::OkStatus();
  const TensorType& keys = found->second;
  if (!kernels::IsTypeOfKeys(keys)) {
    return Error(Reason::kBreaksTable,
                 "its keys must be a vector of strings or i64, not ", keys);
  }
  for (const auto& [name, type] : draft.columns) {
    if (type.rank() > 0 && type.shape[0] == keys.shape[0]) continue;
    return Error(Reason::kBreaksTable, "it would have ", keys.shape[0],
                 " keys, but ", Quote(name), " would be ", type);
  }
  return absl::OkStatus();
}

absl::Status TableDrafts::CheckKeys(const Context& context,
                                    const Draft& draft) {
  if (draft.trusts_keys || !draft.writes_keys) return absl::OkStatus();
  Tensor keys = draft.keys;
  if (const kernels::Patch* patch = draft.patch_of_keys) {
    ABSL_ASSIGN_OR_RETURN(const Tensor copy, kernels::Clone(context, keys));
    ABSL_ASSIGN_OR_RETURN(keys, patch->Applied(context, copy));
  }
  return kernels::CheckDistinctKeys(context, keys);
}

}  // namespace tensord::sessions
