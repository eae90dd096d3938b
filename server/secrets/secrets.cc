#include "server/secrets/secrets.h"

#include <iostream>
#include <map>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "core/runtime/error.h"
#include "server/auth/tokens.h"
#include "server/cluster/api_json.h"
#include "server/cluster/api_server.h"
#include "server/cluster/kubernetes_leases.h"
#include "server/secrets/authority.h"

namespace tensord::secrets {
namespace {

using cluster::api::Json;
using Data = std::map<std::string, std::string>;

struct Kind {
  std::string_view name;
  std::string_view collection;
  bool in_base64 = false;
};
constexpr Kind kSecret = {"Secret", "secrets", true};
constexpr Kind kConfigMap = {"ConfigMap", "configmaps", false};

absl::StatusOr<Json> Send(cluster::ApiServer& server,
                          const cluster::ApiRequest& request) {
  ABSL_ASSIGN_OR_RETURN(const cluster::ApiReply reply, server.Send(request));
  return cluster::api::Parse(reply);
}

// Writes what `change` makes of an object's data. If another writer gets in
// between, it fails and leaves that one's data.
absl::Status Amend(cluster::ApiServer& server, const Kind& kind,
                   const std::string& name,
                   absl::FunctionRef<absl::Status(Data&)> change) {
  const std::string path =
      absl::StrCat("/api/v1/namespaces/", server.pod_namespace(), "/",
                   kind.collection, "/", name);
  // A tool that once installed the object must not delete it now that the chart
  // does not list it.
  const Json annotations = {
      {"helm.sh/resource-policy", "keep"},
      {"argocd.argoproj.io/sync-options", "Prune=false"},
      {"argocd.argoproj.io/compare-options", "IgnoreExtraneous"}};
  const Json empty = {
      {"apiVersion", "v1"},
      {"kind", kind.name},
      {"metadata", {{"name", name}, {"annotations", annotations}}}};
  // This creates it if need be. Unlike a POST, RBAC can confine it to one name.
  ABSL_ASSIGN_OR_RETURN(
      Json object,
      Send(server, {"PATCH", path + "?fieldManager=tensord&force=true",
                    cluster::api::Dump(empty)}));

  Data data;
  for (const auto& entry : cluster::api::Member(object, "data").items()) {
    const std::string text = cluster::api::Text(object["data"], entry.key());
    std::string& value = data[entry.key()] = text;
    if (kind.in_base64 && !absl::Base64Unescape(text, &value)) {
      return absl::UnavailableError("a Secret came with data not in base64");
    }
  }
  const Data before = data;
  ABSL_RETURN_IF_ERROR(change(data));
  if (data == before) return absl::OkStatus();
  for (const auto& [key, value] : data) {
    object["data"][key] = kind.in_base64 ? absl::Base64Escape(value) : value;
  }
  ABSL_RETURN_IF_ERROR(
      Send(server, {"PUT", path, cluster::api::Dump(object)}).status());
  std::cout << "wrote the " << kind.name << " " << name << '\n';
  return absl::OkStatus();
}

absl::Status CompleteTokens(Data& data) {
  std::string entries;
  for (const auth::Role role : {auth::Role::kAdmin, auth::Role::kWrite}) {
    std::string& token = data[absl::StrCat(auth::RoleName(role), "-token")];
    if (token.empty()) token = auth::NewToken();
    entries +=
        auth::FormatEntry(absl::StripAsciiWhitespace(token), "default", role);
  }
  data["entries"] = entries;
  return absl::OkStatus();
}

absl::Status CompleteCertificate(std::span<const std::string> hosts,
                                 Data& data) {
  const std::string listed = absl::StrJoin(hosts, "\n");
  if (!data.contains("ca.crt")) {
    Identity authority = NewAuthority();
    data["ca.crt"] = std::move(authority.certificate);
    data["ca.key"] = std::move(authority.key);
  } else if (data.contains("tls.crt") && data["hosts"] == listed) {
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(
      Identity identity,
      NewServerIdentity({data["ca.crt"], data["ca.key"]}, hosts));
  data["tls.crt"] = std::move(identity.certificate);
  data["tls.key"] = std::move(identity.key);
  data["hosts"] = listed;
  return absl::OkStatus();
}

absl::Status MakeCertificate(cluster::ApiServer& server,
                             const std::string& name,
                             std::span<const std::string> hosts) {
  std::string authority;
  ABSL_RETURN_IF_ERROR(
      Amend(server, kSecret, name, [&](Data& data) -> absl::Status {
        ABSL_RETURN_IF_ERROR(CompleteCertificate(hosts, data));
        authority = data["ca.crt"];
        return absl::OkStatus();
      }));
  return Amend(server, kConfigMap, name, [&](Data& data) {
    data["ca.crt"] = authority;
    return absl::OkStatus();
  });
}

}  // namespace

absl::Status MakeSecrets(std::span<const std::string> words) {
  const bool tokens = words[0] == "make-tokens" && words.size() == 2;
  const bool certificate = words[0] == "make-certificate" && words.size() > 2;
  if (!tokens && !certificate) {
    return absl::InvalidArgumentError(
        absl::StrCat("unexpected argument ", Quote(words[0]), "; see --help"));
  }
  const std::string& name = words[1];
  ABSL_RETURN_IF_ERROR(cluster::ValidateLabel("the Secret's name", name));
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<cluster::ApiServer> server,
                        cluster::ApiServer::Find(cluster::kServiceAccountDir));
  const absl::Status made =
      tokens ? Amend(*server, kSecret, name, CompleteTokens)
             : MakeCertificate(*server, name, words.subspan(2));
  if (made.ok()) return absl::OkStatus();
  return WithPrefix(made, absl::StrCat("cannot complete ", Quote(name), ": "));
}

}  // namespace tensord::secrets
