// Tokens, TLS, durable sessions and backups, as an operator types them.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/client/cli/shell_fixture.h"

namespace tensord::cli {
namespace {

using ::testing::_;
using ::testing::ContainsRegex;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

auto Prints(std::string_view output) { return FieldsAre(0, output, ""); }
auto Fails(std::string_view error) { return FieldsAre(1, _, HasSubstr(error)); }

class OperatorTest : public ShellFixture {
 protected:
  // Kills the server and starts another. "@" stands for the folder.
  void Restart(std::vector<std::string> flags) {
    for (std::string& flag : flags) {
      absl::StrReplaceAll({{"@", folder_.path().string()}}, &flag);
    }
    server_.reset();
    server_ = ServerProcess::Start(flags).value();
  }

  // Leaves the token for each "TENANT-ROLE" in a file of that name.
  void RestartWithTokens() {
    ASSERT_THAT(Shell(R"sh(
        for who in a-write a-read b-write ops-admin; do
          tensorctl token --tenant=${who%-*} --role=${who#*-} --quota=1MiB > made
          sed -n 's/^token *//p' made > $who
          sed -n 's/^entry *//p' made >> tokens
        done)sh"),
                FieldsAre(0, "", _));
    Restart({"--tokens_file=@/tokens"});
  }

  auto As(std::string_view who, std::string_view script) {
    return Shell(
        absl::StrCat("export TENSORD_TOKEN=$(cat ", who, ")\n", script));
  }

  // An authority "ca", a certificate "leaf" that it signs, and a stranger's.
  void RestartWithTls(std::vector<std::string> flags) {
    ASSERT_THAT(Shell(R"sh(
        new() {
          openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
            -days 2 -subj /CN=$1 -keyout $1.key -out $1.crt $2
        }
        new ca; new stranger
        new leaf '-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE
                  -addext subjectAltName=IP:127.0.0.1')sh"),
                FieldsAre(0, _, _));
    flags.insert(flags.end(),
                 {"--tls_cert=@/leaf.crt", "--tls_key=@/leaf.key"});
    Restart(std::move(flags));
  }
};

TEST_F(OperatorTest, TokensThatItMakesGiveTheirTenantRoleAndQuota) {
  RestartWithTokens();
  EXPECT_THAT(Shell("tensorctl ls"), Fails("TENSORD_TOKEN"));
  EXPECT_THAT(As("a-write", "tensorctl eval 'x = 1' x"), Prints("1\n"));
  EXPECT_THAT(As("b-write", "tensorctl get x"), Fails("no session is named"));
  EXPECT_THAT(As("b-write", "tensorctl get x --token=$(cat a-read)"),
              Prints("1\n"));
  EXPECT_THAT(As("a-read", "tensorctl eval --json 'x = 2'"),
              Fails("PERMISSION_DENIED"));
  EXPECT_THAT(As("a-write", "tensorctl eval 'y = arange(1000000)'"),
              Fails("tenant_memory_limit"));
}

TEST_F(OperatorTest, TokenLeavesLoopbackInPlainTextOnlyIfAllowed) {
  RestartWithTokens();
  // 0.0.0.0 is no loopback address, but leads to this machine.
  const std::string eval =
      "no_grpc_proxy=0.0.0.0 tensorctl eval 1 "
      "--address=0.0.0.0:${TENSORD_ADDRESS##*:}";
  EXPECT_THAT(As("a-write", eval), Fails("TENSORD_ALLOW_PLAINTEXT_TOKENS"));
  EXPECT_THAT(As("a-write", eval + " --allow_plaintext_tokens"), Prints("1\n"));
}

TEST_F(OperatorTest, OnlyAnAdminReachesAnotherTenant) {
  RestartWithTokens();
  ASSERT_THAT(As("a-write", "tensorctl eval 'x = 1'"), Prints(""));
  for (const std::string_view command :
       {"sessions --all_tenants", "sessions --delete=default --tenant=a",
        "dump - --tenant=a", "release other"}) {
    EXPECT_THAT(As("b-write", absl::StrCat("tensorctl --json ", command)),
                Fails("PERMISSION_DENIED"))
        << command;
  }
  EXPECT_THAT(
      As("ops-admin", R"sh(
      tensorctl dump - --tenant=a | tensorctl restore - --tenant=b > /dev/null
      tensorctl sessions --delete=default --tenant=a
      tensorctl sessions --all_tenants --all_servers)sh"),
      FieldsAre(
          0, ContainsRegex("^NAME +TENANT +SERVER[^\n]*\ndefault +b [^\n]*\n$"),
          ""));
  EXPECT_THAT(As("b-write", "tensorctl get x"), Prints("1\n"));
}

TEST_F(OperatorTest, TlsTrustsOnlyTheGivenRoots) {
  RestartWithTls({});
  EXPECT_THAT(Shell("tensorctl eval 1 --tls_ca=ca.crt"), Prints("1\n"));
  EXPECT_THAT(Shell("TENSORD_TLS_CA=ca.crt tensorctl eval 1"), Prints("1\n"));
  EXPECT_THAT(Shell("TENSORD_RETRY_SECONDS=0 tensorctl eval 1"),
              Fails("cannot connect"));
  // A refused certificate is not waited for.
  for (const std::string_view flags :
       {"--tls", "--tls_ca=stranger.crt",
        "--tls_ca=ca.crt --address=localhost:${TENSORD_ADDRESS##*:}"}) {
    EXPECT_THAT(Shell(absl::StrCat("tensorctl eval 1 ", flags)),
                FieldsAre(1, "", StartsWith("tensorctl: cannot connect")))
        << flags;
  }
}

TEST_F(OperatorTest, MutualTlsNeedsASignedCertificate) {
  RestartWithTls({"--tls_client_ca=@/ca.crt"});
  const auto with = [&](std::string_view flags) {
    return Shell(absl::StrCat(
        "TENSORD_RETRY_SECONDS=0 tensorctl eval 1 --tls_ca=ca.crt ", flags));
  };
  EXPECT_THAT(with("--tls_cert=leaf.crt --tls_key=leaf.key"), Prints("1\n"));
  EXPECT_THAT(with(""), Fails("--tls_cert"));
  EXPECT_THAT(with("--tls_cert=stranger.crt --tls_key=stranger.key"),
              Fails("cannot connect"));
  EXPECT_THAT(with("--tls_cert=leaf.crt --tls_key=stranger.key"),
              Fails("tls_key"));
}

TEST_F(OperatorTest, SessionsOutliveAKillUnlessTheyOptOut) {
  EXPECT_THAT(Shell("tensorctl eval --durable 'x = 1'"), Fails("--data_dir"));
  Restart({"--data_dir=@/data"});
  ASSERT_THAT(Shell("tensorctl eval 'x = 1'; tensorctl eval --durable 'x += 1';"
                    "tensorctl eval --session=brief --no_durable 'x = 1'"),
              Prints(""));
  Restart({"--data_dir=@/data"});
  EXPECT_THAT(Shell("tensorctl get x"), Prints("2\n"));
  EXPECT_THAT(Shell("tensorctl get x --session=brief"), Fails("'brief'"));
}

TEST_F(OperatorTest, BackupBringsTensorsVersionsAndProgramsToAnotherServer) {
  Restart({"--data_dir=@/data"});
  ASSERT_THAT(
      Shell(R"sh(
      tensorctl eval 'x = arange(1000000)'
      tensorctl define 'total()' 'sum(x)' > /dev/null
      tensorctl eval 'y = 1'
      tensorctl ls > before
      tensorctl dump backup)sh"),
      Prints("default: 2 tensors and 1 program at version 3, dumped\n"));
  Restart({});
  EXPECT_THAT(Shell("tensorctl restore backup"), Fails("--no_durable"));
  EXPECT_THAT(Shell(R"sh(
      tensorctl restore backup --no_durable
      tensorctl ls | cmp - before
      tensorctl call total)sh"),
              Prints("default: 2 tensors and 1 program at version 3, restored\n"
                     "499999500000\n"));
  EXPECT_THAT(Shell("tensorctl restore backup --no_durable"),
              Fails("Add --replace"));
}

TEST_F(OperatorTest, RestoredSessionIsDurableUnlessItOptsOut) {
  Restart({"--data_dir=@/data"});
  ASSERT_THAT(Shell(R"sh(
      tensorctl eval --no_durable 'x = 1'
      tensorctl dump backup
      tensorctl restore backup --session=kept
      tensorctl restore backup --session=brief --no_durable)sh"),
              FieldsAre(0, _, ""));
  Restart({"--data_dir=@/data"});
  EXPECT_THAT(Shell("tensorctl sessions | cut -d' ' -f1"),
              Prints("NAME\nkept\n"));
}

TEST_F(OperatorTest, ReplaceSwapsAllThatASessionHoldsOrCreatesIt) {
  ASSERT_THAT(Shell(R"sh(
      tensorctl eval 'x = arange(1000000)'
      tensorctl dump backup
      tensorctl eval 'x = 1; y = 2'
      tensorctl restore - --replace < backup
      tensorctl restore backup --replace --session=new)sh"),
              FieldsAre(0, _, ""));
  EXPECT_THAT(Shell("tensorctl eval 'sum(x)'; tensorctl eval 'sum(x)' "
                    "--session=new"),
              Prints("499999500000\n499999500000\n"));
  EXPECT_THAT(Shell("tensorctl get y"), Fails("'y'"));
}

TEST_F(OperatorTest, DumpIsPrivateWhateverWasThere) {
  EXPECT_THAT(Shell(R"sh(
      umask 022
      tensorctl eval 'x = 1'
      touch old
      tensorctl dump new > /dev/null
      tensorctl dump old > /dev/null
      tensorctl dump - > redirected
      tensorctl get x x.npy
      stat -c %a new old redirected x.npy)sh"),
              Prints("600\n600\n600\n644\n"));
}

TEST_F(OperatorTest, FailedBackupOrRestoreLeavesNothing) {
  ASSERT_THAT(Shell("tensorctl eval 'x = arange(1000000)'; tensorctl dump - > "
                    "backup; cp backup kept"),
              Prints(""));
  EXPECT_THAT(Shell("tensorctl dump backup --session=absent"),
              Fails("'absent'"));
  EXPECT_THAT(Shell("tensorctl dump - > /dev/full"), Fails("No space"));
  EXPECT_THAT(Shell("tensorctl restore absent"), Fails("absent: "));
  for (const std::string_view damage :
       {"head -c 5000000 backup", "tr x y < backup", "true"}) {
    EXPECT_THAT(Shell(absl::StrCat(
                    damage, " | tensorctl restore - --session=copy --json")),
                Fails("DATA_LOSS"))
        << damage;
  }
  EXPECT_THAT(Shell("cmp backup kept; tensorctl sessions copy"), Prints(""));
}

TEST_F(OperatorTest, ServerThatIsAloneMovesAndReleasesNothing) {
  const auto other = ServerProcess::Start({"--server_name=other"}).value();
  ASSERT_THAT(Shell("tensorctl eval 'x = 1'"), Prints(""));
  EXPECT_THAT(Shell("tensorctl move default " + other->address()),
              Fails("without --cluster"));
  EXPECT_THAT(Shell("tensorctl release other"), Fails("without --cluster"));
  EXPECT_THAT(Shell("tensorctl get x"), Prints("1\n"));
}

TEST_F(OperatorTest, ServerRefusesAClusterThatItCannotJoin) {
  const std::string good =
      "--cluster=c --server_name=a --advertise_address=a:1";
  const std::pair<std::string, std::string_view> cases[] = {
      {"--advertise_address=a:1", "needs --cluster"},
      {good + " --cluster=C", "--cluster must be"},
      {good + " --cluster=", "--cluster"},
      {good + " --server_name=A.b", "--server_name must be"},
      {good + " --advertise_address=", "needs --advertise_address"},
      {good + " --advertise_address=0.0.0.0:7070", "not '0.0.0.0:7070'"},
      {good + " --advertise_address=unix:a", "not 'unix:a'"},
      {good, "KUBERNETES_SERVICE_HOST"}};
  for (const auto& [flags, error] : cases) {
    EXPECT_THAT(Shell("KUBERNETES_SERVICE_HOST= timeout 60 tensord "
                      "--listen=127.0.0.1:0 " +
                      flags),
                FieldsAre(testing::Ne(0), "", HasSubstr(error)));
  }
}

}  // namespace
}  // namespace tensord::cli
