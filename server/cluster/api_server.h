// HTTPS requests to the Kubernetes API server, as a pod's service account.

#ifndef TENSORD_SERVER_CLUSTER_API_SERVER_H_
#define TENSORD_SERVER_CLUSTER_API_SERVER_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

namespace tensord::cluster {

// Where Kubernetes mounts a pod's service account.
inline constexpr char kServiceAccountDir[] =
    "/var/run/secrets/kubernetes.io/serviceaccount";

struct ApiRequest {
  std::string method;  // A PATCH is a server-side apply.
  std::string path;    // With its query, already escaped.
  std::string body;    // JSON, or empty.
};

struct ApiReply {
  int code = 0;
  std::string body;
};

// Thread-safe.
class ApiServer {
 public:
  // Finds it by KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT, and sends
  // nothing yet. The folder has the files token, ca.crt and namespace.
  static absl::StatusOr<std::unique_ptr<ApiServer>> Find(
      const std::filesystem::path& service_account_dir);

  const std::string& pod_namespace() const { return namespace_; }
  // That of the Pod to which the token is bound. Empty if it is bound to none.
  const std::string& pod_uid() const { return pod_uid_; }

  // Blocks for at most a few seconds, and then fails with DEADLINE_EXCEEDED.
  // The token is read for each request, since Kubernetes rotates it.
  absl::StatusOr<ApiReply> Send(const ApiRequest& request);

 private:
  // A handle of libcurl, which keeps its connection open between requests.
  using Transfer = std::unique_ptr<void, void (*)(void*)>;

  ApiServer() = default;
  Transfer TakeTransfer();

  std::string url_;
  std::filesystem::path account_;
  std::string namespace_;
  std::string pod_uid_;

  absl::Mutex mutex_;
  std::vector<Transfer> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::cluster

#endif  // TENSORD_SERVER_CLUSTER_API_SERVER_H_
