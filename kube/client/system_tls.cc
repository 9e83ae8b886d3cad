#include "kube/client/system_tls.h"

#include <openssl/conf.h>
#include <openssl/err.h>
#include <openssl/provider.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <cstdlib>
#include <initializer_list>
#include <iostream>

namespace allot::kube {
namespace {

// The value of `variable`, else the first of `candidates` that is readable, else null.
const char* findSystemPath(const char* variable, std::initializer_list<const char*> candidates) {
  if (const char* value = std::getenv(variable); value != nullptr && *value != '\0') return value;
  for (const char* path : candidates) {
    if (::access(path, R_OK) == 0) return path;
  }
  return nullptr;
}

}  // namespace

void loadSystemTlsSettings() {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  const char* modules = findSystemPath(
      "OPENSSL_MODULES",
      {"/usr/lib/x86_64-linux-gnu/ossl-modules", "/usr/lib/aarch64-linux-gnu/ossl-modules", "/usr/lib64/ossl-modules"});
  OSSL_PROVIDER_set_default_search_path(nullptr, modules != nullptr ? modules : "/usr/lib/ossl-modules");

  const char* file = findSystemPath("OPENSSL_CONF", {"/etc/ssl/openssl.cnf", "/etc/pki/tls/openssl.cnf"});
  if (file == nullptr) return;
  // A distribution's file can have options that only its patched OpenSSL knows. The other options still apply.
  if (CONF_modules_load_file(file, nullptr, CONF_MFLAGS_DEFAULT_SECTION | CONF_MFLAGS_IGNORE_ERRORS) <= 0 &&
      std::getenv("OPENSSL_CONF") != nullptr) {
    std::cerr << "allot: warning: OPENSSL_CONF=" << file << " could not be fully applied\n";
  }
  ERR_clear_error();
}

void applySystemTlsSettings(ssl_ctx_st* context) {
  SSL_CTX_config(context, "system_default");
  ERR_clear_error();  // The section is optional.
}

void trustSystemRoots(ssl_ctx_st* context) {
  // Debian, Red Hat, SUSE and Alpine.
  const char* bundle =
      findSystemPath("SSL_CERT_FILE", {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                                       "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"});
  if (bundle != nullptr) SSL_CTX_load_verify_file(context, bundle);
  const char* directory = findSystemPath("SSL_CERT_DIR", {"/etc/ssl/certs", "/etc/pki/tls/certs"});
  if (directory != nullptr) SSL_CTX_load_verify_dir(context, directory);
  ERR_clear_error();
}

}  // namespace allot::kube
