#include "server/cluster/cluster.h"

#include <openssl/rand.h>

#include <memory>
#include <utility>

#include "absl/log/check.h"
#include "absl/log/log.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/runtime/error.h"
#include "server/cluster/kubernetes_leases.h"
#include "server/sessions/names.h"

namespace tensord::cluster {
namespace {

// A conflict means that another server made progress, so they seldom repeat.
constexpr int kMaxAttempts = 8;
constexpr size_t kMaxRememberedOwners = 10'000;

// Makes `attempt` until it meets no conflict over a lease. Such a conflict has
// no reason, unlike HAND_OVER_ENDED.
absl::Status Persist(absl::FunctionRef<absl::Status()> attempt) {
  for (int i = 0; i < kMaxAttempts; ++i) {
    absl::Status status = attempt();
    if (!absl::IsAborted(status) || !ReasonOf(status).empty()) return status;
  }
  return Error(Reason::kClusterUnavailable,
               "other servers keep changing the session's Lease: try again");
}

absl::Status WrongServer(const NameLease& lease) {
  return WithDetail(
      Error(Reason::kWrongServer, "the session ", Quote(lease.session.name),
            " is on the server ", Quote(lease.holder.server)),
      "server", lease.holder.server);
}

// The lease in which a server records its address. No tenant has this name.
sessions::SessionKey AddressKey(std::string_view server) {
  return {"#servers", std::string(server)};
}

bool IsAddress(const NameLease& lease) {
  return lease.session == AddressKey(lease.session.name);
}

// If `self` is a pod of a StatefulSet, at its name under the set's Service, the
// address that another pod of that set has. Only those pods can have it.
std::optional<std::string> SiblingAddress(const ServerAddress& self,
                                          std::string_view server) {
  const auto set_of = [](std::string_view pod) {
    return pod.substr(0, pod.find_last_not_of("0123456789") + 1);
  };
  std::string_view domain = self.address;
  if (set_of(server) != set_of(self.server) ||
      !absl::ConsumePrefix(&domain, self.server) || !domain.starts_with('.') ||
      !absl::StrContains(domain, ".svc")) {
    return std::nullopt;
  }
  return absl::StrCat(server, domain);
}

absl::Status Moving(const sessions::SessionKey& session) {
  return Error(Reason::kSessionMoving, "the session ", Quote(session.name),
               " is being moved or restored: try again shortly");
}

absl::Status Unconfirmed() {
  return Error(Reason::kClusterUnavailable,
               "the server has restarted, and the Kubernetes API server has "
               "yet to confirm that the session is still its own");
}

absl::Status HandOverEnded(const sessions::SessionKey& session) {
  return Error(Reason::kHandOverEnded, "no hand-over of the session ",
               Quote(session.name), " has this ticket: it may have ended");
}

absl::Status NotGone(std::string_view server, std::string_view why) {
  return Error(Reason::kServerAlive, "the server ", Quote(server),
               " is not known to be gone: ", why);
}

std::string NewTicket() {
  std::string random(16, '\0');
  CHECK_EQ(RAND_bytes(reinterpret_cast<unsigned char*>(random.data()),
                      random.size()),
           1);
  return absl::BytesToHexString(random);
}

}  // namespace

class Cluster::Turn {
 public:
  Turn(Cluster& cluster, sessions::SessionKey session)
      : cluster_(&cluster), session_(std::move(session)) {}
  Turn(Turn&& other) noexcept
      : cluster_(std::exchange(other.cluster_, nullptr)),
        session_(std::move(other.session_)) {}

  ~Turn() {
    if (cluster_ == nullptr) return;
    const absl::MutexLock lock(cluster_->mutex_);
    cluster_->turns_.erase(session_);
  }

  // From now on, others are turned away instead of waiting.
  void Prolong() const {
    const absl::MutexLock lock(cluster_->mutex_);
    cluster_->turns_[session_] = true;
  }

