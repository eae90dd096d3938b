// Reads one snapshot of a session, and commits all of its writes or none.
//
// Transactions are serialisable, by these rules.
//
// - A writer locks the names that it writes before it takes its snapshot. It
//   joins all of their lines at once, so there is no deadlock, and no thread
//   waits with it. Readers take no locks.
// - A writer takes effect at its commit if what it read is unchanged by then.
//   If not, it takes effect as of its snapshot, provided that nobody has looked
//   at the names that it writes in the meantime.
// - If neither holds it runs again, now with shared locks on what it reads. So
//   a long program is never starved by short ones.
// - One that writes only "$" names, which no other handle sees, is a reader of
//   the shared names.
//
// A patch is applied in place once the programs that are reading its tensor
// finish, while new ones wait at a gate. If that takes about as long as a copy
// would, or something else holds the buffer, the gate opens and a copy is made.
//
// A writer of a durable session's shared names is published only after its
// sync, so it always takes effect at its commit, never as of its snapshot. It
// also locks the names in its preconditions. See durable_commit.h.

#ifndef TENSORD_SERVER_STORE_TRANSACTION_H_
#define TENSORD_SERVER_STORE_TRANSACTION_H_

#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "core/kernels/patch.h"
#include "core/runtime/context.h"
#include "server/store/name_table.h"
#include "server/store/session.h"

namespace tensord {

struct Precondition {
  std::string_view name;
  uint64_t version = 0;  // 0: it must not exist.
};

// All that a transaction will touch. The strings must outlive it.
struct Intent {
  std::vector<std::string_view> reads;  // Each once.
  std::vector<std::string_view> stores;
  std::vector<std::string_view> deletes;
  std::vector<Precondition> preconditions;
  std::string_view request_id;
};

// Whether it stores or deletes a name that is not private.
bool WritesSharedNames(const Intent& intent);

// Refuses bad names, a name written twice, and what `handle` may not write.
absl::Status Validate(const Intent& intent, const Handle& handle);

// A name's new tensor, or a patch to the one that the snapshot had.
using Change = std::variant<Tensor, Patch>;

struct Receipt {
  uint64_t version = 0;  // Of the commit; 0 if nothing was written.
  // An earlier request with this id made that commit, and this did nothing.
  bool already_applied = false;
};

// One thread at a time may use it, and any thread may call Interrupt.
class Transaction {
 public:
  enum class Start { kReady, kWaiting, kAlreadyApplied };

  // `intent` has passed Validate. `handle` must outlive the transaction.
  Transaction(Handle& handle, Intent intent);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  // Takes the snapshot, or a new one, and checks the preconditions and that
  // there is something to delete. After kWaiting it keeps its place in line,
  // and `resume`, if given, is called once it is worth calling Begin again.
  // That happens on any thread, perhaps before this returns.
  absl::StatusOr<Start> Begin(absl::AnyInvocable<void() &&> resume = nullptr);

  // Hands over those of Intent::reads that exist.
  absl::flat_hash_map<std::string_view, Tensor> TakeSnapshot();

  // The `index`th of Intent::reads as the snapshot had it; version 0 if absent.
  struct Read {
    SlotRef slot;
    uint64_t version = 0;
    TensorType type;
  };
  absl::Span<const Read> reads() const { return reads_; }

  // Tells patches that the caller has dropped the snapshot's tensors, or will
  // hold them for too long to wait for.
  void FinishReading();

  // Commits a change for each of Intent::stores, and the deletes. Returns false
  // if the transaction must begin and compute again. It blocks only if there
  // are patches or it is durable.
  absl::StatusOr<bool> Commit(const Context& context,
                              std::vector<Change> changes);

  // Whether it has to reach the disk. If so, a Commit that returned true has
  // yet to take effect, and may still fail.
  bool durable() const { return durable_; }
  // Calls `done` with that outcome, on any thread, perhaps before this returns.
  // It may destroy the transaction.
  void WhenSettled(absl::AnyInvocable<void(absl::Status) &&> done);

  const Receipt& receipt() const { return receipt_; }

  // What the commit stored, in the order of Intent::stores.
  absl::Span<const TensorType> stored_types() const { return stored_types_; }

  // Ends any waiting, now and from now on, with CANCELLED.
  void Interrupt();

 private:
  friend class DurableCommit;

  enum class Verdict { kCommit, kAgain, kAlreadyApplied };

  // Something that a commit still has to copy: an index into its changes, and
  // the tensor to patch.
  struct PendingCopy {
    int index;
    Tensor base;
  };

  absl::Status CheckSizes(const Budget& budget,
                          absl::Span<const Change> changes) const;
  absl::StatusOr<Verdict> TryCommit(const Context& context,
                                    std::vector<Change>& changes, bool patient,
                                    std::vector<PendingCopy>& copies);
  // Gives up its locks at the end of an attempt.
  void Unlock();
  void Settle(const absl::Status& outcome);

  // These need the session's mutex.
  void JoinLines();
  void LeaveLines(Aftermath& aftermath);
  void Wake(Aftermath& aftermath);
  void StopReading();
  bool Writes(const SlotRef& slot) const;
  bool Constrains(const Read& read) const;
  absl::Status CheckAlive() const;
  bool FindEarlierCommit();
  absl::Status CheckPreconditions() const;
  absl::StatusOr<Verdict> Judge();
  void AwaitReaders(absl::Span<const int> patched, bool patient);
  void OpenGates(absl::Span<const int> patched, Aftermath& aftermath);
  absl::Status Publish(std::vector<Change>& changes, Aftermath& aftermath);
  // The steps of Publish. Only the first two can fail.
  absl::StatusOr<int64_t> CountNewNames() const;
  absl::StatusOr<int64_t> ChargeBookkeeping();
  uint64_t Number(absl::Span<const Change> changes);
  void Install(std::vector<Change>& changes, Aftermath& aftermath);

  Handle& handle_;
  Session& session_;
  const Intent intent_;
  const bool writes_shared_names_;
  const bool durable_;

  absl::InlinedVector<Read, 2> reads_;
  absl::InlinedVector<SlotRef, 2> writes_;  // The stores, then the deletes.
  std::vector<SlotRef> conditions_;
  absl::flat_hash_map<std::string_view, Tensor> snapshot_;
  uint64_t listings_at_snapshot_ = 0;
  bool referenced_ = false;
  bool reading_ = false;
  bool in_line_ = false;
  bool locks_reads_ = false;
  bool gating_ = false;
  Receipt receipt_;
  absl::InlinedVector<TensorType, 2> stored_types_;

  // Other threads touch these, under the session's mutex.
  int64_t claims_not_granted_ = 0;
  bool interrupted_ = false;
  absl::AnyInvocable<void() &&> resume_;
  bool saving_ = false;
  absl::Status outcome_;
  absl::AnyInvocable<void(absl::Status) &&> settled_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_STORE_TRANSACTION_H_
