// Proxy environment variables and terminal input. No test here opens a connection.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <map>

#include "kube/client/config.h"
#include "kube/client/proxy_environment.h"
#include "sandbox/temp_directory.h"

namespace allot::kube {
namespace {

class ProxyVariables : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"}) {
      const char* value = std::getenv(name);
      saved_[name] = value == nullptr ? std::nullopt : std::optional<std::string>(value);
      ::unsetenv(name);
    }
  }
  void TearDown() override {
    for (const auto& [name, value] : saved_)
      value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
  }

 private:
  std::map<std::string, std::optional<std::string>> saved_;
};

TEST_F(ProxyVariables, SelectAProxyByTheServersScheme) {
  ::setenv("https_proxy", "lower.invalid:3128", 1);
  EXPECT_EQ(findEnvironmentProxy("https://api.invalid"), "http://lower.invalid:3128");
  EXPECT_EQ(findEnvironmentProxy("http://api.invalid"), "");
  ::setenv("HTTPS_PROXY", "http://upper.invalid", 1);
  EXPECT_EQ(findEnvironmentProxy("https://api.invalid"), "http://upper.invalid");
  for (const char* server : {"https://localhost:6443", "https://127.0.0.9", "https://[::1]:6443"}) {
    EXPECT_EQ(findEnvironmentProxy(server), "") << server;
  }
}

TEST_F(ProxyVariables, NoProxyExcludesDomainsAddressesAndNetworks) {
  ::setenv("HTTPS_PROXY", "http://proxy.invalid", 1);
  for (const auto& [noProxy, host, isDirect] : {std::tuple{"*", "api.invalid", true},
                                                {"other.invalid, API.invalid", "api.invalid", true},
                                                {"corp.invalid", "api.corp.invalid", true},
                                                {"corp.invalid", "mycorp.invalid", false},
                                                {".corp.invalid", "corp.invalid", false},
                                                {"*.corp.invalid", "api.corp.invalid", true},
                                                {"api.invalid:443", "api.invalid", true},
                                                {"api.invalid:443", "api.invalid:6443", false},
                                                {"10.96.0.0/12", "10.111.0.1", true},
                                                {"10.96.0.0/12", "10.112.0.1", false},
                                                {"10.0.0.0/99", "10.0.0.0", false},
                                                {"0.0.1", "10.0.0.1", false},
                                                {"fd00::/8", "[fd12::1]", true},
                                                {"fd00:0::1", "[fd00::1]:6443", true},
                                                {"[fd00::1]:6443", "[fd00::1]:6443", true}}) {
    ::setenv("NO_PROXY", noProxy, 1);
    EXPECT_EQ(findEnvironmentProxy(std::string("https://") + host).empty(), isDirect) << noProxy << " " << host;
  }
}

class ExecLogin : public testing::Test {
 protected:
  ~ExecLogin() override {
    ::dup2(savedInput_, STDIN_FILENO);
    ::close(savedInput_);
    ::close(terminal_);
  }

  static void redirectInput(const char* path) {
    const int input = ::open(path, O_RDWR | O_NOCTTY | O_CLOEXEC);
    ASSERT_EQ(::dup2(input, STDIN_FILENO), STDIN_FILENO);
    ::close(input);
  }
  void writeToTerminal(std::string_view text) const {
    ASSERT_EQ(::unlockpt(terminal_), 0);
    redirectInput(::ptsname(terminal_));
    ASSERT_EQ(::write(terminal_, text.data(), text.size()), std::ssize(text));
  }

  // Returns the error, if any. The plugin succeeds if the shell command `check` does.
  std::string logIn(const std::string& mode, const std::string& check, std::optional<std::chrono::seconds> timeout) {
    const std::string script = tempDirectory_.write(
        "login", check + R"( && echo '{"kind": "ExecCredential", "apiVersion": "v1", "status": {"token": "t"}}')");
    const std::string kubeconfig = tempDirectory_.write(
        "config",
        "{current-context: c, contexts: [{name: c, context: {cluster: k, user: u}}], clusters: [{name: k, cluster: "
        "{server: '127.0.0.1:1'}}], users: [{name: u, user: {exec: {apiVersion: v1, command: sh, interactiveMode: " +
            mode + ", args: ['" + script + "']}}}]}");
    return connect({.kubeconfig = kubeconfig, .execTimeout = timeout}).error_or("");
  }

 private:
  const int savedInput_ = ::dup(STDIN_FILENO);
  const int terminal_ = ::posix_openpt(O_RDWR | O_NOCTTY);
  sandbox::TempDirectory tempDirectory_;
};

// A timeout of 0 s ends every plugin that it applies to.
TEST_F(ExecLogin, ReadsFromTheTerminalWithoutATimeout) {
  const std::string check =
      R"(read code && [ "$code" = 123456 ] && echo "$KUBERNETES_EXEC_INFO" | grep -q '"interactive":true')";
  for (const char* mode : {"Always", "IfAvailable"}) {
    writeToTerminal("123456\n");
    EXPECT_EQ(logIn(mode, check, std::chrono::seconds(0)), "") << mode;
  }
  EXPECT_EQ(logIn("Never", "[ ! -t 0 ]", std::nullopt), "");
}

TEST_F(ExecLogin, AppliesExecTimeoutWithoutTerminal) {
  redirectInput("/dev/null");
  EXPECT_THAT(logIn("Always", "true", std::nullopt), testing::HasSubstr("no terminal"));
  EXPECT_THAT(logIn("IfAvailable", "exec tail -f /dev/null", std::chrono::seconds(0)),
              testing::HasSubstr("did not finish in 0 s"));
  EXPECT_EQ(logIn("IfAvailable", "true", ConnectOptions().execTimeout), "");
  EXPECT_FALSE(ConnectOptions().execTimeout.has_value());
}

}  // namespace
}  // namespace allot::kube
