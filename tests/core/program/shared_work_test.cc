// What a call's cancellation does to work that it shares. The rest is tested
// through the server, in tests/server/batching_test.cc.

#include "core/program/shared_work.h"

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "core/kernels/copy/copy.h"
#include "gtest/gtest.h"

namespace tensord::program {
namespace {

constexpr int64_t kWidth = 512;

class SharedWorkTest : public testing::Test {
 protected:
  // Multiplies a row that has one number throughout by a matrix of ones.
  struct Call {
    Call(const SharedWorkTest& test, double number)
        : context(test.context_.StoppedBy(&cancellation)) {
      v1::Step& step = *program.add_steps();
      step.mutable_matmul();
      v1::Tensor& row = *step.add_inputs()->mutable_literal();
      row.set_dtype(v1::DTYPE_F32);
      row.add_shape(1);
      row.add_shape(kWidth);
      row.mutable_floats()->resize(kWidth, number);
      step.add_inputs()->set_stored("ones");
      step.add_outputs("y");
      program.add_fetch("y");
      plan = Plan::Check(context, program, {{"ones", test.ones_}}).value();
      work = SharedWork::Of(*plan, context);
    }

    Cancellation cancellation;
    Context context;
    v1::Program program;
    std::optional<Plan> plan;
    std::optional<SharedWork> work;
  };

  SharedWorkTest() {
    for (const double number : {1, 2, 3}) calls_.emplace_back(*this, number);
  }

  int Share() {
    std::vector<const Cancellation*> cancellations;
    std::vector<SharedWork*> works;
    for (Call& call : calls_) {
      cancellations.push_back(&call.cancellation);
      works.push_back(&call.work.value());
    }
    const Cancellation all(cancellations);
    return SharedWork::Run(context_.StoppedBy(&all), works);
  }

  static absl::StatusOr<Outcome> Finish(Call& call) {
    return std::move(*call.plan).Run(call.context);
  }

  Allocator allocator_;
  ThreadPool pool_{2};
  const Context context_{
      allocator_, std::make_shared<Budget>("memory_limit", 64 << 20), pool_};
  const Tensor ones_ =
      kernels::Full(context_, Dtype::kF32, {kWidth, kWidth}, Scalar(1)).value();
  std::deque<Call> calls_;
};

TEST_F(SharedWorkTest, ItGoesOnWhileAnyCallWantsIt) {
  calls_[0].cancellation.Cancel();
  calls_[2].cancellation.Cancel();
  EXPECT_EQ(Share(), 3);
  EXPECT_EQ(calls_[1].plan->cost(), 0);
  const Tensor y = Finish(calls_[1]).value().fetched.at(0);
  EXPECT_EQ(y.shape(), Shape({1, kWidth}));
  EXPECT_EQ(y.At(kWidth - 1).As<double>(), 2 * kWidth);
}

TEST_F(SharedWorkTest, ItStopsOnceNoCallWantsIt) {
  for (Call& call : calls_) call.cancellation.Cancel();
  EXPECT_EQ(Share(), 0);
  EXPECT_EQ(ReasonOf(Finish(calls_[1]).status()), "CANCELLED");
}

}  // namespace
}  // namespace tensord::program
