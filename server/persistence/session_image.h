// A named session at one moment, as a value: what a dump holds, and what a
// session is filled from.

#ifndef TENSORD_SERVER_PERSISTENCE_SESSION_IMAGE_H_
#define TENSORD_SERVER_PERSISTENCE_SESSION_IMAGE_H_

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "core/runtime/budget.h"
#include "core/tensor/tensor.h"
#include "server/persistence/saved_size.h"
#include "server/persistence/slow_read.h"
#include "server/persistence/update.h"

namespace tensord::program {
class StoredProgram;
}  // namespace tensord::program

namespace tensord::persistence {

struct SessionKey {
  std::string tenant;  // Empty where callers are not told apart.
  std::string name;

  friend auto operator<=>(const SessionKey&, const SessionKey&) = default;

  // Such as "the session 'shop' of the tenant 'sales'".
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const SessionKey& key) {
    sink.Append(absl::StrCat("the session ", Quote(key.name)));
    if (key.tenant.empty()) return;
    sink.Append(absl::StrCat(" of the tenant ", Quote(key.tenant)));
  }
};

// What one session's memory is charged to.
struct SessionBudgets {
  std::shared_ptr<Budget> memory;
  // For names and request ids, which no buffer holds.
  std::shared_ptr<Budget> bookkeeping;
};

using SharedProgram = std::shared_ptr<const program::StoredProgram>;

struct NamedProgram {
  std::string name;
  SharedProgram program;  // Null if it was lost on disk.
  uint64_t version = 0;

  bool lost() const { return version != 0 && program == nullptr; }
};

struct SessionImage {
  struct NamedTensor {
    std::string name;
    Tensor tensor;  // Without a buffer if its elements are lost.
    uint64_t version = 0;
    bool table_key = false;  // Whether it is "TABLE/key" of a table.
    SavedSize saved;         // Set once it has been saved or loaded.
  };

  SessionKey key;
  std::string id;
  bool durable = false;
  absl::Duration ttl = absl::InfiniteDuration();
  uint64_t version = 0;      // Of its latest commit.
  uint64_t last_number = 0;  // Commits go on from here. At least `version`.

  // No name or id appears twice.
  std::vector<NamedTensor> tensors;
  std::vector<NamedProgram> programs;
  std::vector<SavedRequest> requests;  // In the order of their versions.

  // What its tensors and programs are charged to.
  SessionBudgets budgets;
  // Those of the session that it was captured from, if it was.
  std::shared_ptr<SlowReads> slow_reads;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_SESSION_IMAGE_H_
