#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "kube/client/certificate.h"
#include "kube/client/http.h"
#include "kube/client/yaml.h"

namespace allot::kube {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Yaml, KeepsTypesAndSkipsEmptyDocuments) {
  const auto documents = parseYaml("---\n---\n{a: 1, b: '1', c: 0.5, d: true, e: 25%, f: null, g: 1Gi}\n---\n[x]\n");
  ASSERT_EQ(documents.value().size(), 2);
  EXPECT_EQ(documents->at(0), R"({"a":1, "b":"1", "c":0.5, "d":true, "e":"25%", "f":null, "g":"1Gi"})"_json);
  EXPECT_EQ(documents->at(1), R"(["x"])"_json);
}

TEST(Yaml, FollowsAliasesAndMergeKeys) {
  const auto documents = parseYaml("a: &base {x: 1, z: 2}\nb: {z: 3, <<: *base}");
  EXPECT_EQ(documents.value().at(0).at("b"), R"({"x":1, "z":3})"_json);
}

TEST(Yaml, ReportsLineNumberOfError) {
  EXPECT_THAT(parseYaml("a: 1\nb: [").error(), HasSubstr("line "));
  EXPECT_EQ(parseYaml("a: 1\na: 2").error(), "line 2: duplicate key \"a\"");
  EXPECT_THAT(parseYaml("&loop [*loop]").error(), HasSubstr("too deeply nested"));
  EXPECT_EQ(parseYaml(",").error(), "line 1: a document cannot begin here");
}

TEST(Yaml, RoundTripsValues) {
  const json value = R"({"strings": ["true", "on", "10", "", "a: b", "*", "two\nlines", "null", "plain"],
                         "numbers": [1, -2.5], "empty": {"map": {}, "list": []}, "none": null, "flag": false})"_json;
  EXPECT_THAT(parseYaml(toYaml(value)).value(), ElementsAre(value));
  EXPECT_EQ(toYaml(nlohmann::ordered_json{{"kind", "Pod"}, {"a", "no"}}), "kind: Pod\na: \"no\"\n");
}

TEST(Certificate, HasRequestedNamesAndValidity) {
  const std::vector<std::string> names{std::string(60, 'a') + ".allot.svc", "127.0.0.1", "::1"};
  const auto expiry = std::chrono::system_clock::now() + std::chrono::days(30);
  const auto info = readCertificate(makeSelfSignedCertificate(names, std::chrono::days(30)).value().certificatePem);
  EXPECT_EQ(info.value().names, names);
  EXPECT_LT(std::chrono::abs(info->notAfter - expiry), std::chrono::minutes(1));
}

TEST(Certificate, RejectsInvalidInput) {
  EXPECT_FALSE(makeSelfSignedCertificate({}, std::chrono::days(1)));
  EXPECT_THAT(readCertificate("garbage").error(), HasSubstr("not a PEM certificate"));
  EXPECT_FALSE(readCertificate({}));
}

TEST(Url, EscapesAndJoins) {
  EXPECT_EQ(urlEscape("a+b && !c/é-_.~"), "a%2Bb%20%26%26%20%21c%2F%C3%A9-_.~");
  EXPECT_EQ(withQuery(withQuery("/p", "a=1"), "b=2"), "/p?a=1&b=2");
}

}  // namespace
}  // namespace allot::kube
