// A store with a durable session "shop", on a simulated disk.

#ifndef TENSORD_TESTS_SERVER_PERSISTENCE_DISK_FIXTURE_H_
#define TENSORD_TESTS_SERVER_PERSISTENCE_DISK_FIXTURE_H_

#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/server/persistence/simulated_disk.h"
#include "tests/server/session_store_fixture.h"

namespace tensord::sessions {

// Sets the elements [begin, end) of a vector that then has `size`. It appends
// if `overwrites` is false.
kernels::Patch SetElements(int64_t size, int64_t begin, int64_t end,
                           int64_t value, bool overwrites = true);

class DiskFixture : public StoreFixture {
 protected:
  // The bytes of each tensor and the description of each program, by a name
  // that includes the version.
  using State = std::map<std::string, std::string>;

  // A commit that has been submitted, or has failed.
  struct Pending {
    std::unique_ptr<Transaction> transaction;
    std::future<absl::Status> outcome;
  };

  DiskFixture();
  ~DiskFixture() override { Shutdown(); }
  void SetUp() override { Boot(std::make_shared<SimulatedDisk>()); }

  // Replaces the store with one on `disk`. Boot also opens the session.
  absl::Status Mount(std::shared_ptr<SimulatedDisk> disk);
  absl::Status OpenShop();
  void Boot(std::shared_ptr<SimulatedDisk> disk);
  void CutPower() { Boot(disk_->AfterPowerLoss()); }
  void Shutdown();

  Handle& handle() { return ref_->handle(); }
  Tensor Filled(int64_t count, int64_t value);
  Tensor Strings(const std::vector<std::string>& texts);
  static std::vector<std::string> TextsOf(const Tensor& strings);
  std::vector<std::string> Texts(std::string_view name) {
    return TextsOf(Hold(handle(), name));
  }

  Pending Submit(Intent intent, std::vector<kernels::Change> changes);
  template <typename... Changes>
  Pending Submit(Intent intent, Changes... changes) {
    std::vector<kernels::Change> list;
    (list.emplace_back(std::move(changes)), ...);
    return Submit(std::move(intent), std::move(list));
  }
  template <typename... Changes>
  absl::Status Write(Intent intent, Changes... changes) {
    return Submit(std::move(intent), std::move(changes)...).outcome.get();
  }
  absl::Status Define(const std::string& name, const std::string& description);

  // Of the session "shop"; empty if there is none.
  State Observe();
  // The paths of the pieces, oldest first.
  std::vector<std::string> PieceFiles();
  int64_t PieceBytes();

  std::shared_ptr<SimulatedDisk> disk_;
  std::unique_ptr<persistence::DataDirectory> directory_;
  std::optional<SessionStore::HandleRef> ref_;
};

#define EXPECT_OK(status) EXPECT_EQ(StatusOf(status), absl::OkStatus())
#define ASSERT_OK(status) ASSERT_EQ(StatusOf(status), absl::OkStatus())

}  // namespace tensord::sessions

#endif  // TENSORD_TESTS_SERVER_PERSISTENCE_DISK_FIXTURE_H_
