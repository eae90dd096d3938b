// The cost of a request, alone and among others.

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "bench/transport/cases.h"
#include "bench/transport/report.h"

namespace tensord::bench {
namespace {

using client::Program;
using client::Session;
using client::Value;

constexpr std::string_view kEmptyCall = "an empty gRPC call";

// Calls `step` over and over on a thread of its own, for as long as it lives.
class Background {
 public:
  explicit Background(std::function<void()> step)
      : thread_([this, step = std::move(step)] {
          while (!stopping_) step();
        }) {}
  ~Background() {
    stopping_ = true;
    thread_.join();
  }

 private:
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

void EmptyCall(const Bare& bare) {
  grpc::ClientContext context;
  v1::GetServerInfoResponse response;
  CHECK(bare.stub->GetServerInfo(&context, {}, &response).ok());
}

// Adds 1 to a stored vector of four numbers `steps` times, and fetches it.
class Additions {
 public:
  explicit Additions(const Session& session, int steps = 1)
      : session_(session), steps_(steps) {
    CHECK_OK(session.Upload("v", std::array<float, 4>{0, 1, 2, 3}, {4}));
    Value sum = program_.Stored("v");
    for (int i = 0; i < steps; ++i) sum = sum + 1;
    program_.Fetch(sum);
  }

  v1::ExecuteResponse operator()() const {
    v1::ExecuteResponse response = session_.Execute(program_).value();
    CHECK_EQ(client::Elements<float>(response.results(0).tensor())->back(),
             3 + steps_);
    return response;
  }

