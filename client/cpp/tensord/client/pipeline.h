// Programs in a stream: run in order, without waiting for each other's replies,
// and with results of any size.

#ifndef TENSORD_CLIENT_PIPELINE_H_
#define TENSORD_CLIENT_PIPELINE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensord/client/program.h"
#include "tensord/v1/service.pb.h"

namespace tensord::client {
namespace internal {
struct Attempt;
}  // namespace internal

// What must hold at a commit, which otherwise fails with VERSION_CONFLICT.
struct Precondition {
  v1::Precondition ToProto() const;

  std::string name;
  uint64_t version = 0;  // 0 if the tensor must not exist.
};

// ExecuteRequest explains these.
struct ExecuteOptions {
  std::vector<Precondition> preconditions;
  std::string request_id;  // By default a Session makes a random one.
  std::vector<std::string> release;
  bool check_only = false;
  bool explain = false;
  std::map<std::string, v1::Definition> define;
  std::vector<std::string> delete_programs;
};

// The request, without a handle, that runs `program`.
v1::ExecuteRequest MakeRequest(const Program& program,
                               const ExecuteOptions& options = {});

// One thread may send while another receives. A server stops reading while its
// replies go unread, so a thread that does both must keep few large requests
// ahead. The destructor cancels whatever has not been received. A pipeline
// retries nothing: after its session has moved, or a restart, open another.
class Pipeline {
 public:
  Pipeline(Pipeline&&) noexcept;
  Pipeline& operator=(Pipeline&&) noexcept;
  ~Pipeline();

  // Queues a program. Receive reports its fate, a broken stream included.
  void Send(const Program& program, const ExecuteOptions& options = {});
  void Send(v1::ExecuteRequest request);
  void Send(v1::CallProgramRequest call);

  // Blocks for the outcome of the oldest program not yet received, with all of
  // its results' bytes. A failed program does not stop the next.
  absl::StatusOr<v1::ExecuteResponse> Receive();

 private:
  friend class Session;
  class Stream;

  explicit Pipeline(const internal::Attempt& attempt);

  std::unique_ptr<Stream> stream_;
};

}  // namespace tensord::client

#endif  // TENSORD_CLIENT_PIPELINE_H_
