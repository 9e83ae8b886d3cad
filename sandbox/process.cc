#include "sandbox/process.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "sandbox/error.h"
#include "sandbox/temp_directory.h"
#include "sandbox/wait.h"

namespace allot::sandbox {
namespace {

std::string findExecutable(const std::string& program) {
  if (program.contains('/')) {
    if (::access(program.c_str(), X_OK) != 0) throw Error(program + " does not exist or cannot be run");
    return program;
  }
  const char* path = std::getenv("PATH");
  for (const std::string_view directory : absl::StrSplit(path == nullptr ? "" : path, ':', absl::SkipEmpty()))
    if (auto file = absl::StrCat(directory, "/", program); ::access(file.c_str(), X_OK) == 0) return file;
  throw Error(program + " is not on PATH. Run this through ./dev, or add .env/bin to PATH.");
}

// Runs between fork and exec, where only async-signal-safe calls are allowed.
[[noreturn]] void execChild(pid_t parent, char* const* args, const Redirects& files) {
  if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent) ::_exit(127);
  ::setpgid(0, 0);  // Ctrl-C then reaches only the parent, which stops its children in order.
  sigset_t emptyMask;
  sigemptyset(&emptyMask);
  ::sigprocmask(SIG_SETMASK, &emptyMask, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  const auto redirect = [](const std::string& file, int flags, int stream) {
    const int descriptor = ::open(file.c_str(), flags | O_CLOEXEC, 0600);
    if (descriptor < 0 || ::dup2(descriptor, stream) < 0) ::_exit(127);
  };
  redirect(files.input, O_RDONLY, STDIN_FILENO);
  redirect(files.output, O_WRONLY | O_CREAT | O_APPEND, STDOUT_FILENO);
  redirect(files.errors.empty() ? files.output : files.errors, O_WRONLY | O_CREAT | O_APPEND, STDERR_FILENO);
  ::execv(args[0], args);
  ::_exit(127);
}

pid_t spawn(Command command, const Redirects& files) {
  command.at(0) = findExecutable(command.at(0));
  std::vector<char*> args;
  args.reserve(command.size() + 1);
  for (auto& arg : command) args.push_back(arg.data());
  args.push_back(nullptr);

  // PR_SET_PDEATHSIG fires when the forking thread ends, so each child gets a thread that lives as long as it does.
  std::promise<pid_t> promise;
  auto forked = promise.get_future();
  std::thread([&args, &files, promise = std::move(promise)]() mutable {
    const pid_t parent = ::getpid();
    const pid_t pid = ::fork();
    if (pid == 0) execChild(parent, args.data(), files);
    promise.set_value(pid);
    siginfo_t info{};
    while (pid > 0 && ::waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOWAIT) != 0 && errno == EINTR)
      continue;
  }).detach();
  const pid_t pid = forked.get();
  if (pid < 0) throw Error("cannot fork to run " + command.front());
  return pid;
}

}  // namespace

Process::Process(const Command& command, const Redirects& files)
    : name_(command.at(0)), logPath_(files.output), pid_(spawn(command, files)) {}

Process::~Process() {
  signal(SIGKILL);
  wait();
}

bool Process::isRunning() {
  int status = 0;
  if (!exitCode_ && ::waitpid(pid_, &status, WNOHANG) == pid_)
    exitCode_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return !exitCode_;
}

void Process::signal(int number) {
  if (isRunning()) ::kill(pid_, number);
}

std::optional<int> Process::wait(std::chrono::milliseconds timeout) {
  return waitUntil([&] { return !isRunning(); }, timeout) ? exitCode_ : std::nullopt;
}

int Process::stop(std::chrono::milliseconds gracePeriod) {
  signal(SIGTERM);
  if (!wait(gracePeriod)) signal(SIGKILL);
  return wait().value_or(128 + SIGKILL);
}

void Process::waitUntilReady(const std::function<bool()>& ready, std::chrono::milliseconds timeout) {
  const bool finished = waitUntil([&] { return !isRunning() || ready(); }, timeout);
  if (exitCode_) throw Error(absl::StrCat(name_, " exited with code ", *exitCode_, ":\n", readLastLines(logPath_)));
  if (!finished)
    throw Error(absl::StrCat(name_, " was not ready in ", timeout.count() / 1000, " s:\n", readLastLines(logPath_)));
}

// Numbered as in proc_pid_stat(5). The second field is a name, which may contain spaces.
int64_t Process::readStatField(size_t number) const {
  const std::string stat = exitCode_ ? "" : readText(absl::StrCat("/proc/", pid_, "/stat"));
  if (stat.empty()) return 0;
  const std::vector<std::string> fields = absl::StrSplit(stat.substr(stat.rfind(')') + 2), ' ');
  return std::stoll(fields.at(number - 3));
}

std::chrono::duration<double> Process::getCpuTime() const {
  const auto ticks = static_cast<double>(readStatField(14) + readStatField(15));
  return std::chrono::duration<double>(ticks / static_cast<double>(::sysconf(_SC_CLK_TCK)));
}

int64_t Process::getResidentBytes() const { return readStatField(24) * ::sysconf(_SC_PAGESIZE); }

int64_t Process::getPeakResidentBytes() const {
  constexpr std::string_view kField = "VmHWM:";
  const std::string status = exitCode_ ? "" : readText(absl::StrCat("/proc/", pid_, "/status"));
  const size_t offset = status.find(kField);
  return offset == std::string::npos ? 0 : std::stoll(status.substr(offset + kField.size())) * 1024;
}

CommandResult run(const Command& command, std::string_view input) {
  const TempDirectory tempDirectory;
  Process process(command,
                  {tempDirectory.getPath("out"), tempDirectory.getPath("err"), tempDirectory.write("in", input)});
  const auto exitCode = process.wait(std::chrono::minutes(2));
  if (!exitCode)
    throw Error(
        absl::StrCat(absl::StrJoin(command, " "), " did not finish:\n", readLastLines(tempDirectory.getPath("err"))));
  return {*exitCode, readText(tempDirectory.getPath("out")), readText(tempDirectory.getPath("err"))};
}

std::string getProgramPath(std::string_view name) {
  if (const char* directory = std::getenv("ALLOT_SANITIZED")) {
    if (const auto program = std::filesystem::absolute(directory) / name; exists(program)) return program;
  }
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

std::string readLastLines(const std::string& path, size_t lineCount) {
  const std::string text = readText(path);
  const std::vector<std::string_view> allLines = absl::StrSplit(text, '\n', absl::SkipEmpty());
  return absl::StrJoin(allLines.end() - static_cast<ptrdiff_t>(std::min(lineCount, allLines.size())), allLines.end(),
                       "\n");
}

}  // namespace allot::sandbox
