#include "server/cluster/kubernetes_leases.h"

#include <openssl/sha.h>

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "core/runtime/error.h"
#include "server/cluster/api_json.h"

namespace tensord::cluster {
namespace {

using api::Dump;
using api::IsAbsent;
using api::Json;
using api::Member;
using api::Parse;
using api::Text;

constexpr std::string_view kClusterLabel = "tensord.io/cluster";
constexpr std::string_view kServerLabels = "server.tensord.io/";
constexpr std::string_view kTenant = "tensord.io/tenant";
constexpr std::string_view kSession = "tensord.io/session";
constexpr std::string_view kAddress = "tensord.io/address";
constexpr std::string_view kTicket = "tensord.io/ticket";

constexpr int kConflict = 409;
constexpr int kPageSize = 500;

std::string ObjectName(std::string_view cluster,
                       const sessions::SessionKey& session) {
  // The length keeps ("ab", "c") apart from ("a", "bc").
  const std::string text =
      absl::StrCat(session.tenant.size(), ":", session.tenant, session.name);
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return absl::StrCat(cluster, "-",
                      absl::BytesToHexString(digest.substr(0, 16)));
}

std::string EscapeQuery(std::string_view text) {
  std::string escaped;
  for (const unsigned char byte : text) {
    if (absl::ascii_isalnum(byte)) {
      escaped.push_back(byte);
    } else {
      absl::StrAppendFormat(&escaped, "%%%02X", byte);
    }
  }
  return escaped;
}

absl::StatusOr<NameLease> FromJson(const Json& object) {
  const Json& metadata = Member(object, "metadata");
  const Json& annotations = Member(metadata, "annotations");
  const std::string version = Text(metadata, "resourceVersion");
  if (version.empty()) {
    return absl::UnavailableError("a Lease came without its resourceVersion");
  }
  NameLease lease = {
      .session = {Text(annotations, kTenant), Text(annotations, kSession)},
      .holder = {Text(Member(object, "spec"), "holderIdentity"),
                 Text(annotations, kAddress)},
      .ticket = Text(annotations, kTicket),
      .revision = absl::StrCat(Text(metadata, "uid"), " ", version)};
  for (const auto& label : Member(metadata, "labels").items()) {
    std::string_view server = label.key();
    if (label.value() == "spare" &&
        absl::ConsumePrefix(&server, kServerLabels)) {
      lease.spares.emplace(server);
    }
  }
  return lease;
}

// What makes a write conditional. Without the uid, an update of a Lease that
// has been deleted would create it again.
Json Preconditions(const NameLease& lease) {
  if (lease.revision.empty()) return Json::object();
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(lease.revision, ' ');
  return {{"uid", parts.first}, {"resourceVersion", parts.second}};
}

Json ToJson(std::string_view cluster, const NameLease& lease) {
  Json metadata = Preconditions(lease);
  metadata["name"] = ObjectName(cluster, lease.session);
  Json& labels = metadata["labels"];
  labels[kClusterLabel] = cluster;
  for (const std::string& spare : lease.spares) {
    labels[absl::StrCat(kServerLabels, spare)] = "spare";
  }
  Json& annotations = metadata["annotations"];
  annotations[kTenant] = lease.session.tenant;
  annotations[kSession] = lease.session.name;
  if (!lease.ticket.empty()) annotations[kTicket] = lease.ticket;

  Json spec;
  // An update that changed nothing would keep its resourceVersion.
  spec["renewTime"] = absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", absl::Now(),
                                       absl::UTCTimeZone());
  if (!lease.vacant()) {
    spec["holderIdentity"] = lease.holder.server;
    labels[absl::StrCat(kServerLabels, lease.holder.server)] = "holder";
    annotations[kAddress] = lease.holder.address;
  }
  return {{"apiVersion", "coordination.k8s.io/v1"},
          {"kind", "Lease"},
          {"metadata", std::move(metadata)},
          {"spec", std::move(spec)}};
}

// Whether a StatefulSet keeps a pod of this number.
absl::StatusOr<bool> Keeps(const Json& set, int64_t ordinal) {
  const Json& spec = Member(set, "spec");
  const Json& replicas = Member(spec, "replicas");
  const Json& start = Member(Member(spec, "ordinals"), "start");
  if (!replicas.is_number_integer()) {
    return absl::UnavailableError("a StatefulSet came without its replicas");
  }
  const int64_t first = start.is_number_integer() ? start.get<int32_t>() : 0;
  return first <= ordinal && ordinal < first + replicas.get<int32_t>();
}

}  // namespace

