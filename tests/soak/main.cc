// `soak SECONDS`: loads a server with clients of which some misbehave, and
// fails unless its answers stay right and its resident memory bounded and flat.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <iostream>
#include <memory>
#include <thread>
#include <vector>

#include "absl/log/check.h"
#include "absl/log/globals.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "server/host/resources.h"
#include "tensord/client/error.h"
#include "tests/client/cli/scratch_folder.h"
#include "tests/server_process/server_process.h"
#include "tests/server_process/usage.h"
#include "tests/soak/clients.h"

namespace tensord::soak {
namespace {

constexpr int kClients = 64;
constexpr int kMisbehaving = 7;
// Of the others, these run long programs and send large requests.
constexpr int kHeavy = 4;
// On top of all those.
constexpr int kIdle = 1000;

// All in MiB.
constexpr int64_t kMemoryLimit = 1024;
constexpr int64_t kMostResident = kMemoryLimit * 4 / 3;
// Stored for the whole time, so that hoarders soon reach the limit.
constexpr int64_t kBallast = 512;
constexpr int64_t kMostGrowth = 16;

// The load comes in rounds. Under load, resident memory follows what is being
// hoarded, so it is in the rests between them that a leak shows.
constexpr int kRounds = 5;
constexpr absl::Duration kRest = absl::Seconds(15);

struct Tally {
  std::atomic<int64_t> answered = 0;
  std::atomic<int64_t> refused = 0;
  std::atomic<int64_t> failed = 0;
  std::atomic<int64_t> misdeeds = 0;

  // Takes the outcome of what a client that behaves has done.
  void Count(const absl::Status& status) {
    const std::string reason = client::ErrorReason(status);
    if (status.ok()) {
      ++answered;
    } else if (reason == "MEMORY_LIMIT" || reason == "OVERLOADED" ||
               reason == "SNAPSHOT_TOO_OLD") {
      // The last ends a dump when there is no room for what is overwritten.
      ++refused;
    } else if (++failed <= 10) {
      std::cerr << status.ToString() + "\n";
    }
  }
};

void Think(absl::Duration at_most, Random& random) {
  absl::SleepFor(at_most * std::uniform_real_distribution<>()(random));
}

void RunGoodClient(const std::string& address, int seed, absl::Time end,
                   Tally& tally) {
  Random random(seed);
  BareClient client(address);
  CHECK_OK(OpenShared(client, seed % kSessions));
  const bool heavy = seed % kClients >= kClients - kHeavy;
  while (absl::Now() < end) {
    tally.Count(!heavy              ? Behave(client, address, random)
                : random() % 2 == 0 ? ComputeForLong(client)
                                    : SendLargeRequest(client));
    Think(heavy ? absl::Seconds(4) : absl::Milliseconds(100), random);
  }
  // A handle left open would keep its temporaries through the rest.
  tally.Count(client.Close());
}

void RunBadClient(const std::string& address, int seed, absl::Time end,
                  Tally& tally) {
  for (Random random(seed); absl::Now() < end; ++tally.misdeeds) {
    Misbehave(address, random);
    Think(absl::Seconds(2), random);
  }
}

void RunRound(const std::string& address, int round, absl::Time end,
              Tally& tally) {
  std::vector<std::jthread> clients(kClients);
  for (int i = 0; i < kClients; ++i) {
    clients[i] =
        std::jthread(i < kMisbehaving ? RunBadClient : RunGoodClient, address,
                     round * kClients + i, end, std::ref(tally));
  }
}

int64_t UsedBytes(const std::string& address) {
  return BareClient(address)
      .Call<v1::GetServerInfoResponse>("GetServerInfo",
                                       v1::GetServerInfoRequest())
      .value()
      .used_bytes();
}

bool Holds(bool holds, std::string_view promise) {
  std::cout << (holds ? "ok: " : "FAILED: ") << promise << '\n';
  return holds;
}

bool Soak(absl::Duration duration) {
  const cli::ScratchFolder data;
  const auto server =
      ServerProcess::Start(
          {"--minloglevel=1", "--data_dir=" + data.path().string(),
           absl::StrCat("--memory_limit=", kMemoryLimit, "MiB")})
          .value();
  for (int session = 0; session < kSessions; ++session) {
    BareClient client(server->address());
    CHECK_OK(OpenShared(client, session));
    CHECK_OK(Prepare(client));
    CHECK_OK(client.Close());
  }

  BareClient ballast(server->address());
  CHECK_OK(ballast.Open("name: 'ballast' in_memory: true"));
  CHECK_OK(ballast.Eval(absl::StrCat("x = arange(", kBallast << 17, ")")));
  std::vector<std::unique_ptr<BareClient>> idle(kIdle);
  for (std::unique_ptr<BareClient>& client : idle) {
    client = std::make_unique<BareClient>(server->address());
    CHECK_OK(StoreOnce(*client));
  }

  Tally tally;
  std::vector<int64_t> at_rest;
  const auto peak = [&] { return PeakResidentBytes(server->pid()) >> 20; };
  for (int round = 0; round < kRounds; ++round) {
    RunRound(server->address(), round, absl::Now() + duration / kRounds, tally);
    absl::SleepFor(kRest);
    at_rest.push_back(ResidentBytes(server->pid()) >> 20);
    std::cout << absl::StrFormat(
                     "round %d: %d answered, %d refused, %d failed, %d "
                     "misdeeds, %.0f s of CPU; "
                     "resident %d MiB at most, %d MiB at rest, of which %d are "
                     "tensors\n",
                     round + 1, tally.answered.load(), tally.refused.load(),
                     tally.failed.load(), tally.misdeeds.load(),
                     absl::ToDoubleSeconds(CpuTime(server->pid())), peak(),
                     at_rest.back(), UsedBytes(server->address()) >> 20)
              << std::flush;
  }

  for (const auto& client : idle) {
    tally.Count(
        client->Call("GetServerInfo", v1::GetServerInfoRequest()).status());
  }

  bool passed = Holds(tally.failed == 0,
                      "no answer was wrong, and no client was cut off");
  passed &= Holds(20 * tally.refused < tally.answered,
                  "under 5% of well-behaved requests were turned away");
  passed &= Holds(
      peak() < kMostResident,
      absl::StrCat("resident memory stayed under ", kMostResident, " MiB"));
  // The first round fills caches.
  passed &= Holds(at_rest.back() - at_rest[1] <= kMostGrowth,
                  absl::StrCat("at rest it grew by at most ", kMostGrowth,
                               " MiB after round 2"));
  passed &= Holds(server->Stop() == 0, "the server exited with status 0");
  return passed;
}

}  // namespace
}  // namespace tensord::soak

int main(int argc, char** argv) {
  int seconds = 0;
  if (argc != 2 || !absl::SimpleAtoi(argv[1], &seconds) || seconds <= 0) {
    std::cerr << "usage: soak SECONDS\n";
    return 2;
  }
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kWarning);
  tensord::host::RaiseFileLimit();  // Each client takes two descriptors.
  return tensord::soak::Soak(absl::Seconds(seconds)) ? 0 : 1;
}
