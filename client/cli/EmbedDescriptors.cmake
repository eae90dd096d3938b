# Turns descriptors.binpb into descriptors.cc, in the current folder.
file(READ descriptors.binpb hex HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
file(WRITE descriptors.cc "#include <string_view>
namespace tensord::cli {
std::string_view EmbeddedDescriptors() {
  static constexpr char kBytes[] = \"${escaped}\";
  return {kBytes, sizeof(kBytes) - 1};
}
}
")
