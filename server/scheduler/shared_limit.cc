#include "server/scheduler/shared_limit.h"

#include "core/runtime/error.h"

namespace tensord::scheduler {

absl::Status Overloaded(std::string_view limit, int64_t value) {
  absl::Status status = Error(Reason::kOverloaded, "the limit ", limit, " of ",
                              value, " is reached: try again later");
  status = WithDetail(std::move(status), "limit", limit);
  return WithDetail(std::move(status), "value", absl::StrCat(value));
}

void SharedLimit::GiveBack::operator()(SharedLimit* limit) const {
  const absl::MutexLock lock(limit->mutex_);
  limit->used_ -= amount;
  *tenant_used -= amount;
}

absl::StatusOr<SharedLimit::Share> SharedLimit::Take(std::string_view tenant,
                                                     int64_t amount) {
  const absl::MutexLock lock(mutex_);
  int64_t& tenant_used = used_by_[tenant];
  if (!tenant.empty() && tenant_used + amount > tenant_value()) {
    return Overloaded(tenant_name(), tenant_value());
  }
  if (used_ + amount > value_) return Overloaded(name_, value_);
  used_ += amount;
  tenant_used += amount;
  return Share(this, {&tenant_used, amount});
}

int64_t SharedLimit::used() const {
  const absl::MutexLock lock(mutex_);
  return used_;
}

bool SharedLimit::IsShort(std::string_view tenant) const {
  const absl::MutexLock lock(mutex_);
  const auto found = used_by_.find(tenant);
  return used_ >= value_ - value_ / 4 ||
         (!tenant.empty() && found != used_by_.end() &&
          found->second >= tenant_value() - tenant_value() / 4);
}

void SharedLimit::Report(std::string_view tenant,
                         std::map<std::string, int64_t>& limits) const {
  limits[name_] = value_;
  if (!tenant.empty()) limits[tenant_name()] = tenant_value();
}

}  // namespace tensord::scheduler
