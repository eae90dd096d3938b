// What tensorctl reads: any file gives a result or an error.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/files/archive.h"
#include "client/cli/files/npy.h"
#include "client/cli/files/table_reader.h"
#include "client/cli/files/writer.h"
#include "client/cli/terminal/text.h"
#include "sanitizer/asan_interface.h"
#include "tests/client/cli/scratch_folder.h"
#include "tests/fuzz/target.h"

namespace tensord::fuzz {
namespace {

using Seeds = std::vector<std::string>;
using ArchiveWriter = decltype(&cli::WriteNpz);

// Calls `read` on a file of `contents`. The file is mapped, so AddressSanitizer
// has to be told where it ends.
void WithFile(std::string_view contents, bool text,
              absl::FunctionRef<void(cli::InputFile&)> read) {
  const int descriptor = memfd_create("input", 0);
  const absl::Cleanup closer = [&] { close(descriptor); };
  PCHECK(write(descriptor, contents.data(), contents.size()) ==
         contents.size());
  const auto file =
      cli::InputFile::Open(absl::StrCat("/proc/self/fd/", descriptor)).value();
  if (text && !file->DecodeText(/*has_strings=*/true).ok()) return;
  const char* const end = file->contents().data() + file->contents().size();
  const size_t slack = -reinterpret_cast<uintptr_t>(end) % getpagesize();
  __asan_poison_memory_region(end, slack);
  read(*file);
  __asan_unpoison_memory_region(end, slack);
}

// Checks that these are all the elements of a tensor.
void CheckWhole(v1::Dtype dtype, client::Shape shape, std::string_view bytes) {
  if (dtype != v1::DTYPE_STRING) {
    CHECK_EQ(bytes.size(), *client::ByteCount(dtype, shape));
    return;
  }
  int64_t count = 0;
  for (; const auto text = client::ConsumeString(bytes); ++count)
    CHECK(cli::IsUtf8(*text));
  CHECK(bytes.empty());
  CHECK_EQ(count, *client::ByteCount(v1::DTYPE_U8, shape));
}

// Checks that the elements are as many as the shape says, and prints the first.
void Drain(const absl::StatusOr<cli::TensorSource>& source) {
  if (!source.ok()) return;
  std::string bytes;
  const absl::Status status = source->write([&](std::string_view piece) {
    if (bytes.empty()) {
      cli::TensorEncoder(cli::Format::kJson, source->dtype, source->shape)
          .Encode(piece.substr(0, 48));
    }
    bytes += piece;
    return bytes.size() < 1 << 20 ? absl::OkStatus() : absl::CancelledError();
  });
  if (status.ok()) CheckWhole(source->dtype, source->shape, bytes);
}

void Drain(const absl::StatusOr<cli::TableSource>& source) {
  if (!source.ok()) return;
  int64_t rows = 0;
  const absl::Status status = source->read([&](const cli::RowBatch& batch) {
    CHECK_EQ(batch.columns.size(), source->columns.size());
    for (size_t i = 0; i < batch.columns.size(); ++i) {
      std::vector<int64_t> shape = *source->columns[i].shape;
      shape.insert(shape.begin(), batch.rows);
      CheckWhole(*source->columns[i].dtype, shape, batch.columns[i].bytes);
    }
    rows += batch.rows;
    return absl::OkStatus();
  });
  if (status.ok()) CHECK_EQ(rows, source->rows);
}

// The flags of `put`, from the bits of two bytes. "@@" gives none.
cli::ReadOptions OptionsFrom(uint8_t first, uint8_t second) {
  cli::ReadOptions options;
  if (first % 16 != 0) options.dtype = static_cast<v1::Dtype>(first % 16);
  if ((first & 64) == 0) options.dtype = v1::DTYPE_STRING;
  if (first & 16) options.csv.delimiter = ';';
  if (first & 32) options.csv.decimal = ',';
  if (second & 1) options.csv.header = (second & 2) != 0;
  if (second & 4) options.csv.skip_lines = 1;
  if (second & 8) options.columns.emplace_back("a");
  if (second & 16) options.columns.emplace_back("1:3");
  if (second & 32) options.csv.keep_empty_rows = (second & 2) != 0;
  options.csv.skip_comments = (second & 128) != 0;
  return options;
}

// The flags of `upsert` from the same bytes, for a file with columns k and a.
cli::TableOptions TableOptionsFrom(uint8_t first, uint8_t second) {
  cli::TableOptions options = {.file = OptionsFrom(first, second), .key = "k"};
  const auto dtype = std::exchange(options.file.dtype, std::nullopt);
  if (dtype && (first & 128) == 0) options.dtypes["a"] = *dtype;
  if (dtype && (first & 128) != 0) {
    options.existing["key"].set_dtype(v1::DTYPE_I64);
    options.existing["a"].set_dtype(*dtype);
    for (auto& [name, column] : options.existing) column.add_shape(0);
    if (second & 2) options.existing["a"].add_shape(2);
  }
  if ((second & 64) == 0) options.missing["a"] = "0";
  return options;
}

// An input is two bytes of flags, and then the file. Each seed is read without
// flags, and as strings.
Seeds WithFlags(const Seeds& files) {
  Seeds seeds;
  for (const std::string& file : files) {
    seeds.push_back("@@" + file);
    seeds.push_back(std::string(1, '\0') + "@" + file);
  }
  return seeds;
}

Target TensorFiles(cli::Reader* reader, const Seeds& files) {
  Seeds seeds = WithFlags(files);
  return {
      .seeds = [seeds] { return seeds; },
      .run =
          [reader](std::string_view input) {
            if (input.size() < 2) return;
            const cli::ReadOptions options = OptionsFrom(input[0], input[1]);
            WithFile(
                input.substr(2),
                /*text=*/reader != cli::ReadNpy,
                [&](cli::InputFile& file) { Drain(reader(file, options)); });
          }};
}

std::string ArchiveOfThree(ArchiveWriter write) {
  std::vector<cli::NamedTensor> tensors;
  for (const v1::Dtype dtype : {v1::DTYPE_BOOL, v1::DTYPE_I16, v1::DTYPE_F32}) {
    const std::vector<int64_t> shape(tensors.size(), 2);
    const std::string bytes(*client::ByteCount(dtype, shape), 1);
    tensors.push_back(
        {absl::StrCat("é.", dtype),
         {dtype, shape, [bytes](cli::Sink sink) { return sink(bytes); }}});
  }
  const cli::ScratchFolder folder;
  const auto file = cli::OutputFile::Create(folder.path() / "seed").value();
  CHECK_OK(write(tensors, *file));
  CHECK_OK(file->Commit());
  return cli::ReadFile(folder.path() / "seed");
}

Target Archives(decltype(&cli::ReadNpz) read, ArchiveWriter write) {
  return {.seeds = [write] { return Seeds{ArchiveOfThree(write)}; },
          .run =
              [read](std::string_view input) {
                WithFile(input, /*text=*/false, [&](cli::InputFile& file) {
                  const auto entries = read(file);
                  if (!entries.ok()) return;
                  for (const cli::ArchiveEntry& entry : *entries)
                    Drain(entry.open({}));
                });
              }};
}

Target Npy() {
  Seeds seeds;
  for (const v1::Dtype dtype :
       {v1::DTYPE_BOOL, v1::DTYPE_U16, v1::DTYPE_F16, v1::DTYPE_C64}) {
    const std::string file = cli::NpyHeader(dtype, {2, 3}) +
                             std::string(6 * client::ElementSize(dtype), 1);
    seeds.push_back(file);
    seeds.push_back(
        absl::StrReplaceAll(file, {{"False", "True "}, {"'<", "'>"}}));
  }
  const std::u32string_view text(U"é\0a€", 4);
  seeds.push_back(absl::StrCat(cli::NpyHeader(v1::DTYPE_STRING, {2}, 2),
                               client::BytesOf(text)));
  return TensorFiles(cli::ReadNpy, seeds);
}

absl::StatusOr<cli::TensorSource> ReadAnyCsv(cli::InputFile& file,
                                             const cli::ReadOptions& options) {
  return options.dtype == v1::DTYPE_STRING
             ? cli::ReadStrings(cli::ReadCsvTable, file, options)
             : cli::ReadCsv(file, options);
}

Target Csv() {
  return TensorFiles(
      ReadAnyCsv,
      {"1,2,3\n4,5.5,-6e3\n", "a;b;c\r\n1,5;\"2.000,25\";3\r\n;;\r\n",
       "\xEF\xBB\xBFsep=,\n# note\n,a,b\n0,nan,inf\n1,true,NA\n",
       "1\t2\n(1+2j)\t18446744073709551615\n", "  1  2\n  3  4%\n",
       std::string("\xFF\xFE"
                   "1\0,\0"
                   "2\0\n\0",
                   10)});
}

Target Json() {
  return TensorFiles(cli::ReadJson,
                     {"[[1, 2.5e3], [-0, null]]", "[true, false]", "7",
                      R"(["NaN", "-Infinity", "1.0+2.0j"])", "[[], []]",
                      R"([["a", ""], ["\u00e9\n", "NaN"]])"});
}

Target Table() {
  Seeds seeds = WithFlags(
      {"k,a,b\n007,1.5,\"x, \"\"y\"\"\nz\"\n1e5,,NA\n",
       "Title\r\n;k;a;\r\n0;1;2,5;\r\n;;;\r\n1;2;1.000,25;\r\n",
       "k,a,b\n1,\"[0.5, 2]\",[[1 2] [3 4]]\n2,\"{1,null}\",[[5 6] [7 8]]\n",
       "sep=|\n# note\nk| a\nx| true\nTotal| false\n"});
  return {.seeds = [seeds] { return seeds; },
          .run =
              [](std::string_view input) {
                if (input.size() < 2) return;
                const cli::TableOptions options =
                    TableOptionsFrom(input[0], input[1]);
                WithFile(input.substr(2), /*text=*/true,
                         [&](cli::InputFile& file) {
                           Drain(cli::ReadCsvTable(file, options, {}));
                         });
              }};
}

Target Npz() { return Archives(cli::ReadNpz, cli::WriteNpz); }

Target Safetensors() {
  return Archives(cli::ReadSafetensors, cli::WriteSafetensors);
}

}  // namespace

Targets AllTargets() {
  return {{"npy", Npy},   {"npz", Npz},         {"csv", Csv},
          {"json", Json}, {"csv_table", Table}, {"safetensors", Safetensors}};
}

}  // namespace tensord::fuzz
