#pragma once

#include <thread>

#include "service/http_server.h"

namespace allot::cli {

struct IdentityFiles {
  std::string certificate;
  std::string key;
  std::string clientCa;
};

// Reloads a server's certificate files whenever they change, until destroyed.
class IdentityReloader {
 public:
  // `current` is what `server` was started with.
  IdentityReloader(HttpServer& server, IdentityFiles files, ServerIdentity current);

 private:
  Result<void> reloadIdentity();

  HttpServer& server_;
  const IdentityFiles files_;
  ServerIdentity current_;
  std::jthread thread_;
};

}  // namespace allot::cli
