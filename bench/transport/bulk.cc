// Moving large tensors.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <numeric>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "bench/transport/cases.h"
#include "bench/transport/report.h"

namespace tensord::bench {
namespace {

constexpr int64_t kMiB = 1 << 20;

std::vector<uint32_t> Iota(int64_t bytes) {
  std::vector<uint32_t> numbers(bytes / 4);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

void CheckIota(const std::vector<uint32_t>& numbers) {
  for (size_t i = 0; i < numbers.size(); ++i) CHECK_EQ(numbers[i], i);
}

double GigabytesPerSecond(int64_t bytes, absl::FunctionRef<void()> move) {
  return bytes / SecondsOf(move) / 1e9;
}

void BareUpload(const Bare& bare, std::string_view bytes) {
  grpc::ClientContext context;
  v1::UploadResponse response;
  const auto writer = bare.stub->Upload(&context, &response);
  v1::UploadRequest request;
  for (size_t sent = 0; sent < bytes.size(); sent += kMiB) {
    request.set_data(
        absl::MakeCordFromExternal(bytes.substr(sent, kMiB), [] {}));
    CHECK(writer->Write(request));
  }
  CHECK(writer->WritesDone() && writer->Finish().ok());
}

void BareDownload(const Bare& bare, int64_t bytes) {
  grpc::ClientContext context;
  v1::DownloadRequest request;
  request.set_name(absl::StrCat(bytes));
  const auto reader = bare.stub->Download(&context, request);
  for (v1::DownloadResponse message; reader->Read(&message);)
    bytes -= message.data().size();
  CHECK(reader->Finish().ok() && bytes == 0);
}

// tensord puts the bytes in a tensor or an array. The peer drops them.
void Stream(const std::string& name, const Tensord& server, const Bare& bare) {
  constexpr int64_t kBytes = 256 * kMiB;
  constexpr int kRounds = 15;
  constexpr std::string_view kPeer = "a bare gRPC stream";
  std::vector<uint32_t> numbers = Iota(kBytes);
  const auto rate = [](absl::FunctionRef<void()> move) {
    return GigabytesPerSecond(kBytes, move);
  };

  const Comparison up = Interleave(
      kRounds,
      [&] {
        return rate([&] {
          CHECK_OK(server.session.Upload("x", numbers, {kBytes / 4}));
        });
      },
      [&] {
        return rate([&] { BareUpload(bare, client::BytesOf(numbers)); });
      });
  std::ranges::fill(numbers, 0);
  const Comparison down = Interleave(
      kRounds,
      [&] {
        return rate(
            [&] { CHECK_OK(server.session.DownloadInto("x", numbers)); });
      },
      [&] { return rate([&] { BareDownload(bare, kBytes); }); });
  CheckIota(numbers);
  Print({name + "/upload", "GB/s", kPeer}, up);
  Print({name + "/download", "GB/s", kPeer}, down);
}

// How far a process's resident memory rises above what it was at the start.
class MemoryWatch {
 public:
  explicit MemoryWatch(pid_t pid) : folder_(absl::StrCat("/proc/", pid)) {
    // This resets the high-water mark.
    CHECK(std::ofstream(folder_ / "clear_refs") << "5" << std::flush);
    start_ = PeakMiB();
  }

  double RiseMiB() const { return PeakMiB() - start_; }

 private:
  double PeakMiB() const {
    std::ifstream status(folder_ / "status");
    std::string word;
    while (status >> word && word != "VmHWM:") continue;
    double kibibytes = 0;
    CHECK(status >> kibibytes);
    return kibibytes / 1024;
  }

  const std::filesystem::path folder_;
  double start_;
};

}  // namespace

void StreamOverTcp(const std::string& name) { Stream(name, Tensord(), Bare()); }

void StreamOverUnixSocket(const std::string& name) {
  const std::filesystem::path folder = std::filesystem::temp_directory_path() /
                                       absl::StrCat("tensord-bench-", getpid());
  std::filesystem::create_directory(folder);
  Stream(name, Tensord("unix:" + (folder / "tensord").string()),
         Bare("unix:" + (folder / "bare").string()));
  std::filesystem::remove_all(folder);
}

void RoundTrip5GiB(const std::string& name) {
  constexpr int64_t kBytes = 5 * 1024 * kMiB;
  const Tensord server;
  // The client's copy has to fit beside the server's.
  if (server.session.Info()->limit_bytes() < 2 * kBytes) {
    std::cerr << name << " is left out: it needs 14 GiB of memory\n";
    return;
  }
  std::vector<uint32_t> numbers = Iota(kBytes);
  const auto measure = [&](const std::string& row, int64_t stored,
                           absl::FunctionRef<void()> move) {
    const MemoryWatch in_server(server.process->pid());
    const MemoryWatch in_client(getpid());
    Print({row, "GB/s"}, {{GigabytesPerSecond(kBytes, move)}});
    Print({row + "/server_extra_memory", "MiB"},
          {{in_server.RiseMiB() - static_cast<double>(stored) / kMiB}});
    Print({row + "/client_extra_memory", "MiB"}, {{in_client.RiseMiB()}});
  };
  measure(name + "/upload", kBytes,
          [&] { CHECK_OK(server.session.Upload("x", numbers, {kBytes / 4})); });
  std::ranges::fill(numbers, 0);
  measure(name + "/download", 0,
          [&] { CHECK_OK(server.session.DownloadInto("x", numbers)); });
  CheckIota(numbers);
}

}  // namespace tensord::bench
