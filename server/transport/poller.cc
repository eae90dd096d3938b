#include "server/transport/poller.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/log/check.h"

namespace tensord::transport {
namespace {

constexpr uint32_t kInput = EPOLLIN | EPOLLRDHUP | EPOLLET;
constexpr std::chrono::milliseconds kRetryPause(1);
constexpr std::chrono::milliseconds kReviewPause(250);

}  // namespace

Poller::Poller()
    : epoll_(epoll_create1(EPOLL_CLOEXEC)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  epoll_event event{.events = kInput};
  PCHECK(epoll_ctl(epoll_, EPOLL_CTL_ADD, wake_, &event) == 0);
  thread_ = std::thread([this] { Run(); });
}

Poller::~Poller() {
  {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
    Wake();
  }
  thread_.join();
  close(wake_);
  close(epoll_);
}

void Poller::Add(std::shared_ptr<Client> client, int descriptor) {
  const absl::MutexLock lock(mutex_);
  // A new socket has room, which brings the first event.
  epoll_event event{.events = kInput | EPOLLOUT, .data = {client.get()}};
  epoll_ctl(epoll_, EPOLL_CTL_ADD, descriptor, &event);
  clients_.insert(std::move(client));
}

void Poller::WatchForRoom(Client& client, int descriptor, bool watch) const {
  epoll_event event{.events = watch ? kInput | EPOLLOUT : kInput,
                    .data = {&client}};
  epoll_ctl(epoll_, EPOLL_CTL_MOD, descriptor, &event);
}

void Poller::Schedule(Client& client) {
  const absl::MutexLock lock(mutex_);
  scheduled_.push_back(client.shared_from_this());
  if (std::exchange(asleep_, false)) Wake();
}

// Each write is an event of its own, so the counter need never be read.
void Poller::Wake() const { eventfd_write(wake_, 1); }

void Poller::Run() {
  std::array<epoll_event, 64> events;
  std::vector<std::pair<std::shared_ptr<Client>, uint32_t>> turn;
  Instant retry_at;
  Instant review_at;
  while (true) {
    std::chrono::milliseconds pause =
        retries_.empty() ? kReviewPause : kRetryPause;
    {
      const absl::MutexLock lock(mutex_);
      if (stopping_ && clients_.empty()) return;
      asleep_ = scheduled_.empty();
      if (!asleep_) pause = {};
    }
    const int count =
        epoll_wait(epoll_, events.data(), events.size(), pause.count());
    const Instant now = Instant::clock::now();

    // Those that have waited longest come first.
    if (now >= retry_at) {
      // Many must not keep the thread busy.
      retry_at = now + kRetryPause * (1 + retries_.size() / 100);
      for (std::shared_ptr<Client>& client : std::exchange(retries_, {})) {
        client->retrying_ = false;
        turn.emplace_back(std::move(client), 0);
      }
    }
    for (int i = 0; i < count; ++i) {
      if (auto* const client = static_cast<Client*>(events[i].data.ptr)) {
        turn.emplace_back(client->shared_from_this(),
                          uint32_t{events[i].events});
      }
    }
    std::vector<std::shared_ptr<Client>> reviewed;
    {
      const absl::MutexLock lock(mutex_);
      asleep_ = false;
      for (auto& client : scheduled_) turn.emplace_back(std::move(client), 0);
      scheduled_.clear();
      if (now >= review_at) {
        review_at = now + kReviewPause;
        reviewed.assign(clients_.begin(), clients_.end());
      }
    }
    for (const auto& [client, happened] : turn) Serve(client, happened);
    turn.clear();
    for (const std::shared_ptr<Client>& client : reviewed) {
      client->Review(now, now > deadline_.load());
    }
  }
}

void Poller::Serve(const std::shared_ptr<Client>& client, uint32_t events) {
  const Client::Next next = client->Serve(events);
  if (next == Client::Next::kRetry && !std::exchange(client->retrying_, true)) {
    retries_.push_back(client);
  } else if (next == Client::Next::kLeave) {
    const absl::MutexLock lock(mutex_);
    clients_.erase(client);
  }
}

}  // namespace tensord::transport
