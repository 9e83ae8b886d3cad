#include "sandbox/temp_directory.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <fstream>

#include "kube/client/config.h"
#include "sandbox/error.h"

namespace allot::sandbox {

TempDirectory::TempDirectory() {
  std::string name = std::filesystem::temp_directory_path() / "allot-sandbox-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), "cannot make " + name);
  directory_ = name;
  // The shell reads EOF when this process exits, even by SIGKILL. Terminating children may still create a file.
  const auto removeCommand = absl::StrCat("command -p rm -rf '", absl::StrReplaceAll(name, {{"'", "'\\''"}}), "'");
  const auto script =
      absl::StrCat("trap '' INT TERM HUP; read _; ", removeCommand, " 2>&- || { sleep 1; ", removeCommand, "; }");
  cleanupProcess_ = ::popen(script.c_str(), "we");  // NOLINT(bugprone-command-processor): the path is quoted.
  if (cleanupProcess_ == nullptr) throw std::system_error(errno, std::generic_category(), "cannot start sh");
}

TempDirectory::~TempDirectory() { ::pclose(cleanupProcess_); }

std::string TempDirectory::write(std::string_view name, std::string_view contents) const {
  std::string target = getPath(name);
  const std::string temporaryPath = target + ".new";
  std::filesystem::create_directories(std::filesystem::path(target).parent_path());
  if (!(std::ofstream(temporaryPath, std::ios::binary) << contents << std::flush))
    throw Error("cannot write " + temporaryPath);
  std::filesystem::rename(temporaryPath, target);
  return target;
}

std::string readText(const std::filesystem::path& path) { return kube::readFile(path).value_or(""); }

}  // namespace allot::sandbox
