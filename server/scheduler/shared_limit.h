// A limit on something that all tenants draw on, such as open streams.

#ifndef TENSORD_SERVER_SCHEDULER_SHARED_LIMIT_H_
#define TENSORD_SERVER_SCHEDULER_SHARED_LIMIT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

namespace tensord::scheduler {

// OVERLOADED, with the limit's name and value in the message and the details.
absl::Status Overloaded(std::string_view limit, int64_t value);

// A tenant gets half of it at most, under the name "tenant_" + name, so that it
// cannot shut the others out. Callers without a tenant may use all of it.
// Thread-safe.
class SharedLimit {
  struct GiveBack {
    int64_t* tenant_used;
    int64_t amount;
    void operator()(SharedLimit* limit) const;
  };

 public:
  // Counts against the limit for as long as it lives.
  using Share = std::unique_ptr<SharedLimit, GiveBack>;

  SharedLimit(std::string name, int64_t value)
      : name_(std::move(name)), value_(value) {}

  // Fails with OVERLOADED.
  absl::StatusOr<Share> Take(std::string_view tenant, int64_t amount = 1);

  int64_t used() const;
  // Whether three quarters of it are taken, or of the tenant's part.
  bool IsShort(std::string_view tenant) const;
  // The most that one tenant can take.
  int64_t tenant_value() const { return value_ - value_ / 2; }

  // Adds the limits that `tenant` meets.
  void Report(std::string_view tenant,
              std::map<std::string, int64_t>& limits) const;

 private:
  std::string tenant_name() const { return "tenant_" + name_; }

  const std::string name_;
  const int64_t value_;
  mutable absl::Mutex mutex_;
  int64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
  // Only the tokens file names tenants, so none is ever removed.
  absl::node_hash_map<std::string, int64_t> used_by_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::scheduler

#endif  // TENSORD_SERVER_SCHEDULER_SHARED_LIMIT_H_
