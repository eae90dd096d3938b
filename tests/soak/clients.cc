#include "tests/soak/clients.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"

namespace tensord::soak {
namespace {

constexpr int kRows = 20'000;
constexpr int kAccounts = 8;
constexpr int kBalances = 1000;  // In each account.
constexpr int kItems = 500;      // The keys that the table may have.
constexpr size_t kChunk = 1 << 20;

// What a client leaves behind is gone before the end of a rest.
constexpr std::string_view kLease = "handle_ttl { seconds: 10 }";

// A stalled machine is no fault of the server's.
constexpr absl::Duration kTimeout = absl::Minutes(3);

int Below(int count, Random& random) { return random() % count; }

// From 2^low to 2^high, with every order of magnitude as likely.
int AnySize(int low, int high, Random& random) {
  const int power = 1 << (low + Below(high - low, random));
  return power + Below(power, random);
}

absl::Status Run(const BareClient& client, const std::string& statements) {
  return client.Eval(statements, kTimeout).status();
}

absl::Status Expect(const BareClient& client, const std::string& statements,
                    int64_t expected) {
  ABSL_ASSIGN_OR_RETURN(const auto reply, client.Eval(statements, kTimeout));
  const int64_t actual = reply.results(0).tensor().ints(0);
  if (actual == expected) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat(statements, " gave ", actual, ", not ", expected));
}

// Sends `sent` of the tensor's bytes, and leaves the call open.
std::unique_ptr<BareCall> Upload(const BareClient& client, int64_t size,
                                 std::string_view sent,
                                 v1::Dtype dtype = v1::DTYPE_U8) {
  auto call = client.Start("Upload", kTimeout);
  call->Send(client.Make<v1::UploadRequest>(absl::Substitute(
      "header { name: '$$bytes' dtype: $0 shape: $1 }", dtype, size)));
  for (size_t at = 0; at < sent.size(); at += kChunk) {
    v1::UploadRequest request;
    request.set_data(sent.substr(at, kChunk));
    call->Send(request);
  }
  return call;
}

// Turns `text` into the bytes of strings of any length, and counts them.
int64_t CutIntoStrings(std::string& text, Random& random) {
  std::string bytes;
  int64_t count = 0;
  const int high = 6 + Below(16, random);
  for (std::string_view rest = text; !rest.empty(); ++count) {
    const uint32_t length =
        std::min<size_t>(AnySize(0, high, random) - 1, rest.size());
    bytes.append(reinterpret_cast<const char*>(&length), sizeof(length));
    bytes.append(rest.substr(0, length));
    rest.remove_prefix(length);
  }
  text = std::move(bytes);
  return count;
}

// On a connection and in a session of its own.
absl::Status RoundTrip(const std::string& address, Random& random) {
  BareClient client(address);
  ABSL_RETURN_IF_ERROR(client.Open(kLease));
  const absl::Cleanup closer = [&] { client.Close().IgnoreError(); };
  const size_t size = AnySize(8, 23, random);
  std::string bytes = absl::StrCat(random(), "|");
  while (bytes.size() < size) bytes += bytes;
  bytes.resize(size);
  int64_t count = size;
  const bool as_strings = Below(2, random) == 0;
  if (as_strings) count = CutIntoStrings(bytes, random);
  ABSL_RETURN_IF_ERROR(
      Upload(client, count, bytes, as_strings ? v1::DTYPE_STRING : v1::DTYPE_U8)
          ->Finish()
          .status());

  const auto download = client.Start("Download", kTimeout);
  download->Send(client.Make<v1::DownloadRequest>("name: '$bytes'"));
  ABSL_ASSIGN_OR_RETURN(const auto replies, download->Finish());
  absl::Cord received;
  for (const std::string& reply : replies) {
    v1::DownloadResponse message;
    if (message.ParseFromString(reply)) received.Append(message.data());
  }
  if (received == bytes) return absl::OkStatus();
  return absl::InternalError("a download differs from its upload");
}

// An item's row number in `docs` decides all that it holds but the end of its
// note, which every upsert replaces. Text that is not given back would show.
absl::Status UseTable(const BareClient& client, Random& random) {
  const int item = Below(kItems, random);
  switch (Below(8, random)) {
    case 0:
      return Run(client, absl::StrCat("delete_rows('items', ['item ", item,
                                      " of the table'])"));
    case 1:
      return Run(client,
                 absl::StrCat(
                     "delete_rows('items', where='row == it', it=", item, ")"));
    case 2:
    case 3:
      return Expect(
          client,
          absl::Substitute(
              "_hits = search('items', 'vec', docs[$0], k=20, where='row % 3 "
              "== 0', columns=['row', 'note']); sum(_hits.row % 3) + "
              "count_nonzero(~startswith(_hits.note, _hits.key))",
              item),
          0);
    case 4:
      return Expect(client,
                    "count_rows('items', where='not startswith(note, key)') + "
                    "count_rows('items') - len(unique_values(t['items/row']))",
                    0);
    default:
      return Run(
          client,
          absl::Substitute("upsert('items', ['item $0 of the table'], row=$0, "
                           "vec=docs[None, $0], note='item $0 of the table$1')",
                           item, std::string(AnySize(0, 12, random), '.')));
  }
}

// Reads a dump of a shared session to its end.
absl::Status Dump(const BareClient& client, Random& random) {
  const auto call = client.Start("DumpSession", kTimeout);
  call->Send(client.Make<v1::DumpSessionRequest>(
      absl::StrCat("name: 'shared", Below(kSessions, random), "'")));
  ABSL_ASSIGN_OR_RETURN(const auto replies, call->Finish());
  size_t size = 0;
  for (const std::string& reply : replies) size += reply.size();
  if (size > kRows * 64 * sizeof(float)) return absl::OkStatus();
  return absl::InternalError("a dump is smaller than its session");
}

// Opens many calls that would each send megabytes, and reads from none.
void NeverRead(const BareClient& client, Random& random) {
  const auto request =
      client.Text(Below(2, random) ? "docs.T" : "-docs[:3000]");
  v1::ExecuteStreamRequest streamed;
  *streamed.mutable_request() = request;
  std::vector<std::unique_ptr<BareCall>> calls;
  for (int i = 0; i < 16; ++i) {
    calls.emplace_back(client.Start("ExecuteStream"))->Send(streamed);
    calls.emplace_back(client.Start("Download"))
        ->Send(client.Make<v1::DownloadRequest>(
            i % 2 == 0 ? "name: 'docs'" : "name: 'items/note'"));
    calls.back()->EndSending();
  }
  calls.emplace_back(client.Start("DumpSession"))
      ->Send(client.Make<v1::DumpSessionRequest>("name: 'shared0'"));
  calls.back()->EndSending();
  absl::SleepFor(absl::Seconds(3));
  client.Vanish();
}

void SendRubbish(const BareClient& client, Random& random) {
  const auto& service = *v1::ExecuteRequest::descriptor()->file()->service(0);
  const auto call = client.Start(
      service.method(Below(service.method_count(), random))->name());
  // Up to twice what a message may hold. No field has the wire type 7.
  call->Send(std::string(AnySize(4, 27, random), '\7'));
  call->Finish().IgnoreError();
}

}  // namespace

