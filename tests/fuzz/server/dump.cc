// Any bytes are refused as a dump, or give a session that can be dumped again.
// Either way the memory comes back.

#include <algorithm>
#include <cstring>
#include <memory>

#include "absl/crc/crc32c.h"
#include "server/persistence/dump_format.h"
#include "server/persistence/dump_reader.h"
#include "server/persistence/dump_writer.h"
#include "tests/fuzz/server/shop.h"
#include "tests/fuzz/server/targets.h"

namespace tensord::fuzz {
namespace {

std::string DumpOf(persistence::SessionImage image) {
  persistence::DumpWriter writer =
      persistence::DumpWriter::For(std::move(image)).value();
  std::string bytes;
  while (!writer.done()) bytes += writer.Next(1 << 20).value();
  return bytes;
}

// The size of the payload that follows a record, or -1 if none does.
int64_t PayloadBytes(const dump::Record& record) {
  if (record.has_program()) return record.program().definition_bytes();
  const dump::Elements& message =
      record.has_tensor() ? record.tensor().elements() : record.constant();
  const auto elements = persistence::SavedElements::Check(message);
  if (!elements.ok()) return -1;
  return IsString(elements->type().dtype) ? message.string_bytes()
                                          : elements->type().bytes();
}

// Otherwise no mutation would get past the first checksum.
void MendChecksums(std::string& dump) {
  absl::crc32c_t checksum{0};
  size_t summed = 0;
  const auto mend = [&](size_t at) {
    if (at + persistence::kDumpWordBytes > dump.size()) return false;
    checksum = absl::ExtendCrc32c(checksum, dump.substr(summed, at - summed));
    std::memcpy(&dump[at], &checksum, persistence::kDumpWordBytes);
    summed = at + persistence::kDumpWordBytes;
    return true;
  };
  for (size_t at = persistence::kDumpMagic.size() + persistence::kDumpWordBytes;
       at + persistence::kDumpWordBytes <= dump.size(); at = summed) {
    uint32_t length = 0;
    std::memcpy(&length, &dump[at], persistence::kDumpWordBytes);
    at += persistence::kDumpWordBytes;
    dump::Record record;
    if (!mend(at + length) || !record.ParseFromString(dump.substr(at, length)))
      return;
    const int64_t payload = PayloadBytes(record);
    if (payload >= 0 && !mend(summed + payload)) return;
  }
}

class RestoredShop : public Shop {
 public:
  RestoredShop() : dump_(DumpOf(Capture({.name = "shop"}).value())) {
    Shutdown();
    Restart();
    std::string mended = dump_;
    MendChecksums(mended);
    CHECK(mended == dump_) << "the framing has changed";
    CHECK(
        std::ranges::any_of(Read(dump_).value().tensors, [](const auto& named) {
          return named.table_key && IsString(named.tensor.dtype());
        }));
  }

  const std::string& dump() const { return dump_; }

  void Restore(std::string dump) {
    MendChecksums(dump);
    if (auto image = Read(dump); Succeeded(image.status())) {
      const std::string written = DumpOf(*image);
      const absl::Status again = Read(written).status();
      CHECK(again.ok() || absl::IsResourceExhausted(again)) << again;
      image->durable = false;
      const auto installed = store_->Install(*std::move(image));
      if (Succeeded(installed.status()))
        CHECK_OK(store_->Delete(installed->key()));
    }
    CHECK_EQ(store_->Counts().memory_bytes, 0);
    CHECK_EQ(store_->Counts().bookkeeping_bytes, 0);
  }

 private:
  absl::StatusOr<persistence::SessionImage> Read(std::string_view dump) {
    const persistence::SessionBudgets budgets = store_->NewBudgets("");
    persistence::DumpReader reader({allocator_, budgets.memory, pool_},
                                   budgets.bookkeeping);
    ABSL_RETURN_IF_ERROR(reader.Feed(dump));
    return reader.Finish();
  }

  const std::string dump_;
};

}  // namespace

Target Dumps() {
  const auto shop = std::make_shared<RestoredShop>();
  return {.seeds = [shop] { return std::vector{shop->dump()}; },
          .run =
              [shop](std::string_view input) {
                shop->Restore(std::string(input));
              }};
}

}  // namespace tensord::fuzz
