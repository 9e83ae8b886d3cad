#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace allot::sandbox {

// The program's name or path, then its arguments.
using Command = std::vector<std::string>;

struct Redirects {
  std::string output;  // Appended to.
  std::string errors;  // Empty: the same as `output`.
  std::string input = "/dev/null";
};

// A child process. It is killed when this object or this process ends, even by SIGKILL.
class Process {
 public:
  Process(const Command& command, const Redirects& files);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  [[nodiscard]] pid_t getPid() const { return pid_; }
  [[nodiscard]] bool isRunning();
  void signal(int number);
  // The exit code, or 128 plus the signal that ended it. nullopt if it still runs after `timeout`.
  std::optional<int> wait(std::chrono::milliseconds timeout = std::chrono::seconds(60));
  // Sends SIGTERM, then SIGKILL after `gracePeriod`. Returns the exit code, as wait() does.
  int stop(std::chrono::milliseconds gracePeriod = std::chrono::seconds(10));
  // Throws with the end of the log if the process exits first, or `timeout` expires.
  void waitUntilReady(const std::function<bool()>& ready,
                      std::chrono::milliseconds timeout = std::chrono::seconds(120));

  // All three are zero once it has been waited for.
  [[nodiscard]] std::chrono::duration<double> getCpuTime() const;
  [[nodiscard]] int64_t getResidentBytes() const;
  [[nodiscard]] int64_t getPeakResidentBytes() const;

 private:
  [[nodiscard]] int64_t readStatField(size_t number) const;

  std::string name_;
  std::string logPath_;
  pid_t pid_ = 0;
  std::optional<int> exitCode_;
};

struct CommandResult {
  int exitCode = 0;
  std::string out;
  std::string err;
};

// Runs `command` to completion.
CommandResult run(const Command& command, std::string_view input = {});

// The path of a program that was built beside the running one, or in the directory $ALLOT_SANITIZED if it exists there.
std::string getProgramPath(std::string_view name);

// The last lines of a file.
std::string readLastLines(const std::string& path, size_t lineCount = 30);

}  // namespace allot::sandbox
