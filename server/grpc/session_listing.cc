#include "server/grpc/session_listing.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/cluster/peers.h"
#include "server/grpc/lookups.h"
#include "server/grpc/messages.h"
#include "server/grpc/pages.h"
#include "tensord/v1/service.grpc.pb.h"

namespace tensord::rpc {
namespace {

using sessions::SessionKey;

constexpr absl::Duration kPeerTimeout = absl::Seconds(5);

// Keeps the first of the sessions that it is offered, in any order.
struct MergedPage {
  void Offer(v1::SessionInfo session) {
    v1::SessionInfo& kept = sessions[{session.tenant(), session.name()}];
    // A move leaves a second copy, which is not served.
    if (kept.name().empty() || session.problem().empty()) kept.Swap(&session);
    if (std::ssize(sessions) <= size) return;
    sessions.erase(std::prev(sessions.end()));
    more = true;
  }

  int size = 0;
  std::map<SessionKey, v1::SessionInfo> sessions;
  bool more = false;
};

absl::Status AskServer(const IncomingCall& call, const std::string& server,
                       const v1::ListSessionsRequest& request,
                       MergedPage& page) {
  ABSL_ASSIGN_OR_RETURN(const cluster::Peers::Channel channel,
                        call.backend().peers->Dial(server));
  grpc::ClientContext context;
  call.PrepareForwarding(server, context);
  context.set_deadline(absl::ToChronoTime(
      std::min(call.deadline(), absl::Now() + kPeerTimeout)));
  v1::ListSessionsResponse response;
  const grpc::Status status = v1::TensorService::Stub(channel).ListSessions(
      &context, request, &response);
  if (ReasonIn(status) == ReasonName(Reason::kOwnerUnavailable)) {
    call.backend().peers->Forget(server);
  }
  if (!status.ok()) return absl::UnavailableError(status.error_message());
  for (v1::SessionInfo& session : *response.mutable_sessions()) {
    page.Offer(std::move(session));
  }
  page.more |= !response.next_page_token().empty();
  return absl::OkStatus();
}

absl::Status AddOtherServers(const IncomingCall& call,
                             const v1::ListSessionsRequest& request,
                             const SessionKey& after, MergedPage& page) {
  std::optional<std::string_view> tenant;
  if (!request.all_tenants()) tenant = call.caller().tenant;
  ABSL_ASSIGN_OR_RETURN(const auto leases,
                        call.backend().cluster->ListOwners(tenant));
  std::map<std::string, absl::Status> asked = {
      {call.backend().store.options().server_name, absl::OkStatus()}};
  for (const cluster::NameLease& lease : leases) {
    const auto& [server, address] = lease.holder;
    if (lease.session <= after ||
        !lease.session.name.starts_with(request.prefix())) {
      continue;
    }
    const auto [outcome, is_new] = asked.try_emplace(server);
    if (is_new) outcome->second = AskServer(call, server, request, page);
    if (outcome->second.ok()) continue;
    v1::SessionInfo session;
    session.set_name(lease.session.name);
    session.set_tenant(lease.session.tenant);
    session.set_server(server);
    session.set_address(address);
    session.set_problem(absl::StrCat("its server does not answer: ",
                                     outcome->second.message()));
    page.Offer(std::move(session));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ListSessions(const IncomingCall& call,
                          const v1::ListSessionsRequest& request,
                          v1::ListSessionsResponse& response) {
  const sessions::SessionStore& store = call.backend().store;
  // In a listing of all tenants, a token has the tenant and a dot in front.
  std::string tenant = request.all_tenants() ? "" : call.caller().tenant;
  v1::ListSessionsRequest within = request;
  if (request.all_tenants()) {
    ABSL_RETURN_IF_ERROR(
        call.caller().Require(auth::Role::kAdmin, "listing all tenants"));
    if (const size_t dot = request.page_token().rfind('.');
        dot != std::string::npos) {
      tenant = request.page_token().substr(0, dot);
      within.mutable_page_token()->erase(0, dot + 1);
    }
  }
  ABSL_ASSIGN_OR_RETURN(const sessions::PageRequest wanted,
                        ReadPageRequest(within));

  const sessions::Page<sessions::SessionInfo> own =
      request.all_tenants() ? store.ListAll(wanted, tenant)
                            : store.List(wanted, tenant);
  MergedPage page{.size = wanted.size, .more = own.more};
  for (const sessions::SessionInfo& info : own.items) {
    WriteSession(store, info, page.sessions[info.key()]);
  }
  if (call.is_for_cluster()) {
    ABSL_RETURN_IF_ERROR(
        AddOtherServers(call, request, {tenant, wanted.after}, page));
  }

  for (auto& [key, session] : page.sessions) {
    *response.add_sessions() = std::move(session);
  }
  if (page.more) {
    const SessionKey& last = page.sessions.rbegin()->first;
    response.set_next_page_token(
        absl::StrCat(request.all_tenants() ? last.tenant + "." : "",
                     PageTokenAfter(last.name)));
  }
  return absl::OkStatus();
}

}  // namespace tensord::rpc