 private:
  Cluster* cluster_;
  sessions::SessionKey session_;
};

Cluster::Cluster(sessions::SessionStore& store, Leases& leases,
                 Withholding::Mark mark)
    : store_(store),
      self_{store.options().server_name, store.options().server_address},
      leases_(leases),
      withholding_(store, std::move(mark)) {
  store_.OnSessionEnd(
      [this](const sessions::SessionInfo& info) { Schedule(info.key()); });
}

Cluster::~Cluster() {
  store_.OnSessionEnd([](const sessions::SessionInfo&) {});
}

void Cluster::Resume() {
  const bool audited = Audit().ok();
  if (!audited && withholding_.OnlyPaused()) return;
  const std::set<sessions::SessionKey> disputed = Due();
  for (const sessions::SessionKey& session : store_.Names()) {
    if (audited && !disputed.contains(session)) continue;
    withholding_.Begin(session, Unconfirmed()).IgnoreError();
    Schedule(session);
  }
}

absl::StatusOr<Cluster::Turn> Cluster::TakeTurn(
    const sessions::SessionKey& session) {
  ABSL_RETURN_IF_ERROR(sessions::ValidateSessionName(session.name));
  const auto decided = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    const auto taken = turns_.find(session);
    return taken == turns_.end() || taken->second;
  };
  {
    const absl::MutexLock lock(mutex_, absl::Condition(&decided));
    if (!turns_.emplace(session, false).second) return Moving(session);
  }
  return Turn(*this, session);
}

bool Cluster::Holds(const sessions::SessionKey& session) const {
  return store_.Describe(session).ok();
}

bool Cluster::IsHandingOver(const sessions::SessionKey& session) {
  const absl::Time now = store_.options().clock();
  const absl::MutexLock lock(mutex_);
  const auto found = hand_overs_.find(session);
  return found != hand_overs_.end() && now < found->second.deadline;
}

void Cluster::EndHandOver(const sessions::SessionKey& session) {
  const absl::MutexLock lock(mutex_);
  hand_overs_.erase(session);
}

void Cluster::Schedule(const sessions::SessionKey& session) {
  const absl::MutexLock lock(mutex_);
  scheduled_.insert(session);
}

std::set<sessions::SessionKey> Cluster::Due() {
  const absl::MutexLock lock(mutex_);
  std::set<sessions::SessionKey> due = scheduled_;
  // Whoever moves a session may never say how that ended.
  for (const auto& [session, hand_over] : hand_overs_) due.insert(session);
  return due;
}

absl::Status Cluster::Update(
    NameLease& lease, absl::FunctionRef<absl::Status(NameLease&)> change) {
  bool stale = false;
  return Persist([&]() -> absl::Status {
    if (std::exchange(stale, true)) {
      ABSL_ASSIGN_OR_RETURN(lease, leases_.Read(lease.session));
    }
    ABSL_RETURN_IF_ERROR(change(lease));
    return leases_.Write(lease);
  });
}

absl::StatusOr<NameLease> Cluster::Reconcile(
    const sessions::SessionKey& session) {
  bool was_scheduled = false;
  {
    const absl::MutexLock lock(mutex_);
    was_scheduled = scheduled_.erase(session) > 0;
  }
  std::optional<NameLease> lease;
  absl::Status status = Persist([&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(lease, leases_.Read(session));
    return Align(*lease);
  });
  if (status.ok()) return *std::move(lease);
  // Names that callers merely ask for during an outage must not pile up.
  if (was_scheduled || lease) Schedule(session);
  return status;
}

absl::Status Cluster::Align(NameLease& lease) {
  const sessions::SessionKey& session = lease.session;
  const bool is_spare = lease.spares.contains(self_.server);
  const bool is_holder = lease.holder.server == self_.server;
  bool held = Holds(session);

  if (held && is_spare) {
    // A write of this server's that takes the name could still be on its way.
    // This one makes it fail, and so must come before the copy goes.
    ABSL_RETURN_IF_ERROR(leases_.Write(lease));
    ABSL_RETURN_IF_ERROR(store_.Drop(session));
    held = false;
  }
  if (!held) {
    EndHandOver(session);
    withholding_.End(session);
    if (!is_holder && !is_spare) return absl::OkStatus();
    lease.spares.erase(self_.server);
    if (is_holder) {
      lease.holder = {};
      lease.ticket.clear();
    }
    return leases_.Write(lease);
  }
  if (!is_holder && !lease.vacant()) {
    // The name was released and taken. Nothing else has what this copy holds,
    // so it stays.
    LOG_EVERY_N_SEC(WARNING, 60)
        << WrongServer(lease).message() << ", so the copy here is not served";
    EndHandOver(session);
    return withholding_.Begin(
        session, Error(Reason::kHandleExpired, WrongServer(lease).message()));
  }
  if (IsHandingOver(session)) return absl::OkStatus();
  if (lease.holder != self_ || !lease.ticket.empty()) {
    lease.holder = self_;
    lease.ticket.clear();
    ABSL_RETURN_IF_ERROR(leases_.Write(lease));
  }
  EndHandOver(session);
  withholding_.End(session);
  return absl::OkStatus();
}

