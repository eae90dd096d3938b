// Who runs an op that both oneDNN and a kernel of tensord's own can run.

#ifndef TENSORD_CORE_KERNELS_PRIMITIVES_PREFERENCE_H_
#define TENSORD_CORE_KERNELS_PRIMITIVES_PREFERENCE_H_

#include <cstdint>

namespace tensord::kernels {

enum class Provider : uint8_t { kOneDnn, kTensord };

// `measured` is who the benchmark found ahead on AVX2 without VNNI, the one
// class of CPU that it has compared them on. It holds where oneDNN reports just
// that instruction set. Elsewhere oneDNN runs.
Provider Preferred(Provider measured);

// The same for an op that oneDNN runs by its AVX2 code on every later CPU too,
// so that the comparison holds there as well.
Provider PreferredToAvx2Code(Provider measured);

// While one lives, those give `provider` on every thread, so that tests
// and benchmarks reach both on any CPU. They do not nest.
class ScopedPreference {
 public:
  explicit ScopedPreference(Provider provider);
  ScopedPreference(const ScopedPreference&) = delete;
  ScopedPreference& operator=(const ScopedPreference&) = delete;
  ~ScopedPreference();
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_PRIMITIVES_PREFERENCE_H_
