#include <gmock/gmock.h>

#include <map>

#include "kube/client/certificate.h"
#include "kube/client/config.h"
#include "sandbox/temp_directory.h"

namespace allot::kube {
namespace {

using testing::HasSubstr;

// None of these tests opens a connection.
class Kubeconfig : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "HOME"}) {
      const char* value = std::getenv(name);
      saved_[name] = value == nullptr ? std::nullopt : std::optional<std::string>(value);
      ::unsetenv(name);
    }
    ::setenv("HOME", tempDirectory_.getPath("home").c_str(), 1);
  }

  void TearDown() override {
    for (const auto& [name, value] : saved_)
      value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
  }

  std::string writeKubeconfig(const std::string& name, const std::string& cluster, const std::string& user) {
    return tempDirectory_.write(name, "current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n" +
                                          ("clusters: [{name: k, cluster: {" + cluster + "}}]\n") +
                                          ("users: [{name: u, user: {" + user + "}}]\n"));
  }

  std::string getConnectError(const std::string& user, const std::string& cluster = "server: 'https://127.0.0.1:1'") {
    return connect({.kubeconfig = writeKubeconfig("config", cluster, user)}).error_or("");
  }

  sandbox::TempDirectory tempDirectory_;
  std::map<std::string, std::optional<std::string>> saved_;
};

TEST_F(Kubeconfig, MergesFilesWithFirstDefinitionTakingPrecedence) {
  const auto first = tempDirectory_.write("a/config", R"(
    current-context: mine
    contexts: [{name: mine, context: {cluster: k, user: u, namespace: team}}]
    users: [{name: u, user: {tokenFile: token}}])");
  const auto second = writeKubeconfig("b/config", "server: 'https://127.0.0.1:2'", "token: loses");
  ::setenv("KUBECONFIG", (first + ":" + tempDirectory_.getPath("missing") + ":" + second).c_str(), 1);
  const Config config = loadConfig({}).value();
  EXPECT_EQ(config.server, "https://127.0.0.1:2");
  EXPECT_EQ(config.defaultNamespace, "team");
  EXPECT_EQ(config.identity.token, "");
  EXPECT_EQ(config.identity.tokenFile, tempDirectory_.getPath("a/token"));
  EXPECT_EQ(loadConfig({.context = "c"}).value().defaultNamespace, "default");
  EXPECT_THAT(loadConfig({.context = "typo"}).error(), HasSubstr("no context \"typo\" (it has: c, mine)"));
}

TEST_F(Kubeconfig, PrecedenceIsFlagVariableServiceAccountHome) {
  ConnectOptions options{.serviceAccountDirectory = tempDirectory_.getPath("account")};
  EXPECT_THAT(connect(options).error(), HasSubstr("no cluster is configured"));
  writeKubeconfig("home/.kube/config", "server: '127.0.0.1:1'", "");
  EXPECT_EQ(getServerUrl(*connect(options).value()), "https://127.0.0.1:1");

  ::setenv("KUBERNETES_SERVICE_HOST", "::1", 1);
  ::setenv("KUBERNETES_SERVICE_PORT", "2", 1);
  tempDirectory_.write("account/token", "secret");
  tempDirectory_.write("account/namespace", "allot-system\n");
  tempDirectory_.write("account/ca.crt", makeSelfSignedCertificate({"ca"}, std::chrono::hours(1))->certificatePem);
  EXPECT_EQ(getServerUrl(*connect(options).value()), "https://[::1]:2");
  EXPECT_EQ(getDefaultNamespace(*connect(options).value()), "allot-system");

  ::setenv("KUBECONFIG", writeKubeconfig("variable", "server: 'https://127.0.0.1:3'", "").c_str(), 1);
  EXPECT_EQ(getServerUrl(*connect(options).value()), "https://127.0.0.1:3");
  options.kubeconfig = writeKubeconfig("flag", "server: 'https://127.0.0.1:4'", "");
  EXPECT_EQ(getServerUrl(*connect(options).value()), "https://127.0.0.1:4");
}