absl::Status Cluster::Own(const sessions::SessionKey& session, bool claim) {
  if (IsHandingOver(session)) return Moving(session);
  if (Holds(session) && !withholding_.Contains(session)) {
    return absl::OkStatus();
  }
  absl::Status owned = OwnByLease(session, claim);
  const absl::MutexLock lock(mutex_);
  if (HasReason(owned, Reason::kClusterUnavailable)) {
    const auto seen = last_seen_.find(session);
    return seen == last_seen_.end() ? owned : seen->second;
  }
  last_seen_.erase(session);
  if (last_seen_.size() == kMaxRememberedOwners) last_seen_.clear();
  if (HasReason(owned, Reason::kWrongServer))
    last_seen_.emplace(session, owned);
  return owned;
}

absl::Status Cluster::OwnByLease(const sessions::SessionKey& session,
                                 bool claim) {
  return Persist([&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(NameLease lease, Reconcile(session));
    if (lease.holder.server == self_.server) return absl::OkStatus();
    if (!lease.vacant()) return WrongServer(lease);
    if (!claim) return absl::OkStatus();
    lease.holder = self_;
    absl::Status written = leases_.Write(lease);
    if (!written.ok() && !absl::IsAborted(written)) Schedule(session);
    return written;
  });
}

absl::StatusOr<sessions::SessionStore::Opened> Cluster::Open(
    const sessions::OpenOptions& options) {
  if (options.name.empty()) return store_.Open(options);
  const sessions::SessionKey session{std::string(options.tenant),
                                     std::string(options.name)};
  ABSL_ASSIGN_OR_RETURN(const Turn turn, TakeTurn(session));
  ABSL_RETURN_IF_ERROR(
      Own(session,
          /*claim=*/options.mode != sessions::OpenOptions::Mode::kExisting));
  absl::StatusOr<sessions::SessionStore::Opened> opened = store_.Open(options);
  if (!opened.ok() && !absl::IsNotFound(opened.status()) && !Holds(session)) {
    Reconcile(session).IgnoreError();
  }
  return opened;
}

absl::Status Cluster::Delete(const sessions::SessionKey& session) {
  ABSL_ASSIGN_OR_RETURN(const Turn turn, TakeTurn(session));
  ABSL_RETURN_IF_ERROR(Own(session, /*claim=*/false));
  ABSL_RETURN_IF_ERROR(store_.Delete(session));
  // The caller may go on to restore the name at another server.
  Reconcile(session).IgnoreError();
  return absl::OkStatus();
}

absl::Status Cluster::Locate(const sessions::SessionKey& session) {
  ABSL_ASSIGN_OR_RETURN(const Turn turn, TakeTurn(session));
  return Own(session, /*claim=*/false);
}

absl::Status Cluster::Restore(const sessions::SessionKey& session,
                              Install install) {
  ABSL_ASSIGN_OR_RETURN(const Turn turn, TakeTurn(session));
  const absl::Status owned = Own(session, /*claim=*/true);
  if (HasReason(owned, Reason::kWrongServer)) {
    return Error(Reason::kSessionExists, owned.message(), " already");
  }
  ABSL_RETURN_IF_ERROR(owned);
  turn.Prolong();
  absl::Status installed = install(absl::OkStatus());
  if (!installed.ok()) Reconcile(session).IgnoreError();
  return installed;
}

absl::StatusOr<std::string> Cluster::BeginHandOver(
    const sessions::SessionKey& session,
    absl::FunctionRef<absl::Status()> capture) {
  ABSL_ASSIGN_OR_RETURN(const Turn turn, TakeTurn(session));
  ABSL_RETURN_IF_ERROR(Own(session, /*claim=*/false));
  ABSL_ASSIGN_OR_RETURN(NameLease lease, Reconcile(session));
  ABSL_ASSIGN_OR_RETURN(const sessions::SessionInfo info,
                        store_.Describe(session));

  // Nobody learns the ticket unless all of this succeeds.
  std::string ticket = NewTicket();
  absl::Status begun = Update(lease, [&](NameLease& current) {
    if (current.holder.server != self_.server) {
      return current.vacant() ? Moving(session) : WrongServer(current);
    }
    current.ticket = ticket;
    return absl::OkStatus();
  });
  if (begun.ok()) {
    begun = withholding_.Begin(session, Moving(session));
    if (begun.ok()) begun = capture();
    if (!begun.ok()) withholding_.End(session);
  }
  if (!begun.ok()) {
    Schedule(session);
    return begun;
  }
  const absl::Time deadline =
      store_.options().clock() + kHandOverTime +
      absl::Seconds(info.used_bytes / kHandOverBytesPerSecond);
  const absl::MutexLock lock(mutex_);
  hand_overs_[session] = {ticket, deadline};
  return ticket;
}

