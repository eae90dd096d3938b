// The part of a commit that saves it, in a durable session.
//
// Nobody sees it before it is on disk, and once it is, nothing can stop it from
// being published. So all that can fail comes first.
//
// 1. On the caller's thread, each new tensor's and program's piece is written.
//    A patch in place is applied behind its gate, with the old bytes kept.
// 2. Under the session's mutex the commit is judged, numbered and submitted.
//    Its names are marked as `saving`, which to other writers' validation is as
//    good as changed.
// 3. On the directory's thread, and so in the order of step 2, it is published
//    or its patches are undone. Then its gates open and its locks go.

#ifndef TENSORD_SERVER_SESSIONS_DURABLE_COMMIT_H_
#define TENSORD_SERVER_SESSIONS_DURABLE_COMMIT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "server/persistence/saving.h"
#include "server/sessions/transaction.h"
#include "server/sessions/undo.h"

namespace tensord::sessions {

class DurableCommit {
 public:
  using Verdict = Transaction::Verdict;

  explicit DurableCommit(Transaction& transaction)
      : transaction_(transaction),
        session_(transaction.session_),
        drafts_(transaction.stored_.size()) {}
  // Undoes it, unless it has been published.
  ~DurableCommit();

  // Before the patcher: takes its room on disk, and writes what is not a patch.
  absl::StatusOr<Verdict> Begin(const Context& context);
  // After it: the rest of steps 1 and 2. If the verdict is kCommit, step 3
  // destroys this, perhaps before the call returns.
  absl::StatusOr<Verdict> Finish(const Context& context);

 private:
  // How one of the transaction's stores is getting on.
  struct Draft {
    bool table_key = false;
    persistence::Difference difference;
    persistence::ElementRuns replaced;  // Its part among the old elements.
    // It starts as the size of what the name holds now.
    persistence::SavedSize size;
    bool patched = false;
    bool was_broadcast = false;
    bool written = false;
    std::optional<Undo> undo;  // Once a patch is applied in place.
  };

  // Gives what the stored names hold now.
  absl::StatusOr<Verdict> Survey(Tensors& bases);
  void Compare(const Tensors& bases);
  // Gives `draft` the difference that leads from `base` to `count` elements, if
  // that is the better thing to save, and the size that results.
  void Adopt(persistence::Difference difference, const Tensor& base,
             int64_t count, Draft& draft) const;
  void MeasurePrograms();
  // Adds what is known of the patches only once they are applied.
  void MeasurePatched();
  // Charges the saved bytes that it is known to add, beyond `room_`.
  absl::Status TakeRoom();
  bool IsShared(int index) const;
  // Those that have a tensor, and have not been written.
  absl::Status WriteTensors(const Context& context);
  absl::StatusOr<Verdict> Submit();
  void Publish();
  // It needs the session's mutex.
  void Mark(bool saving);

  Transaction& transaction_;
  Session& session_;
  std::vector<Draft> drafts_;
  std::vector<persistence::Update::Mutation> mutations_;
  bool writes_table_ = false;

  // Of the session's saved bytes.
  int64_t freed_ = 0;
  int64_t defined_bytes_ = 0;
  int64_t growth_ = 0;

  int64_t new_names_ = 0;
  // What it has charged to the saved bytes, and to the bookkeeping.
  int64_t room_ = 0;
  int64_t charged_ = 0;
  bool submitted_ = false;
  bool published_ = false;
};

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_DURABLE_COMMIT_H_
