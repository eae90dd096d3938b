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
#include <memory>
#include <vector>

#include "server/persistence/saving.h"
#include "server/sessions/transaction.h"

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
    persistence::Difference difference;
    int64_t old_bytes = 0;
    bool written = false;
    // Once a patch is applied in place: the bytes that it overwrote.
    std::shared_ptr<Buffer> undo;
    std::vector<persistence::ByteRun> overwritten;
  };

  // Gives what the stored names hold now.
  absl::StatusOr<Verdict> Survey(Tensors& bases);
  absl::Status TakeRoom(const Tensors& bases);
  absl::Status KeepOldBytes(Context context, int index);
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

  int64_t growth_ = 0;  // Of the session's saved bytes.
  int64_t new_names_ = 0;
  // What it has charged to the saved bytes, and to the bookkeeping.
  int64_t room_ = 0;
  int64_t charged_ = 0;
  bool submitted_ = false;
  bool published_ = false;
};

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_DURABLE_COMMIT_H_
