#include "server/sessions/request_log.h"

#include <algorithm>

namespace tensord::sessions {
namespace {

int64_t CostOfReply(std::string_view reply) {
  constexpr int64_t kOverhead = 96;
  return kOverhead + reply.size();
}

}  // namespace

uint64_t RequestLog::Find(Owner handle, std::string_view id) const {
  auto found = index_.find(Key(kSession, id));
  if (found == index_.end()) found = index_.find(Key(handle, id));
  return found == index_.end() ? 0 : (*found)->version;
}

std::string_view RequestLog::ReplyOf(uint64_t version) const {
  const auto found = replies_.find(version);
  return found == replies_.end() ? std::string_view() : found->second;
}

void RequestLog::Add(Owner owner, persistence::SavedRequest request,
                     absl::Time now) {
  records_.push_back(
      {owner, std::move(request.id), request.version, now + kRequestIdTtl});
  const Position added = std::prev(records_.cend());
  // The disk has an id twice if it missed a Forget, and the id was used again.
  while (!index_.insert(added).second) Forget(owner, added->id);
  if (!request.reply.empty()) {
    KeepReply(request.version, std::move(request.reply));
  }
}

// A session takes no more than it leaves free, so busy ones never fill the
// budget, and they come to equal shares.
void RequestLog::KeepReply(uint64_t version, std::string reply) {
  DropReply(version);
  const int64_t cost = CostOfReply(reply);
  while (reply_budget_->ShortOf(reply_bytes_ + 2 * cost) != nullptr ||
         !reply_budget_->Charge(cost).ok()) {
    const uint64_t oldest =
        replies_.empty() ? version : replies_.begin()->first;
    evicted_ = std::max(evicted_, oldest);
    if (replies_.empty()) return;
    DropReply(oldest);
  }
  reply_bytes_ += cost;
  replies_.emplace_hint(replies_.end(), version, std::move(reply));
}

void RequestLog::DropReply(uint64_t version) {
  const auto found = replies_.find(version);
  if (found == replies_.end()) return;
  reply_bytes_ -= CostOfReply(found->second);
  reply_budget_->Refund(CostOfReply(found->second));
  replies_.erase(found);
}

uint64_t RequestLog::Forget(Owner owner, std::string_view id) {
  const auto found = index_.find(Key(owner, id));
  if (found == index_.end()) return 0;
  const Position record = *found;
  const uint64_t version = record->version;
  bookkeeping_->Refund(persistence::CostOfRequestId(id));
  DropReply(version);
  index_.erase(found);
  records_.erase(record);
  return version;
}

void RequestLog::Expire(absl::Time now) {
  while (!records_.empty() && records_.front().expiry < now) {
    const Record& oldest = records_.front();
    if (oldest.owner == kSession) expired_ = oldest.version;
    Forget(oldest.owner, oldest.id);
  }
  if (records_.empty()) index_.rehash(0);
}

std::vector<persistence::SavedRequest> RequestLog::Shared() const {
  std::vector<persistence::SavedRequest> requests;
  for (const Record& record : records_) {
    if (record.owner != kSession) continue;
    requests.push_back(
        {record.id, record.version, std::string(ReplyOf(record.version))});
  }
  return requests;
}

}  // namespace tensord::sessions
