#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>
#include <simdjson.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <reproc++/drain.hpp>

#include "kube/client/credentials.h"

namespace allot::kube {
namespace {

constexpr size_t kMaxOutputBytes = size_t{1} << 20;

// reproc's own merge would keep both values of a variable, and getenv would return the inherited one.
std::map<std::string, std::string> mergeEnvironment(const ExecPlugin& plugin) {
  std::map<std::string, std::string> variables;
  const auto addVariable = [&](std::string_view entry) {
    variables.insert(std::pair<std::string, std::string>(absl::StrSplit(entry, absl::MaxSplits('=', 1))));
  };
  std::ranges::for_each(plugin.env, addVariable);
  for (char** entry = environ; *entry != nullptr; ++entry) addVariable(*entry);
  return variables;
}

// Like kubectl, searches this process's PATH. reproc would search the plugin's, which the kubeconfig can set.
std::string findExecutable(const std::string& command) {
  const char* searchPath = std::getenv("PATH");
  if (command.contains('/') || searchPath == nullptr) return command;
  for (const std::string_view directory : absl::StrSplit(searchPath, ':')) {
    const std::filesystem::path file = std::filesystem::path(directory) / command;
    std::error_code ignored;
    if (is_regular_file(file, ignored) && ::access(file.c_str(), X_OK) == 0) return file;
  }
  return command;
}

std::error_code startPlugin(const ExecPlugin& plugin, reproc::process& process) {
  std::vector<std::string> arguments = plugin.args;
  arguments.insert(arguments.begin(), findExecutable(plugin.command));
  reproc::options options;
  options.env = {reproc::env::empty, mergeEnvironment(plugin)};
  options.redirect.in.type = plugin.interactive ? reproc::redirect::parent : reproc::redirect::discard;
  options.redirect.err.type = reproc::redirect::parent;
  options.stop.first = {reproc::stop::wait, reproc::milliseconds(0)};  // The destructor must not block.
  // To reproc, a deadline of 0 means none.
  if (plugin.timeout) options.deadline = std::max(reproc::milliseconds(*plugin.timeout), reproc::milliseconds(1));
  return process.start(arguments, options);
}

std::expected<std::string, std::string> captureOutput(const ExecPlugin& plugin) {
  reproc::process process;
  if (const std::error_code error = startPlugin(plugin, process)) {
    return std::unexpected(absl::StrCat("cannot be started: ", error.message(), plugin.installHint.empty() ? "" : "\n",
                                        plugin.installHint));
  }
  std::string output;
  const auto appendOutput = [&](reproc::stream, const uint8_t* data, size_t size) {
    output.append(reinterpret_cast<const char*>(data), size);
    return output.size() > kMaxOutputBytes ? std::make_error_code(std::errc::file_too_large) : std::error_code();
  };
  std::error_code error;
  do {
    error = reproc::drain(process, appendOutput, reproc::sink::null);
  } while (error == std::errc::interrupted);
  if (error) std::ignore = process.kill();
  // reproc's wait would also wait for every descendant, such as the browser that a login starts.
  int status = 0;
  while (::waitpid(process.pid().first, &status, 0) < 0 && errno == EINTR) continue;

  if (error == std::errc::file_too_large) return std::unexpected("printed more than 1 MiB");
  if (error == std::errc::timed_out && plugin.timeout)
    return std::unexpected(absl::StrCat("did not finish in ", plugin.timeout->count(), " s"));
  if (error) return std::unexpected("has unreadable output: " + error.message());
  if (status == 0) return output;
  return std::unexpected(WIFEXITED(status) ? absl::StrCat("exited with code ", WEXITSTATUS(status))
                                           : absl::StrCat("was ended by signal ", WTERMSIG(status)));
}

std::expected<Credential, std::string> decodeCredential(const std::string& output, const ExecPlugin& plugin) {
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  if (parser.parse(output).get(root) != simdjson::SUCCESS) return std::unexpected("did not print JSON");
  const auto getString = [&](const char* pointer) {
    std::string_view value;
    return root.at_pointer(pointer).get(value) == simdjson::SUCCESS ? std::string(value) : std::string();
  };
  if (getString("/kind") != "ExecCredential" || getString("/apiVersion") != plugin.apiVersion)
    return std::unexpected("did not print an ExecCredential of version " + plugin.apiVersion);
  Credential credential{getString("/status/token"), getString("/status/clientCertificateData"),
                        getString("/status/clientKeyData")};
  if (credential.token.empty() && credential.certificatePem.empty())
    return std::unexpected("printed neither a token nor a client certificate");
  if (const auto timestamp = getString("/status/expirationTimestamp"); !timestamp.empty()) {
    absl::Time expiry;
    if (!absl::ParseTime(absl::RFC3339_full, timestamp, &expiry, nullptr))
      return std::unexpected("printed a malformed expirationTimestamp: " + timestamp);
    credential.refreshAt = absl::ToChronoTime(expiry);
  }
  return credential;
}

}  // namespace

std::expected<Credential, std::string> runExecPlugin(const ExecPlugin& plugin) {
  return captureOutput(plugin)
      .and_then([&](const std::string& output) { return decodeCredential(output, plugin); })
      .transform_error(
          [&](const std::string& reason) { return absl::StrCat("exec plugin ", plugin.command, " ", reason); });
}

}  // namespace allot::kube
