# The toolchain and the C++ libraries. `./dev` installs them; CMake itself only
# calls find_package, so a packager can bring other builds of the same libraries.
name: tensord
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - clangxx >=22,<23
  - lld >=22,<23
  - cmake >=3.28,<5
  - ninja >=1.11,<2
  - ccache >=4.9,<5
  - pkg-config
  # Libraries
  - libgrpc >=1.78,<2
  - libprotobuf >=6.33,<8
  - libabseil >=20260526
  - onednn >=3.13,<4 threadpool*
  - libhwy >=1.3,<2
  - sleef >=3.9,<4
  - openblas >=0.3.30,<0.4 pthreads*
  - fast_float >=8,<9
  - zlib >=1.3,<2
  - libzip >=1.10,<2
  - libparquet >=22,<26
  - icu >=75,<80
  - cli11 >=2.4,<3
  - libsqlite >=3.45,<4
  - openssl >=3,<4
  - prometheus-cpp >=1.3,<2
  - cpp-httplib >=0.20,<1
  - libcurl >=8.10,<9
  - nlohmann_json >=3.11,<4
  # Packages
  - patchelf >=0.17,<1
  # Tests, benchmarks and lint
  - gtest >=1.17,<2
  - benchmark >=1.9,<2
  - grpcurl >=1.9,<2
  - python >=3.12,<3.13
  - compiler-rt >=22,<23
  - llvm-tools >=22,<23
  - clang-tools >=22,<23
  - buf >=1.50,<2
  - shellcheck >=0.10,<1
