#include "server/sessions/name_table.h"

namespace tensord::sessions {

SlotRef NameTable::Reference(std::string_view name) {
  auto position = slots_.lower_bound(name);
  if (position == slots_.end() || position->first != name) {
    position = slots_.try_emplace(position, std::string(name));
  }
  return {*this, position};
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
}

void SlotRef::Release() const {
  Slot& slot = position_->second;
  if (--slot.references == 0 && slot.version == 0) {
    table_->slots_.erase(position_);
  }
}

}  // namespace tensord::sessions
