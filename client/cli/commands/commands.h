// The commands. manual.cc says what each takes, which is checked before it
// runs.

#ifndef TENSORD_CLIENT_CLI_COMMANDS_COMMANDS_H_
#define TENSORD_CLIENT_CLI_COMMANDS_COMMANDS_H_

#include "absl/status/status.h"
#include "client/cli/invocation.h"

namespace tensord::cli {

// transfer.cc
absl::Status Put(const Invocation& invocation);
absl::Status Get(const Invocation& invocation);
absl::Status Import(const Invocation& invocation);
absl::Status Export(const Invocation& invocation);

// upsert.cc
absl::Status Upsert(const Invocation& invocation);

// eval.cc
absl::Status Eval(const Invocation& invocation);
absl::Status Define(const Invocation& invocation);
absl::Status Call(const Invocation& invocation);
absl::Status Programs(const Invocation& invocation);

// ops.cc
absl::Status Ops(const Invocation& invocation);

// show.cc
absl::Status Show(const Invocation& invocation);

// listings.cc
absl::Status List(const Invocation& invocation);
absl::Status Remove(const Invocation& invocation);
absl::Status Info(const Invocation& invocation);

// sessions.cc
absl::Status Sessions(const Invocation& invocation);
absl::Status Dump(const Invocation& invocation);
absl::Status Restore(const Invocation& invocation);
absl::Status Move(const Invocation& invocation);
absl::Status Release(const Invocation& invocation);

// token.cc
absl::Status MakeToken(const Invocation& invocation);

// completion.cc
absl::Status Completion(const Invocation& invocation);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_COMMANDS_COMMANDS_H_
