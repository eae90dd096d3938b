// Usage: direct_bench [FILTER]
//
// What going through the server costs: an op on stored tensors, timed over RPC
// until its result is stored, against the faster of two ways to compute it in
// this process, on as many threads and into memory that is already there.
// Prints a line of JSON, as bench/transport/report.h describes, for each case
// whose name contains FILTER.

#include <cblas.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <string_view>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "bench/direct/bare_add.h"
#include "bench/transport/report.h"
#include "core/kernels/primitives/primitive.h"
#include "core/runtime/allocator.h"
#include "tensord/client/client.h"
#include "tests/server_process/server_process.h"

namespace tensord::bench {
namespace {

constexpr int kRounds = 15;

struct Peer {
  std::string_view name;
  std::function<void()> compute;
};

// Two square matrices and room for a third, both here and on a server.
class Contest {
 public:
  explicit Contest(int64_t side)
      : side_(side),
        server_(ServerProcess::Start().value()),
        client_(server_->address()),
        session_(client_.OpenSession().value()),
        pool_(client_.GetServerInfo()->threads()),
        matrices_(context().Allocate(3 * count() * sizeof(float)).value()) {
    // Small integers make every sum exact, so results must match in every bit.
    std::minstd_rand random(side);
    std::generate_n(x(), 2 * count(), [&] { return random() % 17 - 8.0F; });
    CHECK_OK(session_.Upload("x", absl::MakeSpan(x(), count()), {side, side}));
    CHECK_OK(session_.Upload("y", absl::MakeSpan(y(), count()), {side, side}));
  }

  int64_t count() const { return side_ * side_; }
  float* x() const { return matrices_->as<float>(); }
  float* y() const { return x() + count(); }
  float* result() const { return y() + count(); }
  ThreadPool& pool() { return pool_; }
  Context context() {
    return {allocator_, std::make_shared<Budget>("memory", 1 << 30), pool_};
  }

  // Prints the row for `op` on the server against the fastest of `peers`.
  template <typename Op>
  void Run(std::string_view name, Op op, const std::vector<Peer>& peers) {
    client::Program program;
    program.Store("result", op(program.Stored("x"), program.Stored("y")));
    const auto execute = [&] { CHECK_OK(session_.Execute(program)); };
    execute();
    std::vector<float> served(count());
    CHECK_OK(session_.DownloadInto("result", served));

    Samples ours;
    std::vector<Samples> theirs(peers.size());
    for (int round = 0; round < kRounds; ++round) {
      ours.push_back(Milliseconds(execute));
      for (size_t i = 0; i < peers.size(); ++i) {
        if (round == 0) std::fill_n(result(), count(), 0);
        theirs[i].push_back(Milliseconds(peers[i].compute));
        CHECK(round > 0 || std::equal(served.begin(), served.end(), result()))
            << peers[i].name << " and tensord disagree";
      }
    }
    const auto fastest = std::ranges::min_element(
        theirs, {}, [](const Samples& times) { return Quantile(times, 0.5); });
    Print({name, "ms", peers[fastest - theirs.begin()].name}, {ours, *fastest});
  }

 private:
  // Waits for the last contestant's threads to stop spinning, and wakes this
  // one's with a run that does not count.
  static double Milliseconds(absl::FunctionRef<void()> work) {
    absl::SleepFor(absl::Milliseconds(150));
    work();
    return 1e3 * SecondsOf(work);
  }

  const int64_t side_;
  const std::unique_ptr<ServerProcess> server_;
  const client::Client client_;
  const client::Session session_;
  ThreadPool pool_;
  Allocator allocator_;
  const std::shared_ptr<Buffer> matrices_;
};

void MatmulAgainstLibraries(std::string_view name) {
  constexpr int kSide = 2048;
  Contest contest(kSide);

  const Context context = contest.context();
  const auto plan = [](const dnnl::engine& engine,
                       dnnl::primitive_attr& attributes) {
    const dnnl::memory::desc square =
        kernels::Strided(Dtype::kF32, {kSide, kSide}, {kSide, 1});
    return dnnl::matmul::primitive_desc(engine, square, square, square,
                                        attributes);
  };
  const std::shared_ptr<const kernels::Primitive> primitive =
      kernels::Primitive::Find("square", {}, contest.pool().threads(), plan)
          .value();
  const auto onednn = [&] {
    CHECK_OK(primitive->Run(context, {{DNNL_ARG_SRC, contest.x()},
                                      {DNNL_ARG_WEIGHTS, contest.y()},
                                      {DNNL_ARG_DST, contest.result()}}));
  };

  openblas_set_num_threads(contest.pool().threads());
  const auto openblas = [&] {
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, kSide, kSide, kSide,
                1, contest.x(), kSide, contest.y(), kSide, 0, contest.result(),
                kSide);
  };
  contest.Run(name, client::Matmul,
              {{"oneDNN", onednn}, {"OpenBLAS", openblas}});
}

void AddAgainstBareLoop(std::string_view name) {
  constexpr int kPieces = 256;
  Contest contest(4096);
  const auto add = [&](bool streaming) {
    const int64_t size = contest.count() / kPieces;
    contest.pool().Run(kPieces, [&](int piece) {
      const int64_t at = piece * size;
      BareAdd(contest.x() + at, contest.y() + at, contest.result() + at, size,
              streaming);
    });
  };
  contest.Run(name, std::plus<>(),
              {{"SIMD loop", [&] { add(false); }},
               {"SIMD loop with streaming stores", [&] { add(true); }}});
}

struct Case {
  const char* name;
  void (*run)(std::string_view name);
};

constexpr Case kCases[] = {
    {"direct/matmul_2048", MatmulAgainstLibraries},
    {"direct/add_4096", AddAgainstBareLoop},
};

}  // namespace
}  // namespace tensord::bench

int main(int argc, char** argv) {
  const std::string_view filter = argc > 1 ? argv[1] : "";
  for (const auto& [name, run] : tensord::bench::kCases) {
    if (absl::StrContains(name, filter)) run(name);
  }
}
