// A store on a clock that only the test moves.

#ifndef TENSORD_TESTS_SERVER_STORE_FIXTURE_H_
#define TENSORD_TESTS_SERVER_STORE_FIXTURE_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/store/store.h"
#include "server/store/transaction.h"

namespace tensord {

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
  Store::Lease Lease(const OpenOptions& options = {.name = "shop"}) {
    return store_->Acquire(Open(options)).value();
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

  template <typename... Changes>
  absl::StatusOr<bool> Commit(Handle& handle, Transaction& transaction,
                              Changes... changes) {
    std::vector<Change> list;
    (list.emplace_back(std::move(changes)), ...);
    return transaction.Commit(ContextOf(handle), std::move(list));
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
      .patience_per_mib = absl::InfiniteDuration(),
      .clock = [this] { return absl::FromUnixMillis(millis_); }};
  Allocator allocator_;
  ThreadPool pool_{1};
  std::optional<Store> store_;
};

}  // namespace tensord

#endif  // TENSORD_TESTS_SERVER_STORE_FIXTURE_H_
