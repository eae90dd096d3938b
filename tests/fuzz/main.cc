// A fuzzer: `FUZZER --target=NAME [--seeds=FOLDER] [libFuzzer's arguments]`.
// It first writes the target's seeds to FOLDER. Without a target it lists them.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "tests/fuzz/target.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace tensord::fuzz {
namespace {

// It is never destroyed, since a server's threads may outlive main.
const Target* target = nullptr;

void Choose(std::span<char*> arguments) {
  const Targets targets = AllTargets();
  std::string_view name;
  std::filesystem::path folder;
  for (std::string_view argument : arguments) {
    if (absl::ConsumePrefix(&argument, "--target=")) name = argument;
    if (absl::ConsumePrefix(&argument, "--seeds=")) folder = argument;
  }
  if (!targets.contains(name)) {
    for (const auto& [known, make] : targets) std::cout << known << '\n';
    std::exit(name.empty() ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  target = new Target(targets.at(name)());
  if (folder.empty()) return;
  std::filesystem::create_directories(folder);
  int number = 0;
  for (const std::string& seed : target->seeds())
    std::ofstream(folder / absl::StrCat("seed-", number++)) << seed;
}

}  // namespace

std::string MutateBytes(std::string_view bytes) {
  std::string buffer(bytes);
  buffer.resize(bytes.size() + 32);
  buffer.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(buffer.data()),
                                 bytes.size(), buffer.size()));
  return buffer;
}

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  Choose({*arguments, static_cast<size_t>(*count)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t room, unsigned seed) {
  if (!target->mutate) return LLVMFuzzerMutate(data, size, room);
  char* const input = reinterpret_cast<char*>(data);
  const std::string changed = target->mutate({input, size}, seed);
  return changed.size() <= room ? changed.copy(input, room) : size;
}

}  // namespace tensord::fuzz
