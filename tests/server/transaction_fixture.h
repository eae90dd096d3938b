// A store with one handle open, for tests that drive transactions by hand.

#ifndef TENSORD_TESTS_SERVER_TRANSACTION_FIXTURE_H_
#define TENSORD_TESTS_SERVER_TRANSACTION_FIXTURE_H_

#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "tests/server/session_store_fixture.h"

namespace tensord::sessions {

// Sets the element at `position` of a vector that then has `size` elements.
inline kernels::Patch SetElement(int64_t size, int64_t position, int64_t value,
                                 bool overwrites = true) {
  kernels::Patch patch;
  patch.Add({{size},
             overwrites,
             [=](const Context&, const Tensor& target) {
               target.mutable_data<int64_t>()[position] = value;
               return absl::OkStatus();
             },
             [=](kernels::VisitRun visit) { visit(position, 1); }});
  return patch;
}

class TransactionFixture : public StoreFixture {
 protected:
  void SetUp() override { ref_.emplace(Acquire()); }
  void Reopen() {
    ref_.reset();
    Restart();
    SetUp();
  }

  Handle& handle() { return ref_->handle(); }
  Tensor One(int64_t number) { return Vector(handle(), {number}); }

  // Commits what `compute` makes of a snapshot, blocking as it must.
  template <typename Compute>
  void RunToCommit(Intent intent, Compute compute) {
    Transaction transaction(handle(), std::move(intent));
    do {
      CHECK_OK(Blocking([&](Transaction::Resume resume) {
        return transaction.Begin(std::move(resume));
      }));
      std::vector<kernels::Change> changes;
      compute(transaction.TakeSnapshot(), changes);
      CHECK_OK(
          transaction.Stage(ContextOf(handle()).budget(), std::move(changes)));
    } while (!Finish(handle(), transaction).value());
  }

  template <typename Body>
  static void InThreads(int count, Body body) {
    std::vector<std::thread> threads;
    threads.reserve(count);
    for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
    for (std::thread& thread : threads) thread.join();
  }

  std::optional<SessionStore::HandleRef> ref_;
};

}  // namespace tensord::sessions

#endif  // TENSORD_TESTS_SERVER_TRANSACTION_FIXTURE_H_
