// Reads one snapshot of a session's tensors and programs, and commits all of
// its writes or none.
//
// Transactions are serialisable, by these rules.
//
// - A writer locks the names that it writes before it takes its snapshot. It
//   joins all of their lines at once, so there is no deadlock, and no thread
//   waits with it. Readers take no locks. One lock covers all the programs.
// - A writer takes effect at its commit if what it read is unchanged by then.
//   If not, it takes effect as of its snapshot, provided that nobody has looked
//   at the names that it writes in the meantime.
// - If neither holds it runs again, now with shared locks on what it reads. So
//   a long program is never starved by short ones.
// - One that writes only "$" names, which no other handle sees, is a reader of
//   the shared names.
// - One that changes programs, or has to reach the disk, always takes effect at
//   its commit.
// - One that writes a name "TABLE/COLUMN" shares the lock of "TABLE/key". So a
//   table keeps its length for such a writer, and its columns for one that
//   writes the keys.
//
// patcher.h says how a patch gets past its tensor's readers. A writer of a
// durable session's shared names is published only after its sync, and also
// locks the names in its preconditions: see durable_commit.h.

#ifndef TENSORD_SERVER_SESSIONS_TRANSACTION_H_
#define TENSORD_SERVER_SESSIONS_TRANSACTION_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "core/kernels/indexing/patch.h"
#include "core/runtime/context.h"
#include "server/sessions/name_table.h"
#include "server/sessions/session.h"

namespace tensord::sessions {

class DurableCommit;
class Patcher;

struct Precondition {
  std::string_view name;
  uint64_t version = 0;  // 0: it must not exist.
};

struct ProgramVersion {
  std::string_view name;
  uint64_t version = 0;
};

// All that a transaction will touch. The strings must outlive it.
struct Intent {
  std::vector<std::string_view> reads;  // Each once.
  std::vector<std::string_view> stores;
  std::vector<std::string_view> deletes;
  std::vector<Precondition> preconditions;
  std::string_view request_id;
  // The programs from which the names above were found.
  absl::InlinedVector<ProgramVersion, 2> calls;
  std::vector<std::string_view> defines;
  std::vector<std::string_view> program_deletes;
  // Likewise the tables, each with what Session::ColumnsOf gave.
  std::map<std::string_view, std::vector<std::string_view>> tables;
  // The stores that are the keys of a table, and are known to be distinct. This
  // is how a table comes to exist. In order of name.
  std::vector<std::string_view> table_keys;
  // Also deletes every shared tensor and program that it does not write.
  bool replaces_all = false;
  // Locks what it reads from the start, as a second run does.
  bool locks_reads = false;
};

bool ChangesPrograms(const Intent& intent);
// Whether it changes anything that another handle could see.
bool WritesSharedNames(const Intent& intent);

// Refuses bad names, a name written twice, and what `handle` may not write.
absl::Status Validate(const Intent& intent, const Handle& handle);

struct Receipt {
  uint64_t version = 0;  // Of the commit; 0 if nothing was written.
  // An earlier request with this id made that commit, and this did nothing.
  bool already_applied = false;
  // That request's reply, if it is kept.
  std::string earlier_reply;
  // What the commit stored, in the order of Intent::stores.
  absl::InlinedVector<TensorType, 2> stored_types;
};

// Begin, compute, Stage and Commit. One thread at a time may use it, and any
// thread may call Interrupt.
class Transaction {
 public:
  // kOutdated: one of Intent::calls or Intent::tables has changed, so the
  // caller needs a new intent, and a transaction for it.
  enum class Start { kReady, kWaiting, kAlreadyApplied, kOutdated };
  // kAgain: it must begin and compute again.
  enum class Finish { kDone, kWaiting, kAgain };
  // Called after kWaiting, once it is worth making the same call again. That
  // happens on any thread, perhaps before the first call has returned.
  using Resume = absl::AnyInvocable<void() &&>;

  // `intent` has passed Validate. `cancellation`, if given, is that of the work
  // on the snapshot, which a patch may preempt. It and `handle` must outlive
  // the transaction.
  Transaction(Handle& handle, Intent intent,
              Cancellation* cancellation = nullptr);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  const Intent& intent() const { return intent_; }

  // Takes the snapshot, or a new one, and checks the preconditions and that
  // there is something to delete. After kWaiting it keeps its place in line.
  absl::StatusOr<Start> Begin(Resume resume = nullptr);

  // For a reader that is one of an unbroken series, which would let only one
  // write through between two of them. If readers of its tensors have just held
  // up a patch, it returns true, after blocking for as long as writes to those
  // keep coming within `pause` of each other, but no longer than `patience`.
  bool GiveWayToPatches(absl::Duration pause, absl::Duration patience);

  // Hands over those of Intent::reads that exist.
  absl::flat_hash_map<std::string_view, Tensor> TakeSnapshot();

