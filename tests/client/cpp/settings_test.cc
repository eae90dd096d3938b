// Where a token may go, and what the options do without a server.

#include "tensord/client/internal/settings.h"

#include <fstream>

#include "absl/status/status_matchers.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tensord/client/internal/retries.h"

namespace tensord::client::internal {
namespace {

using ::testing::HasSubstr;
using Peers = std::vector<std::string>;

// The rows of a table that all clients share, without its comments.
std::vector<std::vector<std::string>> Rows(const std::string& name) {
  std::ifstream table("tests/languages/" + name);
  std::vector<std::vector<std::string>> rows;
  for (std::string line; std::getline(table, line);) {
    if (line.starts_with('#')) continue;
    rows.push_back(absl::StrSplit(line, ' ', absl::SkipEmpty()));
  }
  EXPECT_FALSE(rows.empty());
  return rows;
}

TEST(SettingsTest, OnlySubdomainsAndPeersAreTrusted) {
  for (const auto& row : Rows("peers.txt")) {
    if (absl::EqualsIgnoreCase(row[1], row[2])) continue;  // No other server.
    const auto settings = Settings::Read(
        row[1], {.tls = true, .peers = Peers(row.begin() + 3, row.end())});
    EXPECT_EQ(settings.ok() && settings->Trusts(row[2]), row[0] == "yes")
        << testing::PrintToString(row);
  }
}

TEST(SettingsTest, OnlyThisMachineGetsATokenInPlainText) {
  const Settings trusting =
      Settings::Read("localhost:1", {.token = "t", .peers = Peers{"*:*"}})
          .value();
  EXPECT_TRUE(trusting.Trusts("127.0.0.1:2"));
  EXPECT_FALSE(trusting.Trusts("db.example:2"));
  EXPECT_FALSE(trusting.Trusts("unix:2"));
  for (const auto& row : Rows("local.txt")) {
    EXPECT_EQ(Settings::Read(row[1], {.token = "t"}).ok(), row[0] == "yes")
        << row[1];
  }
}

TEST(SettingsTest, CallersOwnCredentialsCountAsWhatTheyAre) {
  const auto read = [](std::shared_ptr<grpc::ChannelCredentials> credentials) {
    return Settings::Read("db.example:1",
                          {.token = "t", .credentials = std::move(credentials)})
        .status();
  };
  ABSL_EXPECT_OK(read(grpc::SslCredentials({})));
  EXPECT_THAT(read(grpc::InsecureChannelCredentials()).message(),
              HasSubstr("plain text"));
}

TEST(SettingsTest, OptionsThatCannotBeUsedFailEveryCall) {
  const std::pair<ClientOptions, std::string_view> cases[] = {
      {{.peers = Peers{"a*b:1"}}, "not 'a*b:1'"},
      {{.tls_ca = "absent.pem"}, "cannot read tls_ca 'absent.pem'"},
      {{.tls_ca = "CMakeLists.txt"}, "is not a PEM file"},
      {{.tls_cert = "cert.pem"}, "go together"}};
  for (const auto& [options, error] : cases) {
    const Client client("unix:absent.socket", options);
    EXPECT_THAT(client.OpenSession("s").status().message(), HasSubstr(error));
  }
}

TEST(RetriesTest, WriteIsNotRepeatedOnceItsIdCouldBeForgotten) {
  const RetryPolicy policy{.window = absl::InfiniteDuration()};
  const auto repeats = [&](Retries::Kind kind, absl::Duration age) {
    absl::Status failure = absl::UnavailableError("gone");
    return Retries(policy, kind, absl::InfiniteDuration(), absl::Now() - age)
        .Again(failure);
  };
  EXPECT_TRUE(repeats(Retries::kWrite, absl::Minutes(3)));
  EXPECT_FALSE(repeats(Retries::kWrite, absl::Minutes(4)));
  EXPECT_TRUE(repeats(Retries::kRead, absl::Minutes(4)));
}

}  // namespace
}  // namespace tensord::client::internal
