#pragma once

// Seeded mutation of valid input. ALLOT_SEED sets the seed, and ALLOT_FUZZ_ROUNDS multiplies the number of inputs.

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <string>
#include <vector>

namespace allot {

inline uint64_t readEnvironmentInteger(const char* name, uint64_t defaultValue) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : defaultValue;
}

class Fuzzer : public testing::Test {
 protected:
  using StringList = std::vector<std::string>;

  Fuzzer() {
    std::signal(SIGABRT, printInput);
    std::signal(SIGALRM, [](int) { std::abort(); });
  }
  ~Fuzzer() override { ::alarm(0); }

  // Records the input for the failure report. Aborts the program if the input takes more than 60 seconds.
  static const std::string& recordInput(std::string text) {
    ::alarm(60);
    return input_ = std::move(text);
  }

  size_t randomBelow(size_t count) { return random_() % count; }
  bool randomOneIn(size_t count) { return randomBelow(count) == 0; }
  const auto& pickRandom(const auto& items) { return items[randomBelow(items.size())]; }
  static uint64_t scaleByRounds(uint64_t inputCount) {
    return inputCount * readEnvironmentInteger("ALLOT_FUZZ_ROUNDS", 1);
  }

  // Applies a few random edits, some of which splice in substrings of `corpus`.
  std::string mutateText(std::string text, const StringList& corpus) {
    static const StringList kBoundaryValues{"0",
                                            "-1",
                                            "2147483648",
                                            "9223372036854775807",
                                            "18446744073709551616",
                                            "e999",
                                            ".",
                                            "%",
                                            "inf",
                                            " ",
                                            "\n",
                                            "\"",
                                            "\\",
                                            "\xff",
                                            "\xc3\xa9",
                                            std::string(1, '\0')};
    do {
      const size_t at = randomBelow(text.size() + 1);
      const std::string part = text.substr(at, 1 + randomBelow(8));
      const std::string& other = pickRandom(corpus);
      switch (randomBelow(6)) {
        case 0:
          text.erase(at, part.size());
          break;
        case 1:
          text.replace(at, randomBelow(2), 1,
                       static_cast<char>(randomOneIn(2) ? '0' + randomBelow(10) : randomBelow(128)));
          break;
        case 2:
          text.replace(at, randomBelow(4), pickRandom(kBoundaryValues));
          break;
        case 3:
          for (size_t times = randomOneIn(50) ? 1500 : 1 + randomBelow(3); times > 0; --times) text.insert(at, part);
          break;
        default:
          text.insert(at, other.substr(randomBelow(other.size() + 1), 1 + randomBelow(16)));
      }
    } while (randomOneIn(2));
    return text;
  }

  // `accepts` parses an input and checks the result. Accepted inputs become seeds, so that mutations accumulate.
  void fuzz(StringList seeds, uint64_t inputCount, const std::function<bool(const std::string&)>& accepts) {
    constexpr size_t kMaxSeeds = 200;
    const size_t initialSeedCount = seeds.size();
    for (const std::string& seed : seeds) ASSERT_TRUE(accepts(recordInput(seed))) << seed;
    uint64_t accepted = 0;
    for (uint64_t i = 0; i < scaleByRounds(inputCount) && !HasFailure(); ++i) {
      const std::string input = recordInput(mutateText(pickRandom(seeds), seeds));
      if (!accepts(input)) continue;
      ++accepted;
      if (input.size() > 2 * seeds.front().size() + 100) continue;
      (seeds.size() < kMaxSeeds ? seeds.emplace_back()
                                : seeds[initialSeedCount + randomBelow(kMaxSeeds - initialSeedCount)]) = input;
    }
    EXPECT_GT(accepted, 0);
    EXPECT_LT(accepted, scaleByRounds(inputCount));
  }

  void TearDown() override {
    if (HasFailure()) ADD_FAILURE() << "ALLOT_SEED=" << seed_ << ", last input: " << input_;
  }

 private:
  static void printInput(int signal) {
    std::ignore = ::write(STDERR_FILENO, input_.data(), input_.size());
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  static inline std::string input_;
  const uint64_t seed_ = readEnvironmentInteger("ALLOT_SEED", 1);
  std::mt19937_64 random_{seed_};
};

}  // namespace allot