absl::Status ValidateLabel(std::string_view what, std::string_view name) {
  if (!name.empty() && name.size() <= 63 && name.front() != '-' &&
      name.back() != '-' &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") ==
          std::string_view::npos) {
    return absl::OkStatus();
  }
  return Error(Reason::kInvalidArgument, what,
               " must be 1 to 63 lower-case letters, digits and inner hyphens, "
               "but is ",
               Quote(name));
}

KubernetesLeases::KubernetesLeases(std::string cluster,
                                   std::string_view pod_namespace, Send send)
    : cluster_(std::move(cluster)),
      namespace_(pod_namespace),
      collection_(absl::StrCat("/apis/coordination.k8s.io/v1/namespaces/",
                               pod_namespace, "/leases")),
      send_(std::move(send)) {}

absl::StatusOr<NameLease> KubernetesLeases::Read(
    const sessions::SessionKey& session) {
  ABSL_ASSIGN_OR_RETURN(
      const ApiReply reply,
      send_({"GET", collection_ + "/" + ObjectName(cluster_, session)}));
  if (IsAbsent(reply)) return NameLease{.session = session};
  ABSL_ASSIGN_OR_RETURN(const Json object, Parse(reply));
  ABSL_ASSIGN_OR_RETURN(NameLease lease, FromJson(object));
  lease.session = session;
  return lease;
}

absl::Status KubernetesLeases::Write(NameLease& lease) {
  const bool exists = !lease.revision.empty();
  const bool removes = lease.vacant() && lease.spares.empty();
  if (removes && !exists) return absl::OkStatus();
  const std::string path =
      exists ? collection_ + "/" + ObjectName(cluster_, lease.session)
             : collection_;
  const char* const method = removes ? "DELETE" : exists ? "PUT" : "POST";
  const Json body = removes ? Json{{"preconditions", Preconditions(lease)}}
                            : ToJson(cluster_, lease);
  ABSL_ASSIGN_OR_RETURN(const ApiReply reply,
                        send_({method, path, Dump(body)}));
  if (reply.code == kConflict || (exists && IsAbsent(reply))) {
    return absl::AbortedError("the Lease has changed");
  }
  ABSL_ASSIGN_OR_RETURN(const Json object, Parse(reply));
  if (removes) {
    lease.revision.clear();
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const NameLease written, FromJson(object));
  lease.revision = written.revision;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<NameLease>> KubernetesLeases::List(
    std::optional<std::string_view> server) {
  std::string selector = absl::StrCat(kClusterLabel, "=", cluster_);
  if (server) absl::StrAppend(&selector, ",", kServerLabels, *server);
  std::vector<NameLease> leases;
  std::string next;
  do {
    ABSL_ASSIGN_OR_RETURN(
        const ApiReply reply,
        send_({"GET", absl::StrCat(collection_, "?limit=", kPageSize,
                                   "&labelSelector=", EscapeQuery(selector),
                                   "&continue=", EscapeQuery(next))}));
    ABSL_ASSIGN_OR_RETURN(const Json page, Parse(reply));
    for (const Json& item : Member(page, "items")) {
      ABSL_ASSIGN_OR_RETURN(leases.emplace_back(), FromJson(item));
    }
    next = Text(Member(page, "metadata"), "continue");
  } while (!next.empty());
  return leases;
}

absl::StatusOr<Presence> KubernetesLeases::PresenceOf(std::string_view server) {
  ABSL_ASSIGN_OR_RETURN(
      const ApiReply pod,
      send_({"GET", absl::StrCat("/api/v1/namespaces/", namespace_, "/pods/",
                                 server)}));
  if (!IsAbsent(pod)) {
    ABSL_RETURN_IF_ERROR(Parse(pod).status());
    return Presence::kExists;
  }
  int64_t ordinal = 0;
  if (!absl::ConsumePrefix(&server, cluster_ + "-") ||
      !absl::SimpleAtoi(server, &ordinal)) {
    return Presence::kGone;
  }
  ABSL_ASSIGN_OR_RETURN(
      const ApiReply reply,
      send_({"GET", absl::StrCat("/apis/apps/v1/namespaces/", namespace_,
                                 "/statefulsets/", cluster_)}));
  if (IsAbsent(reply)) return Presence::kGone;
  ABSL_ASSIGN_OR_RETURN(const Json set, Parse(reply));
  ABSL_ASSIGN_OR_RETURN(const bool kept, Keeps(set, ordinal));
  return kept ? Presence::kExpected : Presence::kGone;
}

}  // namespace tensord::cluster
