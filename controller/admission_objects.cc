#include "controller/admission_objects.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/substitute.h>

#include <nlohmann/json.hpp>

#include "controller/webhook.h"
#include "kube/objects/encode.h"
#include "kube/objects/names.h"

namespace allot::controller {
namespace {

using nlohmann::json;

// CEL. A user who may create pods in kube-system can bypass quotas anyway: the DaemonSet controller, kubelets, admins.
constexpr std::string_view kIsTrustedUserExpression =
    "authorizer.group('').resource('pods').namespace('kube-system').check('create').allowed()";

// Mutating webhooks run in the order of their configurations' names. Policy engines add labels, so this sorts late.
constexpr std::string_view kLateConfigurationName = "zz-allot";

std::string makeExemptOwnerExpression(std::string_view pod) {
  return absl::Substitute("$0.metadata.?ownerReferences.orValue([]).exists(o, o.kind in ['DaemonSet', 'Node'])", pod);
}

// CEL. True if the update changes no allot.dev/ key of metadata.`field` that satisfies `keyPredicate`.
std::string makeKeysUnchangedExpression(std::string_view field, std::string_view keyPredicate) {
  return absl::Substitute(
      "[object, oldObject].all(pod, pod.metadata.?$0.orValue({}).all(key, !key.startsWith('allot.dev/') || !($1) || "
      "object.metadata.?$0[?key] == oldObject.metadata.?$0[?key]))",
      field, keyPredicate);
}

json makeRule(const json& operations, std::string_view resource) {
  return {{"apiGroups", {""}}, {"apiVersions", {"v1"}}, {"operations", operations}, {"resources", {resource}}};
}

json makeLabelRequirement(std::string_view key, bool exists) {
  return {{"key", key}, {"operator", exists ? "Exists" : "DoesNotExist"}};
}

json makeSelector(const json& requirement) { return {{"matchExpressions", json::array({requirement})}}; }

json makeNonSystemNamespaceRequirement(const AdmissionOptions& options) {
  return {
      {"key", "kubernetes.io/metadata.name"}, {"operator", "NotIn"}, {"values", {"kube-system", options.ownNamespace}}};
}

json makeClientConfig(const AdmissionOptions& options, std::string_view route) {
  const std::string path = absl::StrCat(options.token.empty() ? "" : "/", options.token, route);
  json config{{"caBundle", absl::Base64Escape(options.caPem)}};
  if (options.service.empty()) {
    config["url"] = absl::StrCat(options.url, path);
  } else {
    config["service"] = {
        {"namespace", options.ownNamespace}, {"name", options.service}, {"port", options.port}, {"path", path}};
  }
  return config;
}

// A pod opts in by its own label or its namespace's. Selectors cannot express OR, so there are two webhooks.
json makePodWebhook(const AdmissionOptions& options, std::string_view path, const json& rule, bool byNamespace) {
  json webhook{{"name", byNamespace ? "namespaces.allot.dev" : "pods.allot.dev"},
               {"clientConfig", makeClientConfig(options, path)},
               {"rules", json::array({rule})},
               {"namespaceSelector",
                {{"matchExpressions",
                  {makeNonSystemNamespaceRequirement(options), makeLabelRequirement(kube::kQueueLabel, byNamespace)}}}},
               {"failurePolicy", "Fail"},
               {"sideEffects", "NoneOnDryRun"},
               {"timeoutSeconds", 10},
               {"admissionReviewVersions", {"v1"}}};
  // An empty selector is applied too, so that an edit of it is reverted.
  webhook["objectSelector"] =
      byNamespace ? json::object() : makeSelector(makeLabelRequirement(kube::kQueueLabel, true));
  return webhook;
}

// A later mutating webhook can add the queue label to a pod that Allot's has not seen.
json makeVerifyingWebhook(const AdmissionOptions& options) {
  json webhook = makePodWebhook(options, Webhook::kVerifyPath, makeRule({"CREATE"}, "pods"), false);
  const std::string bypasses = absl::Substitute(
      "object.spec.schedulerName != '$0' || has(object.spec.nodeName) || "
      "object.metadata.?annotations[?'$1'].hasValue()",
      kube::kSchedulerName, kube::kChargedQueue);
  webhook.update({{"name", "bypass.allot.dev"},
                  {"namespaceSelector", makeSelector(makeNonSystemNamespaceRequirement(options))},
                  {"matchConditions", json::array({{{"name", "bypasses-allot"}, {"expression", bypasses}}})}});
  return webhook;
}

// It fails open, so that admins can act while Allot is down.
json makeConfigWebhook(const AdmissionOptions& options) {
  const json rule{{"apiGroups", {"allot.dev"}},
                  {"apiVersions", {"v1alpha1"}},
                  {"operations", {"CREATE", "UPDATE", "DELETE"}},
                  {"resources", {"queues", "nodelabels"}}};
  return {{"name", "configuration.allot.dev"},
          {"clientConfig", makeClientConfig(options, Webhook::kValidatePath)},
          {"rules", json::array({rule})},
          {"namespaceSelector", json::object()},
          {"objectSelector", json::object()},
          {"failurePolicy", "Ignore"},
          {"sideEffects", "None"},
          {"timeoutSeconds", 5},
          {"admissionReviewVersions", {"v1"}}};
}

json makeWebhookConfiguration(const AdmissionOptions& options, json webhooks) {
  // AKS would otherwise add selectors of its own after each write.
  json annotations{{"admissions.enforcer/disabled", "true"}};
  if (!options.tokenSeed.empty()) annotations[kTokenSeedAnnotation] = options.tokenSeed;
  return {{"metadata", {{"annotations", std::move(annotations)}}}, {"webhooks", std::move(webhooks)}};
}

json makeAdmissionPolicy(const AdmissionOptions& options) {
  const std::string accountingKeys = absl::StrCat("['", absl::StrJoin(kube::kAccountingAnnotations, "', '"), "']");
  const std::string optedIn = absl::Substitute(
      "(object.metadata.?labels[?'$0'].hasValue() || namespaceObject.metadata.?labels[?'$0'].hasValue())",
      kube::kQueueLabel);
  // When its namespace's label changes, a pod that has no label of its own is charged to the new queue.
  const std::string changesChargedQueue = absl::Substitute(
      "(key == '$0' && !object.metadata.?labels[?'$1'].hasValue() && "
      "[object, oldObject].all(it, it.metadata.?annotations[?key].hasValue()) && "
      "object.metadata.?annotations[?key] == namespaceObject.metadata.?labels[?'$1'])",
      kube::kChargedQueue, kube::kQueueLabel);
  const std::string isImmutable =
      absl::StrCat("!(key in ['", absl::StrJoin(kube::kMutableAnnotations, "', '"), "']) && !", changesChargedQueue);

  // The API server converts the pod again for each stage of a policy, so this first stage excludes most pods.
  const std::string matchExpression =
      absl::StrCat("object.metadata.?annotations.orValue({}).exists(key, key in ", accountingKeys, ") || ",
                   makeExemptOwnerExpression("object"), " || (oldObject != null && has(oldObject.spec.nodeName))");
  const auto makeValidation = [](const std::string& expression, std::string_view message) {
    return json{{"expression", expression}, {"message", message}, {"reason", "Forbidden"}};
  };
  return {
      {"spec",
       {{"failurePolicy", "Fail"},
        {"matchConstraints",
         {{"resourceRules", json::array({makeRule({"CREATE", "UPDATE"}, "pods")})},
          {"namespaceSelector", {{"matchExpressions", json::array({makeNonSystemNamespaceRequirement(options)})}}}}},
        {"matchConditions", json::array({{{"name", "worth-checking"}, {"expression", matchExpression}}})},
        {"validations",
         {makeValidation(
              absl::StrCat("oldObject == null ? ", accountingKeys,
                           ".all(key, !object.metadata.?annotations[?key].hasValue()) : ",
                           makeKeysUnchangedExpression(
                               "annotations", absl::StrCat("key in ", accountingKeys, " && !", changesChargedQueue))),
              Webhook::kForgedAnnotationsMessage),
          makeValidation(absl::StrCat("oldObject == null || oldObject.spec.?nodeName.orValue('') == '' || (",
                                      makeKeysUnchangedExpression("labels", "true"), " && ",
                                      makeKeysUnchangedExpression("annotations", isImmutable), ")"),
                         "allot.dev/ labels and annotations cannot change once a pod has a node"),
          makeValidation(
              absl::StrCat("!", makeExemptOwnerExpression("object"), " || (oldObject != null && ",
                           makeExemptOwnerExpression("oldObject"), ") || !", optedIn, " || ", kIsTrustedUserExpression),
              Webhook::kForgedOwnerMessage)}}}}};
}

AdmissionObject makeAdmissionObject(std::string_view kind, std::string_view plural, json body,
                                    std::string_view name = "allot") {
  body.update({{"apiVersion", "admissionregistration.k8s.io/v1"}, {"kind", kind}, {"metadata", {{"name", name}}}},
              true);
  return {absl::StrCat("/apis/admissionregistration.k8s.io/v1/", plural, "/", name), kube::serializeJson(body)};
}

AdmissionObject makePolicyBinding(std::string_view name, std::string_view policyName, const json& matchResources = {}) {
  json spec{{"policyName", policyName}, {"validationActions", {"Deny"}}};
  if (!matchResources.is_null()) spec["matchResources"] = matchResources;
  return makeAdmissionObject("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", {{"spec", spec}},
                             name);
}

}  // namespace

// Any CEL costs the API server a conversion of the whole pod, and a webhook's match condition is evaluated three times.
// So only selectors route a new pod to either the webhook or the policy.
std::vector<AdmissionObject> makeAdmissionObjects(const AdmissionOptions& options) {
  const json createRules = json::array({makeRule({"CREATE"}, "pods")});
  const json noQueue = makeSelector(makeLabelRequirement(kube::kQueueLabel, false));
  const json resizeRule = makeRule({"UPDATE"}, "pods/resize");
  const json validating = json::array({makePodWebhook(options, Webhook::kResizePath, resizeRule, true),
                                       makePodWebhook(options, Webhook::kResizePath, resizeRule, false),
                                       makeVerifyingWebhook(options), makeConfigWebhook(options)});
  const auto makeMutating = [&](bool byNamespace) {
    return makeWebhookConfiguration(
        options, json::array({makePodWebhook(options, Webhook::kCreatePath, createRules.front(), byNamespace)}));
  };

  return {
      makeAdmissionObject("ValidatingAdmissionPolicy", "validatingadmissionpolicies", makeAdmissionPolicy(options)),
      makePolicyBinding("allot-unqueued", "allot",
                        {{"resourceRules", createRules}, {"namespaceSelector", noQueue}, {"objectSelector", noQueue}}),
      makePolicyBinding("allot", "allot", {{"resourceRules", json::array({makeRule({"UPDATE"}, "pods")})}}),
      makeAdmissionObject("ValidatingWebhookConfiguration", "validatingwebhookconfigurations",
                          makeWebhookConfiguration(options, validating)),
      makeAdmissionObject("MutatingWebhookConfiguration", "mutatingwebhookconfigurations", makeMutating(true)),
      makeAdmissionObject("MutatingWebhookConfiguration", "mutatingwebhookconfigurations", makeMutating(false),
                          kLateConfigurationName),
  };
}

std::vector<AdmissionObject> makeFenceObjects(int64_t term) {
  constexpr std::string_view kName = "allot-leader";
  // The selector skips CEL evaluation for the leader's own writes and for those of other schedulers.
  const json otherTerm{{"key", kube::kTermLabel}, {"operator", "NotIn"}, {"values", {absl::StrCat(term)}}};
  // A later term passes, since its leader may write before every API server has loaded its policy.
  const json laterTermValidation{
      {"expression", absl::StrCat("int(object.metadata.labels['", kube::kTermLabel, "']) > ", term)},
      {"message", "another replica of Allot has taken over"},
      {"reason", "Forbidden"}};
  const json spec{
      {"failurePolicy", "Fail"},
      {"matchConstraints",
       {{"resourceRules", {makeRule({"CREATE"}, "pods/binding"), makeRule({"CREATE"}, "pods/eviction")}},
        {"objectSelector", {{"matchExpressions", {makeLabelRequirement(kube::kTermLabel, true), otherTerm}}}}}},
      {"validations", json::array({laterTermValidation})}};
  return {makeAdmissionObject("ValidatingAdmissionPolicy", "validatingadmissionpolicies", {{"spec", spec}}, kName),
          makePolicyBinding(kName, kName)};
}

}  // namespace allot::controller
