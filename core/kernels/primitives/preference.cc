#include "core/kernels/primitives/preference.h"

#include <atomic>
#include <optional>

#include "oneapi/dnnl/dnnl.h"

namespace tensord::kernels {
namespace {

std::atomic<std::optional<Provider>> forced;

}  // namespace

Provider Preferred(Provider measured) {
  static const bool is_measured =
      dnnl_get_effective_cpu_isa() == dnnl_cpu_isa_avx2;
  return forced.load().value_or(is_measured ? measured : Provider::kOneDnn);
}

Provider PreferredToAvx2Code(Provider measured) {
  // The value of an instruction set has the bits of those that it includes.
  static const bool has_avx2 =
      (dnnl_get_effective_cpu_isa() & dnnl_cpu_isa_avx2) == dnnl_cpu_isa_avx2;
  return forced.load().value_or(has_avx2 ? measured : Provider::kOneDnn);
}

ScopedPreference::ScopedPreference(Provider provider) { forced = provider; }

ScopedPreference::~ScopedPreference() { forced = std::nullopt; }

}  // namespace tensord::kernels
