// A session as a whole: filling it, capturing it, freezing it and saving it.

#include <algorithm>
#include <utility>

#include "server/persistence/saving.h"
#include "server/sessions/session.h"

namespace tensord::sessions {
namespace {

// Commits of "$" names take numbers without being saved. So that none is used
// again after a crash, the disk always has a claim on this many more: several
// times what a session can use between two calls of Maintain.
constexpr uint64_t kReservedNumbers = 1'000'000;

}  // namespace

absl::Status Session::Fill(persistence::SessionImage image) {
  int64_t cost = 0;
  for (const auto& named : image.tensors)
    cost += persistence::CostOfName(named.name);
  for (const auto& request : image.requests) {
    cost += persistence::CostOfRequestId(request.id);
  }
  ABSL_RETURN_IF_ERROR(options_.bookkeeping->Charge(cost));

  Aftermath aftermath;
  const absl::MutexLock lock(mutex_);
  if (durable()) {
    for (const auto& named : image.tensors) {
      saved_bytes_ = SaturatingAdd(saved_bytes_, named.saved.loaded_bytes);
    }
    for (const auto& entry : image.programs) {
      saved_bytes_ =
          SaturatingAdd(saved_bytes_, persistence::LoadedBytes(entry.program));
    }
    // It is in memory already, so it counts even above the limit.
    options_.saved->Refund(-saved_bytes_);
  }
  programs_.Change(std::move(image.programs), {}, aftermath);
  version_ = image.version;
  last_number_ = reserved_number_ = std::max(image.last_number, image.version);
  for (auto& [name, tensor, version, table_key, saved] : image.tensors) {
    const SlotRef slot = shared_.Reference(name);
    slot.Put(std::move(tensor), version, aftermath);
    slot->table_key = table_key;
    slot->saved = saved;
    slot.Release();
  }
  for (persistence::SavedRequest& request : image.requests) {
    requests_.Add(RequestLog::kSession, std::move(request), options_.clock());
  }
  return absl::OkStatus();
}

absl::Status Session::Capture(
    bool even_if_frozen,
    absl::FunctionRef<absl::Status(persistence::SessionImage)> use) {
  Aftermath aftermath;
  const absl::MutexLock lock(mutex_);
  ++captures_;
  mutex_.Await(
      absl::Condition(+[](int* count) { return *count == 0; }, &applying_));
  absl::Status status = even_if_frozen && !ended_ ? absl::OkStatus() : refusal_;
  if (status.ok()) {
    persistence::SessionImage image = Image();
    mutex_.unlock();
    status = use(std::move(image));
    mutex_.lock();
  }
  --captures_;
  WakeThoseAtGates(aftermath);
  return status;
}

persistence::SessionImage Session::Image() {
  ++listings_;
  persistence::SessionImage image = {
      .key = {options_.tenant, options_.name},
      .id = options_.id,
      .durable = durable(),
      .ttl = options_.ttl,
      .version = version_,
      .last_number = last_number_,
      .programs = programs_.All(),
      .requests = requests_.Shared(),
      .budgets = {options_.memory, options_.bookkeeping},
      .slow_reads = slow_reads_};
  image.tensors.reserve(shared_.tensor_count());
  for (const auto& [name, slot] : shared_.slots()) {
    if (slot.version == 0) continue;
    image.tensors.push_back({name, slot.tensor, slot.version, slot.table_key});
  }
  return image;
}

void Session::Refuse(absl::Status why) {
  const absl::MutexLock lock(mutex_);
  refusal_ = std::move(why);
}

void Session::AwaitSaves() {
  const absl::MutexLock lock(
      mutex_,
      absl::Condition(+[](int* saves) { return *saves == 0; }, &saves_));
}

void Session::Save(uint64_t version,
                   std::vector<persistence::Update::Mutation> mutations,
                   persistence::DataDirectory::Done done) {
  const persistence::Update::Advance advance = {
      version, last_number_ + kReservedNumbers, requests_.expired_version(),
      requests_.evicted_version()};
  mutations.emplace(mutations.begin(), advance);
  for (const uint64_t forgotten : std::exchange(forgotten_, {})) {
    mutations.emplace_back(persistence::Update::RemoveRequest{forgotten});
  }
  ++saves_;
  options_.directory->Submit(
      {options_.number, std::move(mutations)},
      [self = shared_from_this(), advance,
       done = std::move(done)](const absl::Status& status) mutable {
        std::move(done)(status);
        const absl::MutexLock lock(self->mutex_);
        --self->saves_;
        if (!status.ok()) return;
        self->reserved_number_ = advance.reserved_version;
        self->expired_on_disk_ = advance.expired_version;
      });
}

void Session::Maintain() {
  const absl::MutexLock lock(mutex_);
  requests_.Expire(options_.clock());
  if (!durable() || ended_ || saves_ > 0) return;
  if (last_number_ + kReservedNumbers / 2 > reserved_number_ ||
      requests_.expired_version() > expired_on_disk_ || !forgotten_.empty()) {
    // After a failure, the next call tries again.
    Save(/*version=*/0, {}, [](const absl::Status&) {});
  }
}

}  // namespace tensord::sessions
