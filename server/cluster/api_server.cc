#include "server/cluster/api_server.h"

#include <curl/curl.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/runtime/error.h"
#include "server/cluster/api_json.h"

namespace tensord::cluster {
namespace {

using Long = long;  // NOLINT(google-runtime-int): libcurl's numbers

// Opening a session takes two or three requests, and clients wait 30 seconds.
constexpr Long kTimeoutSeconds = 5;
// Many times a page of leases.
constexpr size_t kMaxReplyBytes = size_t{32} << 20;

absl::StatusOr<std::string> ReadWord(const std::filesystem::path& path) {
  std::string word;
  if (std::ifstream(path) >> word) return word;
  return absl::FailedPreconditionError(
      absl::StrCat("cannot read ", path.string(),
                   ": is the pod's service account mounted?"));
}

// The token is a JWT, whose second part holds its claims.
std::string PodUidIn(std::string_view token) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(token, '.');
  std::string text;
  if (!absl::WebSafeBase64Unescape(parts.second, &text)) return "";
  const auto claims =
      api::Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return api::Text(api::Member(api::Member(claims, "kubernetes.io"), "pod"),
                   "uid");
}

size_t Append(char* bytes, size_t /*one*/, size_t size, void* body) {
  auto& text = *static_cast<std::string*>(body);
  if (text.size() + size > kMaxReplyBytes) return CURL_WRITEFUNC_ERROR;
  text.append(bytes, size);
  return size;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ApiServer>> ApiServer::Find(
    const std::filesystem::path& service_account_dir) {
  const char* host = std::getenv("KUBERNETES_SERVICE_HOST");
  const char* port = std::getenv("KUBERNETES_SERVICE_PORT");
  if (host == nullptr || port == nullptr || *host == '\0' || *port == '\0') {
    return absl::FailedPreconditionError(
        "a cluster needs KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT, "
        "which Kubernetes sets in every pod");
  }
  std::unique_ptr<ApiServer> server(new ApiServer);
  server->url_ = absl::StrContains(host, ':')
                     ? absl::StrCat("https://[", host, "]:", port)
                     : absl::StrCat("https://", host, ":", port);
  server->account_ = service_account_dir;
  ABSL_ASSIGN_OR_RETURN(const std::string token,
                        ReadWord(service_account_dir / "token"));
  server->pod_uid_ = PodUidIn(token);
  ABSL_RETURN_IF_ERROR(ReadWord(service_account_dir / "ca.crt").status());
  ABSL_ASSIGN_OR_RETURN(server->namespace_,
                        ReadWord(service_account_dir / "namespace"));
  if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
    return absl::InternalError("libcurl does not start");
  }
  return server;
}

ApiServer::Transfer ApiServer::TakeTransfer() {
  const absl::MutexLock lock(mutex_);
  if (idle_.empty()) return {curl_easy_init(), curl_easy_cleanup};
  Transfer transfer = std::move(idle_.back());
  idle_.pop_back();
  return transfer;
}

absl::StatusOr<ApiReply> ApiServer::Send(const ApiRequest& request) {
  ABSL_ASSIGN_OR_RETURN(const std::string token, ReadWord(account_ / "token"));
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr,
                        request.method == "PATCH"
                            ? "Content-Type: application/apply-patch+yaml"
                            : "Content-Type: application/json"),
      curl_slist_free_all);
  ApiReply reply;
  std::array<char, CURL_ERROR_SIZE> complaint{};
  Transfer transfer = TakeTransfer();
  CURL* const curl = transfer.get();
  if (curl == nullptr || headers == nullptr) {
    return absl::InternalError("libcurl is out of memory");
  }

  curl_easy_setopt(curl, CURLOPT_URL, (url_ + request.path).c_str());
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (!request.body.empty()) {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "tensord");
  curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.c_str());
  // Only the cluster's own authority is trusted, and it can rotate too.
  curl_easy_setopt(curl, CURLOPT_CAINFO, (account_ / "ca.crt").c_str());
  curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  curl_easy_setopt(curl, CURLOPT_CA_CACHE_TIMEOUT, Long{0});
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  // Under HTTP/2, a connection that timed out would be used again.
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, Long{CURL_HTTP_VERSION_1_1});
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, kTimeoutSeconds);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, Long{1});
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Append);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply.body);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, complaint.data());

  const CURLcode outcome = curl_easy_perform(curl);
  Long code = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
  curl_easy_reset(curl);
  if (outcome != CURLE_OK) {
    return absl::Status(
        outcome == CURLE_OPERATION_TIMEDOUT
            ? absl::StatusCode::kDeadlineExceeded
            : absl::StatusCode::kUnavailable,
        complaint[0] == '\0' ? curl_easy_strerror(outcome) : complaint.data());
  }
  reply.code = static_cast<int>(code);
  const absl::MutexLock lock(mutex_);
  idle_.push_back(std::move(transfer));
  return reply;
}

}  // namespace tensord::cluster
