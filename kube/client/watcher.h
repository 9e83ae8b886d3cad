#pragma once

#include <simdjson.h>

#include <functional>
#include <memory>
#include <string>

namespace allot::kube {

class Connection;

// All are optional, and all are called on the watcher's thread.
struct Handlers {
  // A full listing begins. It may begin again before it finishes; discard the items listed until then.
  std::function<void()> listStarted;
  // A listed item or a change. `object` is valid during the call only. Listed items may lack `kind`.
  std::function<void(bool deleted, simdjson::dom::element object)> object;
  // Follows each page of a listing, and each batch of changes that arrived together.
  std::function<void()> flush;
  // The listing is complete: every object that it omitted was deleted.
  std::function<void()> listFinished;
  // Follows listStarted, with the resourceVersion that the listing shows.
  std::function<void(std::string_view version)> listedAt;
};

// Mirrors one collection: lists it in pages, follows its changes, and lists again when its resourceVersion expires.
// Failures are logged and retried indefinitely.
class Watcher {
 public:
  using Handlers = kube::Handlers;

  // `path` may carry a query, such as a selector. A `limit` in it replaces the default page size.
  Watcher(std::shared_ptr<Connection> connection, std::string path, Handlers handlers);
  // Stops promptly. No handler runs once it has returned.
  ~Watcher();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace allot::kube
