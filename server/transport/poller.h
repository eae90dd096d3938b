// A thread that serves sockets as they become ready.

#ifndef TENSORD_SERVER_TRANSPORT_POLLER_H_
#define TENSORD_SERVER_TRANSPORT_POLLER_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "server/transport/instant.h"

namespace tensord::transport {

// Thread-safe.
class Poller {
 public:
  // Its methods are called on the poller's thread.
  class Client : public std::enable_shared_from_this<Client> {
   public:
    enum class Next { kWait, kRetry, kLeave };

    virtual ~Client() = default;

    // `events` are epoll's, which reports only changes. They may be none.
    virtual Next Serve(uint32_t events) = 0;
    // Called four times a second. If `ending`, the client is to leave.
    virtual void Review(Instant now, bool ending) = 0;

   private:
    friend class Poller;

    bool retrying_ = false;
  };

  Poller();
  // Waits until every client has left.
  ~Poller();

  // The client closes `descriptor` before it leaves.
  void Add(std::shared_ptr<Client> client, int descriptor);
  void WatchForRoom(Client& client, int descriptor, bool watch) const;
  // Has Serve called soon.
  void Schedule(Client& client);
  void EndAt(Instant deadline) { deadline_ = deadline; }

 private:
  void Run();
  void Serve(const std::shared_ptr<Client>& client, uint32_t events);
  void Wake() const;

  const int epoll_;
  const int wake_;
  std::atomic<Instant> deadline_ = Instant::max();
  std::vector<std::shared_ptr<Client>> retries_;  // The thread's own.

  absl::Mutex mutex_;
  absl::flat_hash_set<std::shared_ptr<Client>> clients_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Client>> scheduled_ ABSL_GUARDED_BY(mutex_);
  bool asleep_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread thread_;
};

}  // namespace tensord::transport

#endif  // TENSORD_SERVER_TRANSPORT_POLLER_H_
