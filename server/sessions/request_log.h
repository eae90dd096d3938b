// The ids and replies of a session's recent commits, which make retries safe.

#ifndef TENSORD_SERVER_SESSIONS_REQUEST_LOG_H_
#define TENSORD_SERVER_SESSIONS_REQUEST_LOG_H_

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "core/runtime/budget.h"
#include "server/persistence/saved_names.h"
#include "server/persistence/update.h"

namespace tensord::sessions {

inline constexpr absl::Duration kRequestIdTtl = absl::Minutes(5);

// An id goes before its time only if its caller says so, since its retry would
// then take effect twice. So a commit whose id does not fit the bookkeeping
// budget is refused. Replies have a budget of their own, and refuse nothing:
// the oldest make room. Its session's mutex guards it.
class RequestLog {
 public:
  // An id goes as far as its commit's effects. If those are all on "$" names,
  // it belongs to that handle's number, and is in no dump and on no disk. So a
  // caller that may only read cannot have a write taken for a retry.
  using Owner = uint64_t;
  static constexpr Owner kSession = 0;

  RequestLog(std::shared_ptr<Budget> bookkeeping,
             std::shared_ptr<Budget> reply_budget)
      : bookkeeping_(std::move(bookkeeping)),
        reply_budget_(std::move(reply_budget)) {}
  ~RequestLog() { Expire(absl::InfiniteFuture()); }

  // The version at which `id` was committed, as `handle` sees it, or 0.
  uint64_t Find(Owner handle, std::string_view id) const;
  // The reply of that commit; empty if it is not kept.
  std::string_view ReplyOf(uint64_t version) const;

  // The caller has charged CostOfRequestId(request.id).
  void Add(Owner owner, persistence::SavedRequest request, absl::Time now);

  // Removes an id and its reply. Returns its version, or 0 if there is none.
  uint64_t Forget(Owner owner, std::string_view id);
  void Expire(absl::Time now);

  // The commits that wrote shared names, oldest first.
  std::vector<persistence::SavedRequest> Shared() const;

  // The version of the last of those that has expired.
  uint64_t expired_version() const { return expired_; }
  // The version of the last reply that has had to make room.
  uint64_t evicted_version() const { return evicted_; }

 private:
  using Key = std::pair<Owner, std::string_view>;

  struct Record {
    Owner owner;
    std::string id;
    uint64_t version;
    absl::Time expiry;
  };
  using Position = std::list<Record>::const_iterator;

  // Hashes and compares positions by their keys.
  struct ByKey {
    using is_transparent = void;
    static Key KeyOf(Key key) { return key; }
    static Key KeyOf(Position record) { return {record->owner, record->id}; }
    size_t operator()(const auto& x) const { return absl::HashOf(KeyOf(x)); }
    bool operator()(const auto& a, const auto& b) const {
      return KeyOf(a) == KeyOf(b);
    }
  };

  void KeepReply(uint64_t version, std::string reply);
  void DropReply(uint64_t version);

  const std::shared_ptr<Budget> bookkeeping_;
  const std::shared_ptr<Budget> reply_budget_;
  std::list<Record> records_;  // Oldest first.
  absl::flat_hash_set<Position, ByKey, ByKey> index_;
  absl::btree_map<uint64_t, std::string> replies_;  // By version.
  int64_t reply_bytes_ = 0;
  uint64_t expired_ = 0;
  uint64_t evicted_ = 0;
};

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_REQUEST_LOG_H_