TEST_F(Kubeconfig, RejectsUnsupportedAuthenticationAndProxyFields) {
  EXPECT_THAT(getConnectError("as: root"), HasSubstr("user \"u\": as is not supported"));
  EXPECT_THAT(getConnectError("auth-provider: {name: oidc}"), HasSubstr("auth-provider is not supported"));
  EXPECT_THAT(getConnectError("username: a, password: b"), HasSubstr("username is not supported"));
  EXPECT_THAT(getConnectError("", "server: localhost, proxy-url: 'socks5://127.0.0.1:1'"),
              HasSubstr("socks5 proxies are not supported"));
  EXPECT_EQ(getConnectError("as: '', as-user-extra: null, as-groups: []"), "");
}

TEST_F(Kubeconfig, ReportsInvalidFields) {
  EXPECT_THAT(connect({.kubeconfig = tempDirectory_.getPath("absent")}).error(), HasSubstr("absent: No such file"));
  EXPECT_THAT(connect({.kubeconfig = tempDirectory_.write("text", "hello")}).error(), HasSubstr("not a YAML mapping"));
  EXPECT_THAT(connect({.kubeconfig = tempDirectory_.write("list", "users: 3")}).error(),
              HasSubstr("users must be of type"));
  EXPECT_THAT(getConnectError("", ""), HasSubstr("it has no server"));
  EXPECT_THAT(getConnectError("", "server: 'https://localhost:port'"), HasSubstr("is not a URL"));
  EXPECT_THAT(getConnectError("", "server: localhost, certificate-authority-data: '%%%'"), HasSubstr("is not base64"));
  EXPECT_THAT(getConnectError("", "server: localhost, certificate-authority-data: aGk="),
              HasSubstr("no PEM certificate"));
  EXPECT_THAT(getConnectError("", "server: localhost, tls-server-name: a/b"), HasSubstr("is not a valid server name"));
  EXPECT_THAT(getConnectError("tokenFile: gone"), HasSubstr("gone: No such file"));
  EXPECT_THAT(getConnectError("client-key-data: aGk="), HasSubstr("must be set together"));
  tempDirectory_.write("one.crt", makeSelfSignedCertificate({"one"}, std::chrono::hours(1))->certificatePem);
  tempDirectory_.write("two.key", makeSelfSignedCertificate({"two"}, std::chrono::hours(1))->keyPem);
  EXPECT_THAT(getConnectError("client-certificate: one.crt, client-key: two.key"), HasSubstr("not a matching"));
}

TEST_F(Kubeconfig, ReportsExecPluginFailures) {
  const auto getPluginError = [&](const std::string& fields) {
    return getConnectError("exec: {apiVersion: v1, " + fields + "}");
  };
  EXPECT_THAT(getPluginError("command: ./absent, installHint: Install it"),
              HasSubstr("No such file or directory\nInstall it"));
  EXPECT_THAT(getPluginError("command: sh, args: [-c, exit 3]"), HasSubstr("exec plugin sh exited with code 3"));
  EXPECT_THAT(getPluginError("command: sh, args: [-c, kill -9 $$]"), HasSubstr("was ended by signal 9"));
  EXPECT_THAT(getPluginError("command: echo, args: [hello]"), HasSubstr("did not print JSON"));
  EXPECT_THAT(getPluginError("command: echo, args: ['{}']"), HasSubstr("did not print an ExecCredential"));
  EXPECT_THAT(getPluginError("command: 'yes'"), HasSubstr("printed more than"));
}

TEST_F(Kubeconfig, ExecEnvOverridesInheritedVariablesButNotCommandLookup) {
  const std::string variables = "env: [{name: HOME, value: a=b}, {name: PATH, value: /nonexistent}]";
  EXPECT_THAT(getConnectError("exec: {apiVersion: v1, command: sh, args: [-c, '[ $HOME = a=b ] && exit 7'], " +
                              variables + "}"),
              HasSubstr("exited with code 7"));
}

// The descendant runs until the fixture removes the script, or for 20 s.
TEST_F(Kubeconfig, ExecPluginDoesNotWaitForDescendants) {
  const std::string script = tempDirectory_.write(
      "login", R"(timeout 20 sh -c 'while [ -e "$0" ]; do sleep 0.1; done' "$0" >/dev/null 2>&1 &)");
  const auto start = std::chrono::steady_clock::now();
  EXPECT_THAT(getConnectError("exec: {apiVersion: v1, command: sh, args: ['" + script + "']}"),
              HasSubstr("did not print JSON"));
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(10));
}

}  // namespace
}  // namespace allot::kube