  // The `index`th of Intent::reads as the snapshot had it; version 0 if absent.
  struct Read {
    SlotRef slot;
    uint64_t version = 0;
    TensorType type;
    bool late = false;  // See Slot::late_readers.
  };
  absl::Span<const Read> reads() const { return reads_; }

  // Tells patches that the caller has dropped the snapshot's tensors. Returns
  // whether one of them preempted the work, which should then begin again if it
  // has failed.
  bool FinishReading();

  // Takes a change for each of Intent::stores and a program for each of
  // Intent::defines, if `budget` and the session's other programs allow them.
  absl::Status Stage(const Budget& budget, std::vector<kernels::Change> changes,
                     std::vector<ProgramTable::Program> programs = {});

  // Has `make` give the reply to keep with the request id, once the receipt is
  // known. It runs within Commit, under the session's mutex.
  using MakeReply = absl::AnyInvocable<std::string(const Receipt&)>;
  void KeepReply(MakeReply make) { make_reply_ = std::move(make); }

  // Commits what is staged, and the deletes. It blocks only if it is durable.
  absl::StatusOr<Finish> Commit(const Context& context,
                                Resume resume = nullptr);

  // Whether it has to reach the disk. If so, a commit that is done has yet to
  // take effect, and may still fail.
  bool durable() const { return durable_; }
  // Calls `done` with that outcome, on any thread, perhaps before this returns.
  // It may destroy the transaction.
  void WhenSettled(absl::AnyInvocable<void(absl::Status) &&> done);

  const Receipt& receipt() const { return receipt_; }

  // Ends any waiting, now and from now on, with CANCELLED.
  void Interrupt();

 private:
  friend class DurableCommit;
  friend class Patcher;
  friend class Session;

  enum class Verdict { kCommit, kAgain, kAlreadyApplied, kWait };

  absl::StatusOr<Verdict> TryCommit(const Context& context, Resume& resume);
  // BREAKS_TABLE if what is staged would leave a table that is none.
  absl::Status CheckTables(const Context& context);
  // Drops what is staged, and undoes whatever of it has not been published.
  void Unstage();
  // Gives up its locks at the end of an attempt.
  void Unlock();
  void Settle(const absl::Status& outcome);

  // These need the session's mutex.
  void Reference();
  void JoinLines();
  void LeaveLines(Aftermath& aftermath);
  void Wake(Aftermath& aftermath);
  void StartReading();
  void StopReading(Aftermath& aftermath);
  void PreemptAt(absl::Time time);
  bool Writes(const SlotRef& slot) const;
  bool Constrains(const Read& read) const;
  absl::Status CheckAlive() const;
  bool FindEarlierCommit();
  bool CallsAreCurrent() const;
  bool TablesAreCurrent() const;
  absl::Status CheckPreconditions() const;
  absl::Status CheckDeletes() const;
  absl::StatusOr<Verdict> Judge();
  // Whether the `index`th store will be the keys of a table.
  bool StoresTableKey(int index) const;
  // The steps of publishing. Only the first two can fail.
  absl::StatusOr<int64_t> CountNewNames() const;
  absl::StatusOr<int64_t> ChargeBookkeeping();
  uint64_t Number();
  void Install(Aftermath& aftermath);

  Handle& handle_;
  Session& session_;
  Intent intent_;
  Cancellation* const cancellation_;
  const bool writes_shared_names_;
  const bool durable_;

  absl::InlinedVector<Read, 2> reads_;
  absl::InlinedVector<SlotRef, 2> writes_;  // The stores, then the deletes.
  std::vector<SlotRef> conditions_;
  std::vector<SlotRef> keys_;  // "TABLE/key", for each that it writes under.
  absl::flat_hash_map<std::string_view, Tensor> snapshot_;
  uint64_t listings_at_snapshot_ = 0;
  bool referenced_ = false;
  bool reading_ = false;
  bool in_line_ = false;
  bool was_preempted_ = false;
  Receipt receipt_;
  MakeReply make_reply_;
  std::string reply_;

  // What is staged, while there is a patcher. A patch has no tensor until the
  // patcher gives it one.
  Tensors stored_;
  std::vector<ProgramTable::Program> defined_;
  std::vector<std::string> deleted_programs_;
  std::unique_ptr<Patcher> patcher_;
  bool tables_checked_ = false;
  std::unique_ptr<DurableCommit> durable_commit_;

  // Other threads touch these, under the session's mutex.
  int64_t claims_not_granted_ = 0;
  bool interrupted_ = false;
  bool preempted_ = false;
  Resume resume_;
  bool saving_ = false;
  absl::Status outcome_;
  absl::AnyInvocable<void(absl::Status) &&> settled_;
};

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_TRANSACTION_H_
