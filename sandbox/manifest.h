#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace allot::sandbox {

// One YAML document as JSON, such as yamlToJson("{cpu: 4}").
nlohmann::json yamlToJson(std::string_view text);

// A Kubernetes object under construction. Each setter returns a changed copy:
//   makePod("train", "cpu=4").inNamespace("vision").withLabelExpression("gpu && !spot").runFor("2s").replicate(10)
struct Manifest {
  nlohmann::json value;

  [[nodiscard]] std::string getName() const;

  [[nodiscard]] Manifest withName(const std::string& name) const;
  [[nodiscard]] Manifest inNamespace(const std::string& nameSpace) const;
  [[nodiscard]] Manifest withLabel(const std::string& key, const std::string& text) const;
  [[nodiscard]] Manifest withAnnotation(const std::string& key, const std::string& text) const;
  // Merge YAML into the whole object, or into its spec. Lists are replaced, and null removes a field.
  [[nodiscard]] Manifest withPatch(std::string_view patch) const;
  [[nodiscard]] Manifest withSpec(std::string_view patch) const;

  [[nodiscard]] Manifest withQueue(const std::string& name) const { return withLabel("allot.dev/queue", name); }
  [[nodiscard]] Manifest withLabelExpression(const std::string& expression) const {
    return withAnnotation("allot.dev/labels", expression);
  }
  [[nodiscard]] Manifest runFor(const std::string& duration) const;
  [[nodiscard]] Manifest stopAfter(const std::string& duration) const;
  // Sets spec.nodeName, which bypasses every scheduler.
  [[nodiscard]] Manifest onNode(const std::string& node) const;

  // Copies named NAME-0, NAME-1 and so on.
  [[nodiscard]] std::vector<Manifest> replicate(int count) const;
};

// Resources and labels are written "cpu=4,memory=8Gi" and "pool=gpu,zone=a".

// A ready node. Its pod capacity is 110 unless `resources` sets it.
Manifest makeNode(const std::string& name, std::string_view resources = "cpu=8,memory=32Gi",
                  std::string_view labels = {});
Manifest makeNodeLabel(const std::string& name, std::string_view matchLabels = {}, bool exclusive = true);
Manifest makeQueue(const std::string& name, std::string_view spec = "{}");
// A namespace, whose pods go to `queue` if that is given.
Manifest makeNamespace(const std::string& name, const std::string& queue = {});
// A pod for the scheduler "allot", in the namespace "default". It runs until it is deleted.
Manifest makePod(const std::string& name, std::string_view requests = "cpu=1");
// Both take their name and namespace from the pod.
Manifest makeJob(const Manifest& pod, int parallelism, int completions);
Manifest makeDeployment(const Manifest& pod, int replicas);
// Any other object, from its YAML.
Manifest parseManifest(std::string_view text);

// Every object in a YAML file, or in the *.yaml files of a directory, sorted by file name.
std::vector<Manifest> readManifests(const std::filesystem::path& path);

}  // namespace allot::sandbox
