// A store on a clock that only the test moves.

#ifndef TENSORD_TESTS_SERVER_SESSION_STORE_FIXTURE_H_
#define TENSORD_TESTS_SERVER_SESSION_STORE_FIXTURE_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/synchronization/notification.h"
#include "core/program/stored_program.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/sessions/session_store.h"
#include "server/sessions/transaction.h"

namespace tensord::sessions {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER_P(FailsWith, reason, "") {
  *result_listener << StatusOf(arg);
  return ReasonOf(StatusOf(arg)) == reason;
}

class StoreFixture : public testing::Test {
 protected:
  using Numbers = std::vector<int64_t>;

  StoreFixture() { Restart(); }

  // Replaces the store with one that has the present `options_`.
  void Restart() { store_.emplace(options_); }
  void Advance(absl::Duration time) {
    millis_ += absl::ToInt64Milliseconds(time);
  }

  std::string Open(const OpenOptions& options = {.name = "shop"}) {
    return store_->Open(options).value().handle;
  }
  SessionStore::HandleRef Acquire(const OpenOptions& options = {
                                      .name = "shop"}) {
    return store_->Acquire(Open(options), options.tenant).value();
  }

  Context ContextOf(const Handle& handle) {
    return {allocator_, handle.session().options().memory, pool_};
  }

  Tensor Vector(const Handle& handle, const Numbers& numbers) {
    Tensor tensor = Tensor::Allocate(ContextOf(handle), Dtype::kI64,
                                     {static_cast<int64_t>(numbers.size())})
                        .value();
    std::ranges::copy(numbers, tensor.mutable_data<int64_t>());
    return tensor;
  }

  static Numbers NumbersOf(const Tensor& tensor) {
    return {tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.count()};
  }

  // A transaction that has its snapshot.
  static std::unique_ptr<Transaction> Begun(Handle& handle, Intent intent) {
    auto transaction = std::make_unique<Transaction>(handle, std::move(intent));
    CHECK(transaction->Begin().value() == Transaction::Start::kReady);
    return transaction;
  }

  // Makes `call` again each time that it is resumed, until it no longer waits.
  template <typename Call>
  static auto Blocking(Call call) {
    while (true) {
      const auto resumed = std::make_shared<absl::Notification>();
      auto result = call([resumed] { resumed->Notify(); });
      using Result = decltype(result)::value_type;
      if (!result.ok() || *result != Result::kWaiting) return result;
      resumed->WaitForNotification();
    }
  }

  template <typename... Changes>
  absl::Status Stage(Handle& handle, Transaction& transaction,
                     Changes... changes) {
    std::vector<kernels::Change> list;
    (list.emplace_back(std::move(changes)), ...);
    return transaction.Stage(ContextOf(handle).budget(), std::move(list));
  }

  // Commits what is staged, and returns false if it has to run again.
  absl::StatusOr<bool> Finish(Handle& handle, Transaction& transaction) {
    ABSL_ASSIGN_OR_RETURN(const Transaction::Finish finish,
                          Blocking([&](Transaction::Resume resume) {
                            return transaction.Commit(ContextOf(handle),
                                                      std::move(resume));
                          }));
    return finish == Transaction::Finish::kDone;
  }

  template <typename... Changes>
  absl::StatusOr<bool> Commit(Handle& handle, Transaction& transaction,
                              Changes... changes) {
    ABSL_RETURN_IF_ERROR(Stage(handle, transaction, std::move(changes)...));
    return Finish(handle, transaction);
  }

  // Defines and deletes programs in one commit, and waits for the disk.
  absl::Status ChangePrograms(Handle& handle,
                              const std::vector<ProgramTable::Program>& defined,
                              std::vector<std::string_view> deleted = {}) {
    Intent intent{.program_deletes = std::move(deleted)};
    for (const auto& program : defined)
      intent.defines.push_back(program->name());
    Transaction transaction(handle, std::move(intent));
    ABSL_RETURN_IF_ERROR(transaction.Begin().status());
    ABSL_RETURN_IF_ERROR(
        transaction.Stage(ContextOf(handle).budget(), {}, defined));
    ABSL_RETURN_IF_ERROR(Finish(handle, transaction).status());
    return Settled(transaction);
  }

  static absl::Status Settled(Transaction& transaction) {
    const auto outcome = std::make_shared<std::promise<absl::Status>>();
    std::future<absl::Status> future = outcome->get_future();
    transaction.WhenSettled(
        [outcome](const absl::Status& status) { outcome->set_value(status); });
    return future.get();
  }

  // An image that holds its tensors as any other name would.
  absl::StatusOr<persistence::SessionImage> Capture(
      const SessionKey& key, bool even_if_frozen = false) {
    persistence::SessionImage kept;
    ABSL_RETURN_IF_ERROR(store_->Capture(key, even_if_frozen,
                                         [&](persistence::SessionImage image) {
                                           kept = std::move(image);
                                           return absl::OkStatus();
                                         }));
    return kept;
  }

  // Returns the version.
  uint64_t Put(Handle& handle, std::string_view name, const Numbers& numbers) {
    const auto transaction = Begun(handle, {.stores = {name}});
    CHECK(Commit(handle, *transaction, Vector(handle, numbers)).value());
    return transaction->receipt().version;
  }

  static Tensor Hold(Handle& handle, std::string_view name) {
    return Begun(handle, {.reads = {name}})->TakeSnapshot().at(name);
  }
  static Numbers Get(Handle& handle, std::string_view name) {
    return NumbersOf(Hold(handle, name));
  }

  std::atomic<int64_t> millis_ = 0;
  StoreOptions options_{
      .server_name = "pod-0",
      .memory_limit = 64 << 20,
      .session_memory_limit = 1 << 20,
      .handle_ttl = absl::Seconds(60),
      .max_copied_bytes = 0,
      .clock = [this] { return absl::FromUnixMillis(millis_); }};
  Allocator allocator_;
  ThreadPool pool_{1};
  std::optional<SessionStore> store_;
};

}  // namespace tensord::sessions

#endif  // TENSORD_TESTS_SERVER_SESSION_STORE_FIXTURE_H_
