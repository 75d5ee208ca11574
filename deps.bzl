"""For the WORKSPACE of a project that uses polaris. See docs/reference/install.md."""

load("//tools/bazel:offline.bzl", "offline_repositories")
load("//tools/bazel:system.bzl", "system_libraries")

def polaris_dependencies(name = "system", offline = False):
    """Declares what polaris needs.

    Args:
      name: of the repository for the machine's libraries. Another name needs a `repo_mapping` from "@system" to it.
      offline: whether to stand in for rules_cc and the other repositories that Bazel itself would download.
    """
    if native.existing_rule(name):
        fail(("there is a repository @%s already; pass name = \"polaris_system\", and give the polaris repository " +
              "repo_mapping = {\"@system\": \"@polaris_system\"}") % name)
    system_libraries(name = name)
    if offline:
        offline_repositories()
