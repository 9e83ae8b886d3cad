#pragma once

// The bundled OpenSSL has the build machine's directories compiled in. These functions use the system's instead.

struct ssl_ctx_st;

namespace allot::kube {

// Loads $OPENSSL_CONF, or else the system's openssl.cnf. It must precede every other use of OpenSSL.
void loadSystemTlsSettings();

// Applies the loaded system_default section to `context` again, since libcurl overwrites its protocol versions.
void applySystemTlsSettings(ssl_ctx_st* context);

// Adds the roots in $SSL_CERT_FILE and $SSL_CERT_DIR to `context`, or the system's for a variable that is not set.
void trustSystemRoots(ssl_ctx_st* context);

}  // namespace allot::kube
