#include "server/sessions/name_table.h"

#include "core/tensor/names.h"

namespace tensord::sessions {

SlotRef NameTable::Reference(std::string_view name) {
  auto position = slots_.lower_bound(name);
  if (position == slots_.end() || position->first != name) {
    position = slots_.try_emplace(position, std::string(name));
  }
  return {*this, position};
}

bool NameTable::HasTable(std::string_view table) const {
  const auto key = slots_.find(ColumnName(table, kKeyColumn));
  return key != slots_.end() && key->second.table_key;
}

std::vector<const NameTable::Slots::value_type*> NameTable::ColumnsOf(
    std::string_view table) const {
  const std::string prefix = ColumnName(table, "");
  std::vector<const Slots::value_type*> columns;
  auto next = slots_.upper_bound(prefix);
  while (next != slots_.end() && next->first.starts_with(prefix)) {
    const size_t slash = next->first.find('/', prefix.size());
    if (slash != std::string::npos) {
      // Past all that is under this longer prefix.
      next = slots_.lower_bound(next->first.substr(0, slash) + char{'/' + 1});
      continue;
    }
    if (next->second.version != 0) columns.push_back(&*next);
    ++next;
  }
  return columns;
}

void NameTable::Clear(Aftermath& aftermath) {
  for (auto position = slots_.begin(); position != slots_.end();) {
    const SlotRef slot(*this, position++);
    slot.Erase(aftermath);
    slot.Release();
  }
}

void SlotRef::Put(Tensor tensor, uint64_t version, Aftermath& aftermath) const {
  Slot& slot = position_->second;
  if (slot.version == 0) ++table_->tensor_count_;
  aftermath.Drop(std::exchange(slot.tensor, std::move(tensor)));
  slot.version = version;
}

void SlotRef::Erase(Aftermath& aftermath) const {
  Slot& slot = position_->second;
  if (slot.version == 0) return;
  --table_->tensor_count_;
  table_->bookkeeping_->Refund(persistence::CostOfName(name()));
  aftermath.Drop(std::exchange(slot.tensor, Tensor()));
  slot.version = 0;
  slot.table_key = false;
  slot.saved = {};
}

void SlotRef::Release() const {
  Slot& slot = position_->second;
  if (--slot.references == 0 && slot.version == 0) {
    table_->slots_.erase(position_);
  }
}

}  // namespace tensord::sessions
