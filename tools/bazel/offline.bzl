"""Stand-ins for the repositories that Bazel itself would download, so that a build needs no network."""

def _forwarding(rules):
    return "".join(["def %s(**kwargs):\n    native.%s(**kwargs)\n" % (rule, rule) for rule in rules])

_STAND_INS = {
    "bazel_skylib": {
        "BUILD.bazel": "",
        "bzl_library.bzl": "def bzl_library(name, **kwargs):\n    native.filegroup(name = name)\n",
    },
    # Every test depends on these two names, but only `bazel coverage` runs them.
    "remote_coverage_tools": {
        "BUILD.bazel": "".join([
            "filegroup(name = %r, visibility = ['//visibility:public'])\n" % name
            for name in ["coverage_report_generator", "lcov_merger"]
        ]),
    },
    "rules_cc": {
        "cc/BUILD.bazel": "",
        "cc/defs.bzl": _forwarding(["cc_binary", "cc_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"]),
    },
    "rules_java": {
        "java/BUILD.bazel": "",
        "java/defs.bzl": _forwarding(["java_binary", "java_import", "java_library", "java_runtime", "java_toolchain"]),
    },
    "rules_python": {
        "python/BUILD.bazel": "",
        "python/defs.bzl": _forwarding(["py_binary", "py_library", "py_test"]),
    },
}

def _stand_in_impl(ctx):
    for path, content in ctx.attr.files.items():
        ctx.file(path, content)

_stand_in = repository_rule(implementation = _stand_in_impl, attrs = {"files": attr.string_dict()})

# buildifier: disable=unnamed-macro
def offline_repositories():
    for name, files in _STAND_INS.items():
        _stand_in(name = name, files = files)
