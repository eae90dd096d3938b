// The matrix products that tensord runs itself although oneDNN could.

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/log/check.h"
#include "bench/direct/duel.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/matmul/dnnl_gemm.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/nn/attention.h"
#include "core/kernels/nn/linear.h"
#include "core/kernels/primitives/primitive.h"

namespace tensord::bench {
namespace {

using enum Dtype;
using kernels::Matmul;
using kernels::Primitive;

// The layers of a model, which together overflow the caches.
void LayersWithFewRows(Duels& duels, std::string_view name) {
  const Tensor x = duels.Random({16, 384});
  const Tensor weights = duels.Random({16, 1536, 384});
  const auto layers = [&]() -> absl::StatusOr<Tensor> {
    Tensor y;
    for (int64_t i = 0; i < weights.shape()[0]; ++i) {
      const Tensor weight = weights.View(weights.layout().Selected(0, i));
      ABSL_ASSIGN_OR_RETURN(
          kernels::Deferred layer,
          kernels::Linear(duels.context(), x, weight, nullptr, kF32));
      ABSL_ASSIGN_OR_RETURN(y, std::move(layer).Finish(duels.context()));
    }
    return y;
  };
  duels.Run(name, layers, layers);
}

void Product(Duels& duels, std::string_view name, const Tensor& a,
             const Tensor& b) {
  const auto product = [&] { return Matmul(duels.context(), a, b, kF32); };
  duels.Run(name, product, product);
}

void MatrixTimesVector(Duels& duels, std::string_view name) {
  Product(duels, name, duels.Random({100'000, 384}), duels.Random({384}));
}

void VectorTimesMatrix(Duels& duels, std::string_view name) {
  Product(duels, name, duels.Random({4096}), duels.Random({4096, 4096}));
}

void ThinProduct(Duels& duels, std::string_view name) {
  Product(duels, name, duels.Random({16, 384}),
          Transposed(duels.Random({100'000, 384})));
}

void NarrowProduct(Duels& duels, std::string_view name) {
  Product(duels, name, duels.Random({100'000, 384}), duels.Random({384, 32}));
}

void SmallProduct(Duels& duels, std::string_view name) {
  Product(duels, name, duels.Random({100, 100}), duels.Random({100, 100}));
}

void TransposedBatch(Duels& duels, std::string_view name) {
  Product(duels, name, duels.Random({96, 256, 64}),
          Transposed(duels.Random({96, 256, 64})));
}

void SymmetricProduct(Duels& duels, std::string_view name) {
  const Tensor x = duels.Random({1024, 1024});
  const Tensor copy = kernels::Clone(duels.context(), x).value();
  duels.Run(
      name, [&] { return Matmul(duels.context(), x, Transposed(x), kF32); },
      [&] { return Matmul(duels.context(), x, Transposed(copy), kF32); });
}

void TinyProducts(Duels& duels, std::string_view name) {
  constexpr int64_t kCount = 100'000;
  const Context& context = duels.context();
  const Tensor a = duels.Random({kCount, 4, 4});
  const Tensor b = duels.Random({kCount, 4, 4});
  const auto onednn = [&]() -> absl::StatusOr<Tensor> {
    ABSL_ASSIGN_OR_RETURN(Tensor c, Tensor::Allocate(context, kF32, a.shape()));
    const Layout batch = {{kCount}, {16}};
    using kernels::MatrixOf;
    ABSL_ASSIGN_OR_RETURN(
        const bool done,
        kernels::DnnlGemm(
            context, {{MatrixOf(a), MatrixOf(b), MatrixOf(c)}, batch, batch}));
    CHECK(done);
    return c;
  };
  duels.Run(name, [&] { return Matmul(context, a, b, kF32); }, onednn);
}

// As oneDNN's own fused attention does it on a CPU: each thread takes a head
// through a product, a softmax and another product.
class DnnlAttention {
 public:
  DnnlAttention(int64_t length, int64_t size) : length_(length), size_(size) {
    const auto matrix = [](int64_t rows, int64_t columns) {
      return kernels::Strided(kF32, {rows, columns}, {columns, 1});
    };
    const dnnl::memory::desc head = matrix(length, size);
    const dnnl::memory::desc scores = matrix(length, length);
    const auto find = [&](std::string_view kind, Primitive::Plan plan) {
      return Primitive::Find(kind, {length, size}, 1, plan).value();
    };
    score_ = find("score", [&](auto& engine, auto& attributes) {
      return dnnl::matmul::primitive_desc(
          engine, head, head.permute_axes({1, 0}), scores, attributes);
    });
    weigh_ = find("weigh", [&](auto& engine, auto& attributes) {
      return dnnl::softmax_forward::primitive_desc(
          engine, dnnl::prop_kind::forward_inference,
          dnnl::algorithm::softmax_accurate, scores, scores, 1, attributes);
    });
    mix_ = find("mix", [&](auto& engine, auto& attributes) {
      return dnnl::matmul::primitive_desc(engine, scores, head, head,
                                          attributes);
    });
  }

  absl::StatusOr<Tensor> Run(const Context& context,
                             const kernels::Attention& attention) const {
    ABSL_ASSIGN_OR_RETURN(
        Tensor result,
        Tensor::Allocate(context, kF32, attention.query.shape()));
    float* const results = result.mutable_data<float>();
    const int64_t score_bytes = length_ * length_ * SizeOf(kF32);
    const int64_t share = score_bytes + score_->scratch_bytes() +
                          weigh_->scratch_bytes() + mix_->scratch_bytes();
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> memory,
                          context.Allocate(share * context.pool().threads()));
    ABSL_RETURN_IF_ERROR(context.ParallelFor(
        {result.shape()[0], score_bytes * size_},
        [&](int worker, int64_t begin, int64_t end) {
          std::byte* const scores = memory->data() + worker * share;
          std::byte* const scratch = scores + score_bytes;
          for (int64_t head = begin; head < end; ++head) {
            const int64_t at = head * length_ * size_;
            CHECK_OK(score_->RunHere(
                {{DNNL_ARG_SRC, attention.query.data<float>() + at},
                 {DNNL_ARG_WEIGHTS, attention.key.data<float>() + at},
                 {DNNL_ARG_DST, scores}},
                scratch));
            CHECK_OK(weigh_->RunHere(
                {{DNNL_ARG_SRC, scores}, {DNNL_ARG_DST, scores}}, scratch));
            CHECK_OK(mix_->RunHere(
                {{DNNL_ARG_SRC, scores},
                 {DNNL_ARG_WEIGHTS, attention.value.data<float>() + at},
                 {DNNL_ARG_DST, results + at}},
                scratch));
          }
        }));
    return result;
  }

 private:
  int64_t length_;
  int64_t size_;
  std::shared_ptr<const Primitive> score_;
  std::shared_ptr<const Primitive> weigh_;
  std::shared_ptr<const Primitive> mix_;
};

template <int64_t kHeads, int64_t kLength, int64_t kSize>
void Attention(Duels& duels, std::string_view name) {
  const Shape shape = {kHeads, kLength, kSize};
  const kernels::Attention attention = {
      duels.Random(shape), duels.Random(shape), duels.Random(shape)};
  const DnnlAttention onednn(kLength, kSize);
  duels.Run(
      name, [&] { return kernels::Attend(duels.context(), attention); },
      [&] { return onednn.Run(duels.context(), attention); });
}

struct Case {
  const char* name;
  void (*run)(Duels& duels, std::string_view name);
};

constexpr Case kCases[] = {
    {"layers with 16 rows", LayersWithFewRows},
    {"matrix times vector", MatrixTimesVector},
    {"vector times matrix", VectorTimesMatrix},
    {"thin product", ThinProduct},
    {"narrow product", NarrowProduct},
    {"small product", SmallProduct},
    {"transposed batch", TransposedBatch},
    {"symmetric product", SymmetricProduct},
    {"4x4 products", TinyProducts},
    {"attention over 16", Attention<384, 16, 32>},
    {"attention over 128", Attention<96, 128, 32>},
    {"attention over 512", Attention<12, 512, 64>},
    {"attention over 2048", Attention<4, 2048, 64>},
};

}  // namespace

void ProductDuels(Duels& duels) {
  for (const auto& [name, run] : kCases) {
    if (duels.Wants(name)) run(duels, name);
  }
}

}  // namespace tensord::bench
