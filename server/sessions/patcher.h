// Finds each of a commit's patches the tensor that it will be applied to.
//
// An append goes after its tensor's last row, where no reader looks. Any other
// patch goes in place once the programs that are reading its tensor are done,
// and so does an append for which the buffer has to move.
//
// 1. While the patch waits for the programs that were there first, which may
//    take long, new ones still start. They are late readers.
// 2. Then it closes a gate, at which new readers wait. The late readers get a
//    moment to finish, and are otherwise preempted. They begin again after the
//    commit, and are not late a second time.
// 3. It is applied, and the gate opens.
//
// So a read waits for a long program only if it is long itself, and neither
// readers nor writers starve. Downloads and dumps are not waited for: see
// slow_read.h. A patch copies its tensor only if that is small and being read,
// is not row-major, or shares its buffer with another name or a program.

#ifndef TENSORD_SERVER_SESSIONS_PATCHER_H_
#define TENSORD_SERVER_SESSIONS_PATCHER_H_

#include <utility>
#include <vector>

#include "server/sessions/transaction.h"

namespace tensord::sessions {

class Patcher {
 public:
  struct Target {
    int index = 0;  // Among the transaction's stores.
    kernels::Patch patch;
    std::vector<int> sharers;   // The "$" names that get its result too.
    bool may_overwrite = true;  // If not, it is copied unless it only appends.
    Tensor base;                // Held only while it is worked on.
    int64_t base_count = 0;
  };

  Patcher(Transaction& transaction, std::vector<Target> targets)
      : transaction_(transaction),
        session_(transaction.session_),
        targets_(std::move(targets)) {}

  // Those that have yet to be applied.
  std::vector<Target>& targets() { return targets_; }

  // Gives the transaction a tensor for each patch, unless it has to wait or
  // will not commit. The targets that remain then go in place, behind closed
  // gates, and still have their old elements.
  absl::StatusOr<Transaction::Verdict> Prepare(const Context& context,
                                               Transaction::Resume& resume);
  void Apply(const Context& context) const;

  // Opens the gates. It needs the session's mutex, and must come last.
  void Leave(Aftermath& aftermath);

 private:
  enum class Way { kInPlace, kAside, kAfterReaders };

  // These need the session's mutex.
  Way WayOf(const Target& target) const;
  void AwaitReaders(Aftermath& aftermath);
  void SetGates(bool closed, Aftermath& aftermath);
  const SlotRef& SlotOf(const Target& target) const {
    return transaction_.writes_[target.index];
  }

  void Give(const Target& target, const Tensor& result);
  // Applies the targets that have a base, to a copy or after the last row.
  absl::Status ApplyAside(const Context& context);

  Transaction& transaction_;
  Session& session_;
  std::vector<Target> targets_;
  bool short_of_memory_ = false;
  bool gates_closed_ = false;
  bool applying_ = false;
};

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_PATCHER_H_
