// Tensors by name, with the state that orders their readers and writers.

#ifndef TENSORD_SERVER_SESSIONS_NAME_TABLE_H_
#define TENSORD_SERVER_SESSIONS_NAME_TABLE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "absl/time/time.h"
#include "core/runtime/budget.h"
#include "core/tensor/tensor.h"
#include "server/persistence/saved_names.h"
#include "server/persistence/saved_size.h"

namespace tensord::sessions {

class Handle;
class Transaction;

// What has to wait until no lock is held: freeing a tensor can take
// milliseconds, and a callback may do anything. Declare it before the lock.
class Aftermath {
 public:
  Aftermath() = default;
  Aftermath(const Aftermath&) = delete;
  Aftermath& operator=(const Aftermath&) = delete;
  ~Aftermath() {
    for (auto& callback : callbacks_) std::move(callback)();
  }

  void Drop(Tensor tensor) { tensors_.push_back(std::move(tensor)); }
  void Call(absl::AnyInvocable<void() &&> callback) {
    callbacks_.push_back(std::move(callback));
  }

 private:
  Tensors tensors_;
  std::vector<absl::AnyInvocable<void() &&>> callbacks_;
};

// A place in the line for a name's lock.
struct Claim {
  Transaction* transaction = nullptr;
  bool exclusive = false;
  bool granted = false;
};

// All that is known about one name, which need not have a tensor.
struct Slot {
  Tensor tensor;         // Without a buffer if its elements were lost on disk.
  uint64_t version = 0;  // 0 while there is no tensor.
  // Whether it is "TABLE/key" of a table. Every writer of a name "TABLE/..."
  // shares the lock of that name, be it a table's or not.
  bool table_key = false;
  persistence::SavedSize saved;  // Zero unless it is on disk.

  int references = 0;  // The SlotRefs that keep it in its table.
  // The programs now computing on a snapshot of it. The late ones began while
  // a patch was waiting for the others, and give way to it.
  int readers = 0;
  std::vector<Transaction*> late_readers;
  Transaction* patcher = nullptr;  // Waits for them.
  // When its readers last let a patch go on that had waited for them.
  absl::Time held_up_patch_at = absl::InfinitePast();
  // A patch is about to be applied in place, so nobody may copy `tensor`.
  bool gated = false;
  // Someone has looked at it since its current writer took a snapshot.
  bool observed = false;
  // A commit that writes it is on its way to disk.
  bool saving = false;
  std::vector<Claim> claims;  // First come, first served.
  absl::flat_hash_map<uint64_t, Handle*> waits;
};

class SlotRef;

// Its session's mutex guards it.
class NameTable {
 public:
  // A node-based map, so that a commit touches only the names that it writes.
  using Slots = std::map<std::string, Slot, std::less<>>;

  explicit NameTable(std::shared_ptr<Budget> bookkeeping)
      : bookkeeping_(std::move(bookkeeping)) {}
  NameTable(const NameTable&) = delete;
  NameTable& operator=(const NameTable&) = delete;

  // Makes a slot if there is none. Each call needs one SlotRef::Release.
  SlotRef Reference(std::string_view name);

  // Whether "TABLE/key" is the keys of a table.
  bool HasTable(std::string_view table) const;
  // The tensors that are named as columns of that table, in order.
  std::vector<const Slots::value_type*> ColumnsOf(std::string_view table) const;

  // Removes every tensor.
  void Clear(Aftermath& aftermath);

  const Slots& slots() const { return slots_; }
  int64_t tensor_count() const { return tensor_count_; }

 private:
  friend class SlotRef;

  const std::shared_ptr<Budget> bookkeeping_;
  Slots slots_;
  int64_t tensor_count_ = 0;
};

// A counted reference to a slot. Releasing needs the session's mutex, so no
// destructor does it.
class SlotRef {
 public:
  Slot* operator->() const { return &position_->second; }
  const std::string& name() const { return position_->first; }

  // If the name is new, the caller has charged CostOfName(name).
  void Put(Tensor tensor, uint64_t version, Aftermath& aftermath) const;
  void Erase(Aftermath& aftermath) const;

  void Release() const;

 private:
  friend class NameTable;

  SlotRef(NameTable& table, NameTable::Slots::iterator position)
      : table_(&table), position_(position) {
    ++position->second.references;
  }

  NameTable* table_;
  NameTable::Slots::iterator position_;
};

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_NAME_TABLE_H_
