// Makes a cluster's tokens and certificate inside Kubernetes, for the chart's
// Job. Made there, they stay the same however often the chart is rendered.
//
// Whatever callers may hold already is never replaced.

#ifndef TENSORD_SERVER_SECRETS_SECRETS_H_
#define TENSORD_SERVER_SECRETS_SECRETS_H_

#include <span>
#include <string>

#include "absl/status/status.h"

namespace tensord::secrets {

// Runs, in a pod, one of:
//
//   make-tokens NAME
//     The Secret NAME gets `admin-token` and `write-token`, and their lines of
//     a tokens file as `entries`.
//   make-certificate NAME HOST...
//     The Secret NAME gets an authority as `ca.crt` and `ca.key`, and its
//     certificate for the hosts as `tls.crt` and `tls.key`. The ConfigMap NAME
//     gets `ca.crt`.
//
// Fails with INVALID_ARGUMENT for other words.
absl::Status MakeSecrets(std::span<const std::string> words);

}  // namespace tensord::secrets

#endif  // TENSORD_SERVER_SECRETS_SECRETS_H_