void Cluster::AbandonHandOver(const sessions::SessionKey& session,
                              std::string_view ticket) {
  const absl::MutexLock lock(mutex_);
  const auto found = hand_overs_.find(session);
  if (found != hand_overs_.end() && found->second.ticket == ticket) {
    found->second.deadline = absl::InfinitePast();
  }
}

absl::Status Cluster::TakeOver(const sessions::SessionKey& session,
                               std::string_view ticket, Install install) {
  ABSL_ASSIGN_OR_RETURN(const Turn turn, TakeTurn(session));
  ABSL_ASSIGN_OR_RETURN(NameLease lease, Reconcile(session));
  if (Holds(session)) {
    return Error(Reason::kSessionExists, "this server has a session named ",
                 Quote(session.name), " already");
  }
  turn.Prolong();
  absl::Status received = Receive(std::move(lease), ticket, install);
  if (received.ok()) {
    withholding_.End(session);
    return received;
  }
  // The last write may have taken the name all the same.
  Schedule(session);
  const absl::StatusOr<NameLease> outcome = Reconcile(session);
  const bool taken = outcome.ok() && outcome->holder.server == self_.server;
  return taken ? absl::OkStatus() : received;
}

absl::Status Cluster::Receive(NameLease lease, std::string_view ticket,
                              Install install) {
  const sessions::SessionKey session = lease.session;
  const auto check_offered = [&](const NameLease& current) {
    return !ticket.empty() && current.ticket == ticket ? absl::OkStatus()
                                                       : HandOverEnded(session);
  };
  ABSL_RETURN_IF_ERROR(Update(lease, [&](NameLease& current) {
    current.spares.insert(self_.server);
    return check_offered(current);
  }));
  ABSL_RETURN_IF_ERROR(withholding_.Begin(session, Moving(session)));
  ABSL_RETURN_IF_ERROR(install(Moving(session)));
  return Update(lease, [&](NameLease& current) -> absl::Status {
    ABSL_RETURN_IF_ERROR(check_offered(current));
    current.spares.erase(self_.server);
    current.spares.insert(std::exchange(current.holder, self_).server);
    current.ticket.clear();
    return absl::OkStatus();
  });
}

absl::StatusOr<ServerAddress> Cluster::Settle(
    const sessions::SessionKey& session) {
  ABSL_ASSIGN_OR_RETURN(const Turn turn, TakeTurn(session));
  EndHandOver(session);
  if (withholding_.Contains(session)) Schedule(session);
  ABSL_ASSIGN_OR_RETURN(const NameLease lease, Reconcile(session));
  if (!lease.vacant()) return lease.holder;
  return Error(Reason::kSessionNotFound, "no session is named ",
               Quote(session.name));
}

absl::StatusOr<std::string> Cluster::AddressOf(std::string_view server) {
  if (!ValidateLabel("", server).ok() || CheckGone(server).ok()) {
    return absl::NotFoundError("the cluster has no such server");
  }
  if (auto address = SiblingAddress(self_, server)) return *std::move(address);
  ABSL_ASSIGN_OR_RETURN(const NameLease lease,
                        leases_.Read(AddressKey(server)));
  if (!lease.vacant()) return lease.holder.address;
  return Error(Reason::kOwnerUnavailable, "the server ", Quote(server),
               " has yet to record its address");
}