absl::Status OpenShared(BareClient& client, int session,
                        std::string_view lease) {
  return client.Open(absl::StrCat(
      lease, " name: 'shared", session, "'",
      session == kSessions - 1 ? " durable: true" : " in_memory: true"));
}

absl::Status Prepare(const BareClient& client) {
  std::string statements = absl::Substitute(
      "docs = nn.normalize(random.normal(($0, 64), seed=1, dtype=f32));"
      "log = docs[:100];"
      "upsert('items', ['item 0 of the table'], row=[0], vec=docs[:1], "
      "note=['item 0 of the table'])",
      kRows);
  for (int i = 0; i < kAccounts; ++i)
    absl::SubstituteAndAppend(&statements, "; a$0 = full($1, 1)", i, kBalances);
  ABSL_RETURN_IF_ERROR(Run(client, statements));

  auto define = client.Make<v1::DefineProgramRequest>(
      "name: 'layer' definition { results { name: 'y' } }");
  define.mutable_definition()->mutable_body()->set_source(
      "sum(nn.relu(nn.linear(docs[:8], log)))");
  return client.Call("DefineProgram", define).status();
}

absl::Status Behave(const BareClient& client, const std::string& address,
                    Random& random) {
  const int row = Below(kRows, random);
  const int from = Below(kAccounts, random);
  const int to = (from + 1 + Below(kAccounts - 1, random)) % kAccounts;
  if (Below(200, random) == 0) return Dump(client, random);
  if (Below(4, random) == 0) return UseTable(client, random);
  switch (Below(16, random)) {
    case 0:
      return RoundTrip(address, random);
    case 1:
      return Expect(client,
                    absl::Substitute("top_k(docs @ docs[$0], 5)[1]", row), row);
    case 2:
      return Run(client, absl::Substitute("docs[$0] = -docs[$0]", row));
    case 3:
    case 4:
      return Run(client, Below(100, random) == 0
                             ? "log = log[:100]"
                             : "log = append(log, docs[:4])");
    case 5:
    case 6:
      return client
          .Call("CallProgram",
                client.Make<v1::CallProgramRequest>("name: 'layer'"), kTimeout)
          .status();
    case 7:
    case 8:
      return Run(client, absl::Substitute("t['$$$0'] = arange($1)", from,
                                          AnySize(0, 17, random)));
    case 9:
    case 10:
    case 11:
      return Run(client, absl::Substitute("a$0[$2] -= 5; a$1[$2] += 5", from,
                                          to, Below(kBalances, random)));
    default:
      return Expect(client, "sum(a0 + a1 + a2 + a3 + a4 + a5 + a6 + a7)",
                    kAccounts * kBalances);
  }
}

