#pragma once

#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

namespace allot::sandbox {

// A private temporary directory. It is removed even if this process is killed.
class TempDirectory {
 public:
  TempDirectory();
  ~TempDirectory();
  TempDirectory(const TempDirectory&) = delete;
  TempDirectory& operator=(const TempDirectory&) = delete;

  [[nodiscard]] std::string getPath(std::string_view name = {}) const { return directory_ / name; }

  // Replaces the file atomically, and returns its path.
  std::string write(std::string_view name, std::string_view contents) const;

 private:
  std::filesystem::path directory_;
  FILE* cleanupProcess_ = nullptr;
};

// The file's contents, or an empty string if it cannot be read.
std::string readText(const std::filesystem::path& path);

}  // namespace allot::sandbox
