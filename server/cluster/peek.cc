#include "server/cluster/peek.h"

#include "absl/functional/function_ref.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "grpcpp/support/proto_buffer_reader.h"

namespace tensord::cluster {
namespace {

using Input = google::protobuf::io::CodedInputStream;
using Wire = google::protobuf::internal::WireFormatLite;
// Consumes one value, and returns whether it was well formed.
using ReadValue = absl::FunctionRef<bool(Input&)>;

constexpr Wire::WireType kDelimited = Wire::WIRETYPE_LENGTH_DELIMITED;
constexpr int kLongestString = 1024;

bool Scan(Input& input, FieldPath path, Wire::WireType type, ReadValue read) {
  const bool is_last = path.size() == 1;
  const auto descend = [&] {
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length)) return false;
    const Input::Limit outer = input.PushLimit(length);
    const bool scanned = Scan(input, path.subspan(1), type, read);
    input.PopLimit(outer);
    return scanned;
  };
  const uint32_t wanted = Wire::MakeTag(path[0], is_last ? type : kDelimited);
  while (const uint32_t tag = input.ReadTag()) {
    const bool consumed = tag != wanted ? Wire::SkipField(&input, tag)
                          : is_last     ? read(input)
                                        : descend();
    if (!consumed) return false;
  }
  return true;
}

bool Scan(grpc::ByteBuffer& message, FieldPath path, Wire::WireType type,
          ReadValue read) {
  grpc::ProtoBufferReader reader(&message);
  Input input(&reader);
  return Scan(input, path, type, read);
}

}  // namespace

std::string PeekString(grpc::ByteBuffer& message, FieldPath path) {
  std::string last;
  const bool scanned = Scan(message, path, kDelimited, [&](Input& input) {
    int length = 0;
    return input.ReadVarintSizeAsInt(&length) && length <= kLongestString &&
           input.ReadString(&last, length);
  });
  if (!scanned) last.clear();
  return last;
}

int64_t PeekSum(grpc::ByteBuffer& message, FieldPath path) {
  uint64_t sum = 0;
  Scan(message, path, Wire::WIRETYPE_VARINT, [&](Input& input) {
    uint64_t value = 0;
    if (!input.ReadVarint64(&value)) return false;
    sum += value;
    return true;
  });
  return static_cast<int64_t>(sum);
}

int64_t PeekLength(grpc::ByteBuffer& message, FieldPath path) {
  int64_t total = 0;
  Scan(message, path, kDelimited, [&](Input& input) {
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length)) return false;
    total += length;
    return input.Skip(length);
  });
  return total;
}

}  // namespace tensord::cluster
