"""Exposes installed libraries and programs as @system//:NAME."""

# Target name -> pkg-config modules.
_LIBRARIES = {
    "absl": [
        "absl_flat_hash_map",
        "absl_flat_hash_set",
        "absl_statusor",
        "absl_str_format",
        "absl_strings",
        "absl_synchronization",
        "absl_time",
    ],
    "absl_flags": ["absl_flags", "absl_flags_parse", "absl_flags_reflection"],
    "crypto": ["libcrypto"],
    "dw": ["libdw"],
    "grpc": ["grpc++"],
    "gtest_main": ["gtest_main", "gmock"],
    "json": ["nlohmann_json"],
    "openblas": ["openblas"],
    "opencl": ["OpenCL"],
    "prometheus": ["prometheus-cpp-core", "prometheus-cpp-pull"],
    "protobuf": ["protobuf"],
    "pugixml": ["pugixml"],
    "ssl": ["libssl", "libcrypto"],
    "uuid": ["uuid"],
}

_PROGRAMS = ["grpc_cpp_plugin", "protoc"]

def _unique(items):
    return {item: None for item in items}.keys()

# Only the targets that need a missing library fail: building the product needs no GoogleTest.
def _missing(name, message):
    return "genrule(name = '%s_missing', outs = ['%s.h'], cmd = %r)\ncc_library(name = %r, hdrs = ['%s.h'])" % (
        name,
        name,
        "echo '%s' >&2; false" % message,
        name,
        name,
    )

def _library(ctx, name, modules):
    found = ctx.execute(["pkg-config", "--cflags", "--libs"] + modules)
    if found.return_code != 0:
        return _missing(name, "pkg-config cannot find %s; tools/test installs it" % modules[0])
    flags = _unique([flag for flag in found.stdout.strip().split(" ") if flag])

    # Bazel refuses absolute include paths, so each is linked into the repository.
    includes = []
    for flag in flags:
        if flag.startswith("-I"):
            includes.append("%s_include%d" % (name, len(includes)))
            ctx.symlink(flag[2:], includes[-1])
    return "cc_library(name = %r, hdrs = glob(%r, allow_empty = True), includes = %r, linkopts = %r)" % (
        name,
        [folder + "/**/*." + suffix for folder in includes for suffix in ["h", "inc"]],
        includes,
        [flag for flag in flags if flag[:2] in ["-l", "-L"] or flag == "-pthread"],
    )

# XRT for the tests, from AMD's packages or else from Debian's, whose xrt.pc is wrong. The product links none.
def _xrt(ctx):
    root = ctx.os.environ.get("XILINX_XRT") or "/opt/xilinx/xrt"
    debian = "/usr/lib/x86_64-linux-gnu"

    # The include folder, the part of it that is XRT's, and the libraries. Debian's 2.13 is one folder deeper than its 2.25.
    for headers, part, libraries in [
        (root + "/include", "", root + "/lib"),
        (root + "/include", "", root + "/lib64"),
        ("/usr/include/xrt", "", debian),
        ("/usr/include", "/xrt", debian),
    ]:
        if not ctx.path(headers + "/xrt/xrt_bo.h").exists or not ctx.path(libraries + "/libxrt_coreutil.so").exists:
            continue
        ctx.symlink(headers + part, "xrt_include" + part)

        # By its path, so that the pinned toolchain finds it, and nothing else of that folder.
        linkopts = [libraries + "/libxrt_coreutil.so", "-Wl,--allow-shlib-undefined", "-ldl"]
        if libraries.startswith(root):
            linkopts.append("-Wl,-rpath," + libraries)
        return "cc_library(name = 'xrt', hdrs = %s, includes = ['xrt_include'], linkopts = %r, deps = [':uuid'])" % (
            "glob(['xrt_include/**/*.h'])",
            linkopts,
        )
    return _missing("xrt", "XRT is neither in %s nor in /usr" % root)

def _system_libraries_impl(ctx):
    build = ["package(default_visibility = ['//visibility:public'])"]
    build += [_library(ctx, name, modules) for name, modules in _LIBRARIES.items()]
    build.append(_xrt(ctx))
    for program in _PROGRAMS:
        path = ctx.which(program)
        if not path:
            fail("%s is not on PATH; tools/demo installs it" % program)
        ctx.symlink(path, program)
    build.append("exports_files(%r)" % _PROGRAMS)
    ctx.file("BUILD.bazel", "\n".join(build) + "\n")

system_libraries = repository_rule(
    implementation = _system_libraries_impl,
    environ = ["PATH", "PKG_CONFIG_PATH", "XILINX_XRT"],
    # Looked up again whenever the Bazel server starts, so that newly installed packages are seen.
    local = True,
)
