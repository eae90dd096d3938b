// A commit that changes shared names of a durable session.
//
// Nobody sees it before it is on disk, and once it is, nothing can stop it from
// being published. So all that can fail comes first.
//
// 1. On the caller's thread, each new tensor is made and its piece is written.
//    A patch in place is applied behind its gate, with the old bytes kept.
// 2. Under the session's mutex the commit is judged, numbered and submitted.
//    Its names are marked as `saving`, which to other writers' validation is as
//    good as changed.
// 3. On the directory's thread, and so in the order of step 2, it is published
//    or its patches are undone. Then its gates open and its locks go.

#ifndef TENSORD_SERVER_STORE_DURABLE_COMMIT_H_
#define TENSORD_SERVER_STORE_DURABLE_COMMIT_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "server/store/saving.h"
#include "server/store/transaction.h"

namespace tensord {

class DurableCommit {
 public:
  // As Transaction::Commit. True means that it is submitted, or had been
  // applied before.
  static absl::StatusOr<bool> Run(Transaction& transaction,
                                  const Context& context,
                                  std::vector<Change> changes);

 private:
  using Verdict = Transaction::Verdict;

  // How one of the transaction's stores is getting on.
  struct Draft {
    Tensor base;  // What the name holds, for as long as that is needed.
    Difference difference;
    // Once a patch is applied in place: the bytes that it overwrote.
    std::shared_ptr<Buffer> undo;
    std::vector<ByteRun> overwritten;
    bool applied = false;
  };

  DurableCommit(Transaction& transaction, std::vector<Change> changes);

  // Steps 1 and 2.
  absl::StatusOr<Verdict> Prepare(const Context& context);
  absl::StatusOr<Verdict> Survey();
  absl::Status ApplyAside(const Context& context, int index);
  absl::Status ReserveUndo(const Context& context, int index);
  absl::StatusOr<Verdict> ApplyInPlace(const Context& context);
  absl::Status Write(const Context& context, int index);
  static absl::StatusOr<Verdict> Submit(std::unique_ptr<DurableCommit>& commit);

  // Step 3, or the end of a commit that was never submitted.
  void Publish();
  void Abandon();

  // These need the session's mutex.
  void Mark(bool saving);
  void Unmark(Aftermath& aftermath);

  Transaction& transaction_;
  Session& session_;
  std::vector<Change> changes_;
  std::vector<Draft> drafts_;
  absl::InlinedVector<int, 2> in_place_;
  std::vector<Update::Mutation> mutations_;

  int64_t growth_ = 0;  // Of the session's saved bytes.
  int64_t new_names_ = 0;
  int64_t charged_ = 0;
  bool submitted_ = false;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_STORE_DURABLE_COMMIT_H_
