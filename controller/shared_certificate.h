#pragma once

#include "core/base/text.h"
#include "kube/client/api.h"
#include "kube/client/certificate.h"

namespace allot::controller {

struct SharedCertificate {
  kube::KeyPair pair;
  std::string bundlePem;  // this certificate and the previous one, which another replica may still serve
};

// Returns the certificate in `secret`, after replacing one that is missing, not for `host` or past half of `validity`.
// Replicas that race all get the certificate that was written first.
Result<SharedCertificate> ensureSharedCertificate(kube::Api& api, std::string_view namespaceName,
                                                  std::string_view secret, const std::string& host, Duration validity);

}  // namespace allot::controller
