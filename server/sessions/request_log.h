// The ids of a session's recent commits, which make retries safe.

#ifndef TENSORD_SERVER_SESSIONS_REQUEST_LOG_H_
#define TENSORD_SERVER_SESSIONS_REQUEST_LOG_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "core/runtime/budget.h"
#include "server/persistence/update.h"

namespace tensord::sessions {

inline constexpr absl::Duration kRequestIdTtl = absl::Minutes(5);

// No id is forgotten early, since its retry would then take effect twice. What
// bounds the log is the budget: a commit whose id does not fit is refused.
// Its session's mutex guards it.
class RequestLog {
 public:
  // An id goes as far as its commit's effects. If those are all on "$" names,
  // it belongs to that handle's number, and is in no dump and on no disk. So a
  // caller that may only read cannot have a write taken for a retry.
  using Owner = uint64_t;
  static constexpr Owner kSession = 0;

  // What an id costs the bookkeeping budget.
  static int64_t CostOf(std::string_view id) {
    constexpr int64_t kOverhead = 128;
    return kOverhead + id.size();
  }

  explicit RequestLog(std::shared_ptr<Budget> bookkeeping)
      : bookkeeping_(std::move(bookkeeping)) {}
  ~RequestLog() { Expire(absl::InfiniteFuture()); }

  // The version at which `id` was committed, as `handle` sees it, or 0.
  uint64_t Find(Owner handle, std::string_view id) const {
    auto found = versions_.find(Key(kSession, id));
    if (found == versions_.end()) found = versions_.find(Key(handle, id));
    return found == versions_.end() ? 0 : found->second;
  }

  // `id` is new to `owner`, and the caller has charged CostOf(id).
  void Add(Owner owner, std::string_view id, uint64_t version, absl::Time now) {
    records_.push_back({owner, std::string(id), version, now + kRequestIdTtl});
    versions_.emplace(Key(owner, records_.back().id), version);
  }

  void Expire(absl::Time now) {
    while (!records_.empty() && records_.front().expiry < now) {
      const Record& oldest = records_.front();
      bookkeeping_->Refund(CostOf(oldest.id));
      versions_.erase(Key(oldest.owner, oldest.id));
      if (oldest.owner == kSession) forgotten_ = oldest.version;
      records_.pop_front();
    }
    if (records_.empty()) versions_.rehash(0);
  }

  // The ids of the commits that wrote shared names, oldest first.
  std::vector<persistence::SavedRequest> Shared() const {
    std::vector<persistence::SavedRequest> requests;
    for (const Record& record : records_) {
      if (record.owner != kSession) continue;
      requests.push_back({record.id, record.version});
    }
    return requests;
  }

  // The version of the last of those that has expired.
  uint64_t forgotten_version() const { return forgotten_; }

 private:
  using Key = std::pair<Owner, std::string_view>;

  struct Record {
    Owner owner;
    std::string id;
    uint64_t version;
    absl::Time expiry;
  };

  const std::shared_ptr<Budget> bookkeeping_;
  std::deque<Record> records_;                   // Oldest first.
  absl::flat_hash_map<Key, uint64_t> versions_;  // Into records_.
  uint64_t forgotten_ = 0;
};

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_REQUEST_LOG_H_