absl::Status ComputeForLong(const BareClient& client) {
  constexpr int64_t kLast = 30'000 - 1;
  return Expect(client, "_row = arange(30000); max(_row[:, None] * _row)",
                kLast * kLast);
}

absl::Status SendLargeRequest(const BareClient& client) {
  auto request = client.Make<v1::GetSessionRequest>();
  const std::string padding(60 * kChunk, 'x');
  request.GetReflection()->MutableUnknownFields(&request)->AddLengthDelimited(
      15, padding);
  return client.Call("GetSession", request, kTimeout).status();
}

absl::Status StoreOnce(BareClient& client) {
  ABSL_RETURN_IF_ERROR(client.Open(kLease));
  const absl::Cleanup closer = [&] { client.Close().IgnoreError(); };
  return Upload(client, 4 * kChunk, std::string(4 * kChunk, 'x'))
      ->Finish()
      .status();
}

void Misbehave(const std::string& address, Random& random) {
  BareClient client(address);
  // It never closes its handle.
  if (!OpenShared(client, Below(kSessions, random), kLease).ok()) return;
  switch (Below(7, random)) {
    case 0:
      return NeverRead(client, random);
    case 1:
      return SendRubbish(client, random);
    case 2: {
      const auto call =
          Upload(client, AnySize(23, 28, random), std::string(3 * kChunk, 'x'));
      absl::SleepFor(absl::Seconds(1));
      return client.Vanish();
    }
    case 3:
      return client
          .Eval("_row = arange(1e6); max(_row[:, None] * _row)",
                absl::Milliseconds(50))
          .IgnoreError();
    case 4:
      return client
          .Eval(
              "t['$v'] = broadcast_to(docs, (10**9, 20000, 64)); sum(t['$v'])",
              absl::Milliseconds(50))
          .IgnoreError();
    case 5: {
      // Its one string says that it has 128 MiB.
      const auto call =
          Upload(client, 1, {"\0\0\0\10text", 8}, v1::DTYPE_STRING);
      absl::SleepFor(absl::Seconds(1));
      return client.Vanish();
    }
    default:
      for (int i = 0, count = AnySize(0, 7, random); i < count; ++i) {
        if (!Run(client, absl::Substitute("t['$$$0'] = arange($1)", i,
                                          AnySize(13, 24, random)))
                 .ok())
          return;
      }
  }
}

}  // namespace tensord::soak
