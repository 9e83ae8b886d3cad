#pragma once

#include <memory>
#include <string>
#include <vector>

namespace allot::bench {

// A fake API server, for a cluster that is too large to create, or where the real one would add measurement noise.
// It serves list, watch and patch over TLS on loopback, and accepts any other write without storing it. Thread-safe.
class ReplayServer {
 public:
  struct Object {
    std::string name;
    std::string json;
  };

  ReplayServer();
  ~ReplayServer();

  // `plural`, such as "pods", identifies the collection. Object names must be unique across namespaces.
  void load(const std::string& plural, std::vector<Object> objects);
  // Sends a watch event, without storing the object.
  void sendWatchEvent(const std::string& plural, std::string_view type, std::string_view json);
  void applyMergePatch(const std::string& plural, const std::string& name, const std::string& patch);
  // Makes every watcher relist.
  void expireWatches();

  // Totals for the collection since startup.
  [[nodiscard]] int getWatchCount(const std::string& plural) const;
  [[nodiscard]] int getPatchCount(const std::string& plural) const;
  [[nodiscard]] std::string getUrl() const;
  [[nodiscard]] const std::string& getCertificatePem() const;
  [[nodiscard]] const std::string& getKeyPem() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace allot::bench
