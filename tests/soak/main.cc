// `soak SECONDS`: loads a server with clients of which some misbehave, and
// fails unless its answers stay right and its resident memory bounded and flat.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <iostream>
#include <optional>
#include <thread>
#include <vector>

#include "absl/log/check.h"
#include "absl/log/globals.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "tensord/client/error.h"
#include "tests/client/cli/scratch_folder.h"
#include "tests/server_process/server_process.h"
#include "tests/server_process/usage.h"
#include "tests/soak/clients.h"

namespace tensord::soak {
namespace {

constexpr int kClients = 64;
constexpr int kMisbehaving = 7;

// All in MiB.
constexpr int64_t kMemoryLimit = 512;
constexpr int64_t kAllowance = 200;
constexpr int64_t kMostGrowth = 16;

// The load comes in rounds. Under load, resident memory follows what is being
// hoarded, so it is in the rests between them that a leak shows.
constexpr int kRounds = 5;
constexpr absl::Duration kRest = absl::Seconds(15);

struct Tally {
  std::atomic<int64_t> answered = 0;
  std::atomic<int64_t> refused = 0;
  std::atomic<int64_t> cut_off = 0;
  std::atomic<int64_t> failed = 0;
  std::atomic<int64_t> misdeeds = 0;
};

void Think(absl::Duration at_most, Random& random) {
  absl::SleepFor(at_most * std::uniform_real_distribution<>()(random));
}

// Rubbish can fill transport_memory_limit, and gRPC then ends any calls and
// connections. That is the only kind of failure that has no reason.
bool WasCutOff(const absl::Status& status) {
  return client::ErrorReason(status).empty() &&
         (absl::IsResourceExhausted(status) || absl::IsUnavailable(status) ||
          absl::IsCancelled(status));
}

void RunGoodClient(const std::string& address, int seed, absl::Time end,
                   Tally& tally) {
  Random random(seed);
  std::optional<BareClient> client;
  std::vector<v1::CloseSessionRequest> opened;
  while (absl::Now() < end) {
    const absl::Status status =
        client ? Behave(*client, address, random)
               : OpenShared(client.emplace(address), seed % kSessions);
    const std::string reason = client::ErrorReason(status);
    if (status.ok()) {
      ++tally.answered;
    } else if (reason == "MEMORY_LIMIT" || reason == "OVERLOADED") {
      ++tally.refused;
    } else if (WasCutOff(status)) {
      ++tally.cut_off;
      opened.push_back(client->Make<v1::CloseSessionRequest>());
      client.reset();
      Think(absl::Seconds(2), random);
    } else if (++tally.failed <= 10) {
      std::cerr << status.ToString() + "\n";
    }
    Think(absl::Milliseconds(100), random);
  }
  if (client) opened.push_back(client->Make<v1::CloseSessionRequest>());
  // A handle left open would keep its temporaries through the rest.
  for (const auto& request : opened) {
    while (
        WasCutOff(BareClient(address).Call("CloseSession", request).status()))
      Think(absl::Seconds(2), random);
  }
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
          {"--threads=2", "--minloglevel=1", "--message_memory_limit=32MiB",
           "--data_dir=" + data.path().string(),
           absl::StrCat("--memory_limit=", kMemoryLimit, "MiB")})
          .value();
  for (int session = 0; session < kSessions; ++session) {
    BareClient client(server->address());
    CHECK_OK(OpenShared(client, session));
    CHECK_OK(Prepare(client));
    CHECK_OK(client.Close());
  }

  Tally tally;
  std::vector<int64_t> at_rest;
  const auto peak = [&] { return PeakResidentBytes(server->pid()) >> 20; };
  for (int round = 0; round < kRounds; ++round) {
    RunRound(server->address(), round, absl::Now() + duration / kRounds, tally);
    absl::SleepFor(kRest);
    at_rest.push_back(ResidentBytes(server->pid()) >> 20);
    std::cout
        << absl::StrFormat(
               "round %d: %d answered, %d refused, %d cut off, %d failed, %d "
               "misdeeds, %.0f s of CPU; "
               "resident %d MiB at most, %d MiB at rest, of which %d are "
               "tensors\n",
               round + 1, tally.answered.load(), tally.refused.load(),
               tally.cut_off.load(), tally.failed.load(), tally.misdeeds.load(),
               absl::ToDoubleSeconds(CpuTime(server->pid())), peak(),
               at_rest.back(), UsedBytes(server->address()) >> 20)
        << std::flush;
  }

  bool passed = Holds(tally.failed == 0, "no answer was wrong");
  passed &= Holds(20 * (tally.refused + tally.cut_off) < tally.answered,
                  "under 5% of well-behaved requests were turned away");
  passed &= Holds(peak() < kMemoryLimit + kAllowance,
                  absl::StrCat("resident memory stayed under ", kMemoryLimit,
                               " + ", kAllowance, " MiB"));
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
  return tensord::soak::Soak(absl::Seconds(seconds)) ? 0 : 1;
}
