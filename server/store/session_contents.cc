// A session as a whole: filling it, capturing it and freezing it, and the
// commits that change a program and so need no transaction.

#include <algorithm>
#include <optional>
#include <utility>

#include "core/program/linkage.h"
#include "core/program/stored_program.h"
#include "server/store/saved_elements.h"
#include "server/store/saving.h"
#include "server/store/session.h"

namespace tensord {
namespace {

// Commits of "$" names take numbers without being saved. So that none is used
// again after a crash, the disk always has a claim on this many more: several
// times what a session can use between two calls of Maintain.
constexpr uint64_t kReservedNumbers = 1'000'000;

// 0 if there is no program.
int64_t SavedConstantBytes(const ProgramTable::Program& program) {
  if (program == nullptr) return 0;
  int64_t bytes = 0;
  for (const auto* constants : {&program->inputs(), &program->captures()}) {
    for (const auto& [name, tensor] : *constants) {
      bytes = SaturatingAdd(bytes, SavedBytes(tensor));
    }
  }
  return bytes;
}

}  // namespace

absl::Status Session::Fill(SessionImage image) {
  int64_t cost = 0;
  for (const auto& named : image.tensors) cost += NameTable::CostOf(named.name);
  for (const auto& request : image.requests) {
    cost += RequestLog::CostOf(request.id);
  }
  ABSL_RETURN_IF_ERROR(options_.bookkeeping->Charge(cost));
  int64_t constant_bytes = 0;
  for (ProgramTable::Entry& entry : image.programs) {
    constant_bytes += SavedConstantBytes(entry.program);
    programs_.Put(std::move(entry));
  }

  Aftermath aftermath;
  const absl::MutexLock lock(mutex_);
  saved_bytes_ = constant_bytes;
  version_ = image.version;
  last_number_ = reserved_number_ = std::max(image.last_number, image.version);
  for (auto& [name, tensor, version] : image.tensors) {
    saved_bytes_ = SaturatingAdd(saved_bytes_, SavedBytes(tensor));
    const SlotRef slot = shared_.Reference(name);
    slot.Put(std::move(tensor), version, aftermath);
    slot.Release();
  }
  for (const auto& [id, version] : image.requests) {
    requests_.Add(RequestLog::kSession, id, version, options_.clock());
  }
  return absl::OkStatus();
}

absl::StatusOr<SessionImage> Session::Capture(bool even_if_frozen) {
  SessionImage image = {.key = {options_.tenant, options_.name},
                        .id = options_.id,
                        .durable = durable(),
                        .ttl = options_.ttl,
                        .budgets = {options_.memory, options_.bookkeeping}};
  const absl::MutexLock changing(program_changes_);
  image.programs = programs_.All();

  const absl::MutexLock lock(mutex_);
  ++captures_;
  mutex_.Await(
      absl::Condition(+[](int* gates) { return *gates == 0; }, &closed_gates_));
  --captures_;
  if (!even_if_frozen || ended_) ABSL_RETURN_IF_ERROR(refusal_);
  ++listings_;
  image.version = version_;
  image.last_number = last_number_;
  image.tensors.reserve(shared_.tensor_count());
  for (const auto& [name, slot] : shared_.slots()) {
    if (slot.version == 0) continue;
    image.tensors.push_back({name, slot.tensor, slot.version});
  }
  image.requests = requests_.Shared();
  return image;
}

void Session::Refuse(absl::Status why) {
  const absl::MutexLock lock(mutex_);
  refusal_ = std::move(why);
}

void Session::AwaitSaves() {
  const absl::MutexLock changing(program_changes_);
  const absl::MutexLock lock(
      mutex_,
      absl::Condition(+[](int* saves) { return *saves == 0; }, &saves_));
}

absl::StatusOr<uint64_t> Session::DefineProgram(
    const Context& context, const ProgramTable::Program& program) {
  Update::Mutation mutation;
  if (durable()) {
    ABSL_ASSIGN_OR_RETURN(mutation,
                          SaveProgram(*options_.directory, context, program));
  }
  const absl::MutexLock changing(program_changes_);
  ABSL_RETURN_IF_ERROR(programs_.WithFind([&](ProgramTable::Find find) {
    return Linkage::Of(program, find).status();
  }));
  const int64_t growth =
      SavedConstantBytes(program) -
      SavedConstantBytes(programs_.Get(program->name()).program);
  ABSL_ASSIGN_OR_RETURN(const uint64_t version,
                        CommitProgramChange(std::move(mutation), growth));
  programs_.Put({program->name(), program, version});
  const absl::MutexLock lock(mutex_);
  if (ended_) programs_.Erase(program->name());  // End came too soon for it.
  return version;
}

absl::Status Session::DeleteProgram(std::string_view name) {
  const absl::MutexLock changing(program_changes_);
  const ProgramTable::Entry entry = programs_.Get(name);
  if (entry.version == 0) return ProgramNotFound(name);
  ABSL_RETURN_IF_ERROR(
      CommitProgramChange(
          Update::RemoveObject{ObjectKind::kProgram, std::string(name)},
          -SavedConstantBytes(entry.program))
          .status());
  programs_.Erase(name);
  return absl::OkStatus();
}

// What shares a buffer now will each have its own after a restart.
absl::Status Session::CheckLoadable(int64_t growth) const {
  if (growth <= 0) return absl::OkStatus();
  absl::Status fits =
      options_.memory->CheckCouldHold(SaturatingAdd(saved_bytes_, growth));
  if (fits.ok()) return fits;
  return WithPrefix(fits, "the session could not be loaded after a restart: ");
}

absl::StatusOr<uint64_t> Session::CommitProgramChange(Update::Mutation mutation,
                                                      int64_t growth) {
  const absl::MutexLock lock(mutex_);
  ABSL_RETURN_IF_ERROR(refusal_);
  if (durable()) ABSL_RETURN_IF_ERROR(CheckLoadable(growth));
  const uint64_t version = ++last_number_;
  if (durable()) {
    saved_bytes_ += growth;
    SetVersion(mutation, version);
    std::vector<Update::Mutation> mutations;
    mutations.push_back(std::move(mutation));
    std::optional<absl::Status> outcome;
    Save(version, std::move(mutations), [&](const absl::Status& status) {
      const absl::MutexLock lock(mutex_);
      outcome = status;
    });
    const auto known = [&] { return outcome.has_value(); };
    mutex_.Await(absl::Condition(&known));
    if (!outcome->ok()) saved_bytes_ -= growth;
    ABSL_RETURN_IF_ERROR(*outcome);
  }
  version_ = std::max(version_, version);
  return version;
}

void Session::Save(uint64_t version, std::vector<Update::Mutation> mutations,
                   DataDirectory::Done done) {
  const Update::Advance advance = {version, last_number_ + kReservedNumbers,
                                   requests_.forgotten_version()};
  mutations.emplace(mutations.begin(), advance);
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
        self->forgotten_on_disk_ = advance.forgotten_version;
      });
}

void Session::Maintain() {
  const absl::MutexLock lock(mutex_);
  requests_.Expire(options_.clock());
  if (!durable() || ended_ || saves_ > 0) return;
  if (last_number_ + kReservedNumbers / 2 > reserved_number_ ||
      requests_.forgotten_version() > forgotten_on_disk_) {
    // After a failure, the next call tries again.
    Save(/*version=*/0, {}, [](const absl::Status&) {});
  }
}

}  // namespace tensord
