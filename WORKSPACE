workspace(name = "polaris")

load("//tools/bazel:system.bzl", "system_libraries")

system_libraries(name = "system")

load("//tools/bazel:offline.bzl", "offline_repositories")

offline_repositories()