absl::Status Cluster::RecordAddress(NameLease lease) {
  if (SiblingAddress(self_, self_.server)) return absl::OkStatus();
  if (lease.holder == self_ && lease.ticket.empty()) return absl::OkStatus();
  return Update(lease, [&](NameLease& current) {
    current.holder = self_;
    current.ticket.clear();
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<NameLease>> Cluster::ListOwners(
    std::optional<std::string_view> tenant) {
  ABSL_ASSIGN_OR_RETURN(auto leases, leases_.List(std::nullopt));
  std::erase_if(leases, [&](const NameLease& lease) {
    return lease.vacant() || IsAddress(lease) ||
           (tenant && lease.session.tenant != tenant);
  });
  return leases;
}

absl::StatusOr<std::vector<ServerAddress>> Cluster::ListServers(
    std::optional<std::string_view> tenant) {
  ABSL_ASSIGN_OR_RETURN(const auto leases, ListOwners(tenant));
  std::map<std::string, std::string> addresses = {
      {self_.server, self_.address}};
  for (const NameLease& lease : leases) {
    addresses.emplace(lease.holder.server, lease.holder.address);
  }
  std::vector<ServerAddress> servers;
  servers.reserve(addresses.size());
  for (const auto& [server, address] : addresses) {
    servers.push_back({server, address});
  }
  return servers;
}

absl::Status Cluster::CheckGone(std::string_view server) {
  ABSL_ASSIGN_OR_RETURN(const Presence presence, leases_.PresenceOf(server));
  if (presence == Presence::kExists) {
    return NotGone(server, "its Pod exists, and may be serving its sessions");
  }
  if (presence == Presence::kExpected) {
    return NotGone(server, "its StatefulSet is about to start it again");
  }
  ABSL_ASSIGN_OR_RETURN(const Presence own, leases_.PresenceOf(self_.server));
  if (own == Presence::kExists) return absl::OkStatus();
  return NotGone(server,
                 "no Pod has its name, but none has the name of the server "
                 "that answers either: set each --server_name to its Pod's");
}

absl::StatusOr<int64_t> Cluster::ReleaseServer(std::string_view server) {
  ABSL_RETURN_IF_ERROR(CheckGone(server));
  ABSL_ASSIGN_OR_RETURN(auto leases, leases_.List(server));
  const std::string ticket = NewTicket();
  for (NameLease& lease : leases) {
    ABSL_RETURN_IF_ERROR(Update(lease, [&](NameLease& current) {
      if (current.holder.server == server) current.ticket = ticket;
      return absl::OkStatus();
    }));
  }
  ABSL_RETURN_IF_ERROR(CheckGone(server));
  int64_t released = 0;
  for (NameLease& lease : leases) {
    bool was_holder = false;
    ABSL_RETURN_IF_ERROR(Update(lease, [&](NameLease& current) {
      current.spares.erase(std::string(server));
      was_holder = current.holder.server == server;
      if (!was_holder) return absl::OkStatus();
      if (current.ticket != ticket) {
        return NotGone(server, "its Leases changed during the release");
      }
      current.holder = {};
      current.ticket.clear();
      return absl::OkStatus();
    }));
    if (was_holder && !IsAddress(lease)) ++released;
  }
  LOG(INFO) << "released " << released << " session names of " << Quote(server);
  return released;
}

absl::Status Cluster::Audit() {
  ABSL_ASSIGN_OR_RETURN(const auto leases, leases_.List(self_.server));
  const std::vector<sessions::SessionKey> names = store_.Names();
  std::set<sessions::SessionKey> unmatched(names.begin(), names.end());
  NameLease address = {AddressKey(self_.server)};
  for (const NameLease& lease : leases) {
    const bool held = unmatched.erase(lease.session) > 0;
    if (IsAddress(lease)) {
      address = lease;
    } else if (!held || lease.holder != self_ || !lease.ticket.empty()) {
      Schedule(lease.session);
    }
  }
  for (const sessions::SessionKey& session : unmatched) Schedule(session);
  ABSL_RETURN_IF_ERROR(RecordAddress(std::move(address)));
  next_audit_ = store_.options().clock() + kAuditPeriod;
  return absl::OkStatus();
}

void Cluster::Maintain(const std::stop_token& stop) {
  withholding_.RenewMark();
  leases_.Probe();
  if (store_.options().clock() >= next_audit_ && !Audit().ok()) return;
  for (const sessions::SessionKey& session : Due()) {
    if (stop.stop_requested()) return;
    const absl::StatusOr<Turn> turn = TakeTurn(session);
    if (turn.ok() &&
        HasReason(Reconcile(session).status(), Reason::kClusterUnavailable)) {
      return;
    }
  }
}

}  // namespace tensord::cluster
