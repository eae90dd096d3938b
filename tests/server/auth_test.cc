#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "server/auth/tokens.h"

namespace tensord::auth {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;

// The digests of "abc" and of "", from FIPS 180.
constexpr std::string_view kAbc =
    "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
constexpr std::string_view kEmpty =
    "sha256:E3B0C44298FC1C149AFBF4C8996FB92427AE41E4649B934CA495991B7852B855";

void Give(Tokens& tokens, const std::string& text) {
  tokens.Replace(ParseTokens({text}).value());
}

TEST(TokensTest, ReadsAFileAsPeopleAndWindowsWriteIt) {
  const std::vector<TokenEntry> entries =
      ParseTokens({absl::StrCat("\xEF\xBB\xBF# Teams\r\n\r\n  ", kAbc,
                                "\tacme  write 4GiB # CI\r\n", kEmpty,
                                " acme admin 1Gi")})
          .value();
  ASSERT_EQ(entries.size(), 2);
  EXPECT_EQ(entries[0].tenant, "acme");
  EXPECT_EQ(entries[0].role, Role::kWrite);
  EXPECT_EQ(entries[1].role, Role::kAdmin);
  EXPECT_THAT(QuotasOf(entries), ElementsAre(Pair("acme", 1 << 30)));
}

TEST(TokensTest, AnErrorGivesTheLineButNotItsText) {
  for (const auto& [line, cause] : std::map<std::string, std::string>{
           {"secret acme read", "sha256:"},
           {absl::StrCat(kAbc, "00 secret read"), "64 hexadecimal"},
           {absl::StrCat(kAbc, " secret"), "TENANT ROLE"},
           {absl::StrCat(kAbc, " acme read 1GiB secret"), "TENANT ROLE"},
           {absl::StrCat(kAbc, " secret\x01 read"), "printable"},
           {absl::StrCat(kAbc, " acme secret"), "read, write or admin"},
           {absl::StrCat(kAbc, " acme read secret"), "quota"},
           {absl::StrCat(kAbc, " acme read 0"), "quota"},
           {absl::StrCat(kEmpty, " secret read"), "on line 1"}}) {
    EXPECT_THAT(ParseTokens({absl::StrCat(kEmpty, " acme read\n", line)})
                    .status()
                    .message(),
                testing::AllOf(testing::StartsWith("line 2: "),
                               HasSubstr(cause), Not(HasSubstr("secret"))));
  }
}

TEST(TokensTest, SeveralFilesCountAsOne) {
  const std::string entry = absl::StrCat(kAbc, " acme read");
  EXPECT_THAT(
      ParseTokens({entry, "", absl::StrCat(kEmpty, " acme read")}).value(),
      testing::SizeIs(2));
  EXPECT_EQ(ParseTokens({entry, "\n" + entry}).status().message(),
            "line 2 of file 2: the same token is on line 1 of file 1");
}

TEST(TokensTest, OnlyTheTokenItselfAuthenticates) {
  Tokens tokens;
  Give(tokens, absl::StrCat(kAbc, " acme read\n", kEmpty, " acme admin"));
  EXPECT_EQ(tokens.Authenticate("Bearer abc")->tenant, "acme");
  EXPECT_EQ(tokens.Authenticate("bearer  abc")->role, Role::kRead);
  for (const std::string& header : std::vector<std::string>{
           "", "Bearer", "Bearer ", "abc", "Basic abc", "Bearer ab",
           "Bearer ABC", absl::StrCat("Bearer ", kAbc)}) {
    EXPECT_TRUE(absl::IsUnauthenticated(tokens.Authenticate(header).status()))
        << header;
  }
  // A digest that differs only in its last digit.
  Give(tokens, absl::StrCat(kAbc.substr(0, kAbc.size() - 1), "e acme read"));
  EXPECT_FALSE(tokens.Authenticate("Bearer abc").ok());
}

TEST(TokensTest, ACallerIsRevokedOnlyIfItLosesSomething) {
  for (const auto& [text, revoked] : std::map<std::string, bool>{
           {absl::StrCat(kAbc, " acme write 1GiB"), false},
           {absl::StrCat(kAbc, " acme admin"), false},
           {absl::StrCat(kAbc, " acme read"), true},
           {absl::StrCat(kAbc, " other admin"), true},
           {"", true}}) {
    Tokens tokens;
    Give(tokens, absl::StrCat(kAbc, " acme write"));
    const Caller caller = tokens.Authenticate("Bearer abc").value();
    Give(tokens, text);
    EXPECT_EQ(caller.CheckCurrent().ok(), !revoked) << text;
    Give(tokens, "");
    EXPECT_FALSE(caller.CheckCurrent().ok()) << text;
  }
}

}  // namespace
}  // namespace tensord::auth