 private:
  const Session& session_;
  const int steps_;
  Program program_;
};

Samples Microseconds(int calls, absl::FunctionRef<void()> call) {
  Samples samples(calls);
  for (double& sample : samples) sample = SecondsOf(call) * 1e6;
  return samples;
}

double MedianMicroseconds(absl::FunctionRef<void()> call) {
  return Quantile(Microseconds(200, call), 0.5);
}

void StoreRandom(const Session& session, std::string_view name,
                 client::Shape shape) {
  Program program;
  program.Store(name, program.Apply({}, [&](v1::Step& step) {
    v1::Random& random = *step.mutable_random();
    random.set_distribution(v1::Random::DISTRIBUTION_UNIFORM);
    random.set_dtype(v1::DTYPE_F32);
    random.mutable_seed()->set_value(1);
    for (const int64_t extent : shape) random.add_shape()->set_value(extent);
  }));
  CHECK_OK(session.Execute(program));
}

}  // namespace

void TinyExecute(const std::string& name) {
  const Tensord server;
  const Bare bare;
  const Additions tiny(server.session);
  Print({name, "us", kEmptyCall},
        Interleave(
            41, [&] { return MedianMicroseconds([&] { tiny(); }); },
            [&] { return MedianMicroseconds([&] { EmptyCall(bare); }); }));
}

void ManyCallers(const std::string& name) {
  constexpr int kCallers = 32;
  constexpr int kCallsEach = 100;
  const auto rate = [](absl::FunctionRef<void()> call) {
    return kCallers * kCallsEach / SecondsOf([&] {
             std::array<std::thread, kCallers> callers;
             for (std::thread& caller : callers) {
               caller = std::thread([&] {
                 for (int i = 0; i < kCallsEach; ++i) call();
               });
             }
             for (std::thread& caller : callers) caller.join();
           });
  };
  const Tensord server;
  const Bare bare;
  const Additions tiny(server.session);
  Print({name, "calls/s", kEmptyCall},
        Interleave(
            15, [&] { return rate([&] { tiny(); }); },
            [&] { return rate([&] { EmptyCall(bare); }); }));
}

// The time is the server's own: checking, running and committing.
void LongPrograms(const std::string& name) {
  const Tensord server;
  for (const int steps : {1000, 50'000}) {
    const Additions program(server.session, steps);
    Samples samples(21);
    for (double& sample : samples) {
      const google::protobuf::Duration time = program().compute_time();
      sample = (time.seconds() * 1e6 + time.nanos() / 1e3) / steps;
    }
    Print({absl::StrCat(name, "/", steps), "us/step"}, {samples});
  }
}

void ManyNames(const std::string& name) {
  const Tensord server;
  const Session few = server.Connect("few");
  const auto fill = [](const Session& session, int count) {
    Program program;
    const Value one = program.Input(std::array{1.0F});
    for (int i = 0; i < count; ++i) program.Store(absl::StrCat(i), one);
    CHECK_OK(session.Execute(program));
    CHECK_EQ(session.Info()->tensor_count(), count);
  };
  fill(server.session, 100'000);
  fill(few, 10);
  Program increment;
  increment.Store("7", increment.Stored("7") + 1);
  const auto commit = [&](const Session& session) {
    return MedianMicroseconds([&] { CHECK_OK(session.Execute(increment)); });
  };
  Print({name, "us", "a commit among 10 names"},
        Interleave(
            21, [&] { return commit(server.session); },
            [&] { return commit(few); }));
}

// The writer asks for 100 commits a second, of one row each: an update and an
// append by turns. It sends each on time, even if the last is still waiting.
void SearchUnderWrites(const std::string& name) {
  constexpr int64_t kRows = 500'000;
  constexpr int64_t kWidth = 384;
  constexpr int kWriters = 10;
  constexpr absl::Duration kPeriod = absl::Milliseconds(10 * kWriters);
  const Tensord server;
  const Session writer = server.Connect("bench");
  StoreRandom(server.session, "docs", {kRows, kWidth});

  // Every row that is written scores 0, so the answer stays the same.
  const std::vector<float> row(kWidth, 0);
  Program search;
  search.Fetch(TopK(Matmul(search.Stored("docs"),
                           search.Input(std::vector<float>(kWidth, 1))),
                    10)
                   .second);
  const auto find = [&] {
    return server.session.Execute(search)->results(0).tensor().data();
  };
  std::array<Program, 2> writes;
  writes[0].Store("docs", Write(writes[0].Stored("docs"), {client::At(-1)},
                                writes[0].Input(row)));
  writes[1].Store("docs",
                  Append(writes[1].Stored("docs"), writes[1].Input(row)));
  CHECK_OK(writer.Execute(writes[1]));
  const std::string expected = find();

  const auto searches_per_second = [&] {
    constexpr int kSearches = 40;
    return kSearches / SecondsOf([&] {
             for (int i = 0; i < kSearches; ++i) CHECK(find() == expected);
           });
  };
  Samples write_rates;
  const auto under_writes = [&] {
    std::atomic<int> commits = 0;
    const absl::Time start = absl::Now();
    std::array<std::optional<Background>, kWriters> writers;
    for (int i = 0; i < kWriters; ++i) {
      writers[i].emplace(
          [&, i, due = start + kPeriod * i / kWriters]() mutable {
            absl::SleepFor(std::exchange(due, due + kPeriod) - absl::Now());
            CHECK_OK(writer.Execute(writes[i % 2]));
            ++commits;
          });
    }
    const double rate = searches_per_second();
    write_rates.push_back(commits / absl::ToDoubleSeconds(absl::Now() - start));
    return rate;
  };
  Print({name, "searches/s", "the same without writes"},
        Interleave(7, under_writes, searches_per_second));
  Print({name + "/writes", "commits/s"}, {write_rates});
}

void TinyBesideMatmuls(const std::string& name) {
  const Tensord server;
  const Additions tiny(server.session);
  const Session other = server.Connect("other");
  StoreRandom(other, "m", {2048, 2048});
  Program matmul;
  matmul.Store("$product", Matmul(matmul.Stored("m"), matmul.Stored("m")));
  const auto latencies = [&] { return Microseconds(2000, [&] { tiny(); }); };
  const auto loaded = [&] {
    const Background load([&] { CHECK_OK(other.Execute(matmul)); });
    return Quantile(latencies(), 0.99);
  };
  Print({name, "us (p99)", "its idle median"},
        Interleave(7, loaded, [&] { return Quantile(latencies(), 0.5); }));
}

}  // namespace tensord::bench
