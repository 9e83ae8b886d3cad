#include "kube/client/certificate.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <memory>

namespace allot::kube {
namespace {

template <typename T, auto release>
using Owned = std::unique_ptr<T, decltype([](T* pointer) { release(pointer); })>;
using Bio = Owned<BIO, BIO_free>;
using Certificate = Owned<X509, X509_free>;
using Names = Owned<GENERAL_NAMES, GENERAL_NAMES_free>;

constexpr long kClockSkewSeconds = 3600;
constexpr size_t kMaxCommonNameLength = 64;

std::unexpected<std::string> makeOpenSslError(const std::string& message) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return std::unexpected(reason == nullptr ? message : message + ": " + reason);
}

std::string getBioContents(const Bio& bio) {
  char* data = nullptr;
  const long size = BIO_get_mem_data(bio.get(), &data);
  return {data, static_cast<size_t>(size)};
}

bool addNames(X509* certificate, const std::vector<std::string>& names) {
  const Names list(GENERAL_NAMES_new());
  for (const auto& name : names) {
    const Owned<ASN1_OCTET_STRING, ASN1_OCTET_STRING_free> address(a2i_IPADDRESS(name.c_str()));
    GENERAL_NAME* entry = a2i_GENERAL_NAME(nullptr, nullptr, nullptr, address ? GEN_IPADD : GEN_DNS, name.c_str(), 0);
    if (entry == nullptr) return false;
    sk_GENERAL_NAME_push(list.get(), entry);
  }
  return X509_add1_ext_i2d(certificate, NID_subject_alt_name, list.get(), 0, X509V3_ADD_DEFAULT) == 1;
}

bool addExtension(X509* certificate, int id, const char* value) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, certificate, certificate, nullptr, nullptr, 0);
  const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(X509V3_EXT_conf_nid(nullptr, &context, id, value));
  return extension && X509_add_ext(certificate, extension.get(), -1) == 1;
}

bool setCertificateFields(X509* certificate, const std::string& commonName, std::chrono::seconds validity) {
  const Owned<BIGNUM, BN_free> serial(BN_new());
  X509_NAME* subject = X509_get_subject_name(certificate);
  return X509_set_version(certificate, X509_VERSION_3) == 1 &&
         BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
         BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) != nullptr &&
         X509_gmtime_adj(X509_getm_notBefore(certificate), -kClockSkewSeconds) != nullptr &&
         X509_gmtime_adj(X509_getm_notAfter(certificate), validity.count()) != nullptr &&
         X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_UTF8,
                                    reinterpret_cast<const unsigned char*>(commonName.c_str()), -1, -1, 0) == 1 &&
         X509_set_issuer_name(certificate, subject) == 1;
}

}  // namespace

std::expected<KeyPair, std::string> makeSelfSignedCertificate(const std::vector<std::string>& names,
                                                              std::chrono::seconds validity) {
  if (names.empty() || std::ranges::any_of(names, &std::string::empty))
    return std::unexpected("a certificate needs at least one name, and none may be empty");
  const Owned<EVP_PKEY, EVP_PKEY_free> key(EVP_EC_gen("P-256"));
  const Certificate owner(X509_new());
  X509* certificate = owner.get();
  const Bio certificateText(BIO_new(BIO_s_mem()));
  const Bio keyText(BIO_new(BIO_s_mem()));
  const bool succeeded = key && owner &&
                         setCertificateFields(certificate, names.front().substr(0, kMaxCommonNameLength), validity) &&
                         X509_set_pubkey(certificate, key.get()) == 1 && addNames(certificate, names) &&
                         addExtension(certificate, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
                         addExtension(certificate, NID_key_usage, "critical,digitalSignature,keyCertSign") &&
                         addExtension(certificate, NID_ext_key_usage, "serverAuth,clientAuth") &&
                         addExtension(certificate, NID_subject_key_identifier, "hash") &&
                         // Distinguishes certificates of the same name within one bundle.
                         addExtension(certificate, NID_authority_key_identifier, "keyid:always") &&
                         X509_sign(certificate, key.get(), EVP_sha256()) > 0 &&
                         PEM_write_bio_X509(certificateText.get(), certificate) == 1 &&
                         PEM_write_bio_PrivateKey(keyText.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) == 1;
  if (!succeeded) return makeOpenSslError("cannot make a certificate");
  return KeyPair{getBioContents(certificateText), getBioContents(keyText)};
}

std::expected<void, std::string> checkClientKeyPair(const KeyPair& pair) {
  const Bio certificateText(BIO_new_mem_buf(pair.certificatePem.c_str(), -1));
  const Bio keyText(BIO_new_mem_buf(pair.keyPem.c_str(), -1));
  const auto refusePassword = [](char*, int, int, void*) { return -1; };  // OpenSSL would prompt on the terminal.
  const Certificate certificate(PEM_read_bio_X509(certificateText.get(), nullptr, refusePassword, nullptr));
  const Owned<EVP_PKEY, EVP_PKEY_free> key(PEM_read_bio_PrivateKey(keyText.get(), nullptr, refusePassword, nullptr));
  if (certificate && key && X509_check_private_key(certificate.get(), key.get()) == 1) return {};
  return makeOpenSslError("the client certificate and key are not a matching, unencrypted PEM pair");
}

std::expected<CertificateInfo, std::string> readCertificate(std::string_view pem) {
  const Bio in(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  const Certificate certificate(in ? PEM_read_bio_X509(in.get(), nullptr, nullptr, nullptr) : nullptr);
  std::tm expiry{};
  if (!certificate || ASN1_TIME_to_tm(X509_get0_notAfter(certificate.get()), &expiry) != 1)
    return makeOpenSslError("not a PEM certificate");
  // Some issuers write the year 9999 for "never", which the clock cannot represent.
  using Clock = std::chrono::system_clock;
  CertificateInfo info{Clock::from_time_t(std::min(::timegm(&expiry), Clock::to_time_t(Clock::time_point::max())))};

  const Names names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate.get(), NID_subject_alt_name, nullptr, nullptr)));
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    int type = 0;
    const auto* value =
        static_cast<ASN1_STRING*>(GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names.get(), i), &type));
    if (type != GEN_DNS && type != GEN_IPADD) continue;
    const auto* bytes = reinterpret_cast<const char*>(ASN1_STRING_get0_data(value));
    const auto size = static_cast<size_t>(ASN1_STRING_length(value));
    std::array<char, INET6_ADDRSTRLEN> address{};
    if (type == GEN_DNS)
      info.names.emplace_back(bytes, size);
    else if (size == 4 || size == 16)
      info.names.emplace_back(::inet_ntop(size == 4 ? AF_INET : AF_INET6, bytes, address.data(), address.size()));
  }
  return info;
}

}  // namespace allot::kube
