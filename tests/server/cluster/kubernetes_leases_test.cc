// What is said to the API server, and what is made of its replies.

#include "server/cluster/kubernetes_leases.h"

#include <deque>
#include <map>

#include "absl/status/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tensord::cluster {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr char kLease[] = R"({
  "metadata": {
    "uid": "u", "resourceVersion": "7",
    "labels": {"server.tensord.io/a": "holder", "server.tensord.io/b": "spare"},
    "annotations": {"tensord.io/tenant": "team", "tensord.io/session": "shop",
                    "tensord.io/address": "a:1", "tensord.io/ticket": "t"}},
  "spec": {"holderIdentity": "a"}})";
constexpr char kAbsent[] = R"({"kind": "Status", "reason": "NotFound"})";

class KubernetesLeasesTest : public testing::Test {
 protected:
  std::deque<ApiReply> replies_;
  std::vector<ApiRequest> requests_;
  KubernetesLeases leases_{"prod", "ns", [this](const ApiRequest& request) {
                             requests_.push_back(request);
                             ApiReply reply = replies_.at(0);
                             replies_.pop_front();
                             return reply;
                           }};
};

TEST_F(KubernetesLeasesTest, NameIsAHashOfTenantAndSession) {
  replies_.assign(2, {404, kAbsent});
  EXPECT_TRUE(leases_.Read({"team", "shop"}).value().vacant());
  ABSL_EXPECT_OK(leases_.Read({"teams", "hop"}));
  // printf 4:teamshop | sha256sum
  EXPECT_EQ(requests_[0].path,
            "/apis/coordination.k8s.io/v1/namespaces/ns/leases/"
            "prod-5e021b5817ec5d8c285b7876475d1d74");
  EXPECT_NE(requests_[1].path, requests_[0].path);
}

TEST_F(KubernetesLeasesTest, EveryWriteIsConditionalOnWhatWasRead) {
  replies_ = {
      {200, kLease}, {409, "{}"}, {404, kAbsent}, {200, "{}"}, {201, kLease}};
  NameLease lease = leases_.Read({"team", "shop"}).value();
  EXPECT_EQ(lease.holder, (ServerAddress{"a", "a:1"}));
  EXPECT_EQ(lease.ticket, "t");
  EXPECT_THAT(lease.spares, ElementsAre("b"));
  const auto conditional = HasSubstr(R"("resourceVersion":"7","uid":"u")");

  EXPECT_TRUE(absl::IsAborted(leases_.Write(lease)));
  EXPECT_TRUE(absl::IsAborted(leases_.Write(lease)));
  EXPECT_THAT(requests_.back(),
              FieldsAre("PUT", requests_[0].path, conditional));
  lease.holder = {};
  lease.spares.clear();
  ABSL_EXPECT_OK(leases_.Write(lease));
  EXPECT_THAT(requests_.back(),
              FieldsAre("DELETE", requests_[0].path, conditional));
  lease.holder = {"c", "c:1"};
  ABSL_EXPECT_OK(leases_.Write(lease));
  EXPECT_THAT(requests_.back(),
              FieldsAre("POST", EndsWith("/leases"),
                        HasSubstr(R"("holderIdentity":"c")")));
  EXPECT_THAT(replies_, IsEmpty());
}

TEST_F(KubernetesLeasesTest, ListJoinsPages) {
  replies_ = {
      {200, absl::StrCat(R"({"metadata": {"continue": "x+y="}, "items": [)",
                         kLease, "]}")},
      {200, absl::StrCat(R"({"items": [)", kLease, "]}")}};
  const std::vector<NameLease> leases = leases_.List("a").value();
  ASSERT_THAT(leases, SizeIs(2));
  EXPECT_EQ(leases[1].session.name, "shop");
  EXPECT_THAT(requests_[1].path,
              AllOf(HasSubstr("%3Dprod%2Cserver%2Etensord%2Eio%2Fa&"),
                    EndsWith("continue=x%2By%3D")));
}

TEST_F(KubernetesLeasesTest, ServerIsGoneOnceNoPodExistsOrIsToCome) {
  replies_ = {{200, "{}"}};
  EXPECT_EQ(leases_.PresenceOf("prod-9").value(), Presence::kExists);
  EXPECT_EQ(requests_[0].path, "/api/v1/namespaces/ns/pods/prod-9");

  const ApiReply absent = {404, kAbsent};
  const ApiReply two_and_three = {
      200, R"({"spec": {"replicas": 2, "ordinals": {"start": 2}}})"};
  for (const auto& [server, expected] :
       std::map<std::string, Presence>{{"prod-1", Presence::kGone},
                                       {"prod-2", Presence::kExpected},
                                       {"prod-3", Presence::kExpected},
                                       {"prod-4", Presence::kGone},
                                       {"test-2", Presence::kGone}}) {
    replies_ = {absent, two_and_three};
    EXPECT_EQ(leases_.PresenceOf(server).value(), expected) << server;
  }
  replies_ = {absent, absent};
  EXPECT_EQ(leases_.PresenceOf("prod-0").value(), Presence::kGone);
}

TEST_F(KubernetesLeasesTest, StrangeReplyNeverMakesAServerLookGone) {
  for (const std::deque<ApiReply>& replies :
       std::vector<std::deque<ApiReply>>{{{404, "<html>"}},
                                         {{403, "{}"}},
                                         {{404, kAbsent}, {403, "{}"}},
                                         {{404, kAbsent}, {200, "{}"}}}) {
    replies_ = replies;
    EXPECT_TRUE(absl::IsUnavailable(leases_.PresenceOf("prod-0").status()));
  }
}

TEST_F(KubernetesLeasesTest, StrangeReplyNeverMakesANameLookFree) {
  for (const ApiReply& reply :
       std::vector<ApiReply>{{404, "<html>"},
                             {200, ""},
                             {200, "[]"},
                             {200, R"({"metadata": 1})"},
                             {429, "{}"},
                             {500, "\xFF"}}) {
    replies_ = {reply};
    EXPECT_TRUE(absl::IsUnavailable(leases_.Read({"a", "b"}).status()))
        << reply.body;
  }
  replies_ = {{403, R"({"message": "leases is forbidden"})"}};
  EXPECT_EQ(leases_.Read({"a", "b"}).status().message(),
            "HTTP 403: leases is forbidden");
}

}  // namespace
}  // namespace tensord::cluster
