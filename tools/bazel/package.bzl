"""Lays files out as an installation, packs that, and offers it to other workspaces."""

def _join(*parts):
    return "/".join([part for part in parts if part])

def _installation_impl(ctx):
    copies = []
    for target, folder in ctx.attr.contents.items():
        repository = target.label.workspace_name
        base = _join(repository and "../" + repository, target.label.package)
        for source in target.files.to_list():
            path = _join(ctx.label.name, folder, source.short_path[len(base):].lstrip("/"))
            copy = ctx.actions.declare_file(path)
            ctx.actions.run_shell(
                inputs = [source],
                outputs = [copy],
                command = 'cp -L "$1" "$2"',
                arguments = [source.path, copy.path],
                mnemonic = "Install",
            )
            copies.append(copy)
    return [DefaultInfo(files = depset(copies), runfiles = ctx.runfiles(files = copies))]

installation = rule(
    doc = "A folder with the target's name. Each file goes to its given folder, plus its path within its package.",
    implementation = _installation_impl,
    attrs = {"contents": attr.label_keyed_string_dict(allow_files = True)},
)

# Empty unless another workspace uses this one.
_ROOT = Label("//:BUILD.bazel").workspace_root

_COPT = "//command_line_option:copt"
_CXXOPT = "//command_line_option:cxxopt"
_LINKOPT = "//command_line_option:linkopt"

# What .bazelrc says does not reach a workspace that uses this one, and that one's flags are for its own code.
def _our_flags(_settings, _attr):
    return {
        _COPT: [
            "-w",
            # Abseil's headers change layout without this, and the system's libraries were built with it.
            "-DNDEBUG",
            # polarisd knows its own flags by __FILE__.
            "-fmacro-prefix-map=%s/=" % _ROOT,
        ],
        _CXXOPT: ["-std=c++20"],
        _LINKOPT: ["-Wl,--as-needed"],
    }

_with_our_flags = transition(
    implementation = _our_flags,
    inputs = [],
    outputs = [_COPT, _CXXOPT, _LINKOPT],
)

def _exported_impl(ctx):
    files = [each for each in ctx.files.files if each.path.endswith(ctx.attr.suffix)]
    return [DefaultInfo(files = depset(files), runfiles = ctx.runfiles(files = files))]

exported = rule(
    doc = "Those of `files` whose paths end in `suffix`, built with the flags that they need in any workspace.",
    implementation = _exported_impl,
    attrs = {
        "files": attr.label(cfg = _with_our_flags),
        "suffix": attr.string(),
        "_allowlist_function_transition": attr.label(
            default = "@bazel_tools//tools/allowlists/function_transition_allowlist",
        ),
    } if _ROOT else {
        "files": attr.label(),
        "suffix": attr.string(),
    },
)

_BUNDLER = ["//tools/package:bundle.py", "//tools/package:conda_packages.py", "//tools/toolchain:pins.txt"]
_BUNDLE = """
    "$(toolchain)/bin/python" -B $(location %s) "$(toolchain)" $(location %s) "$$stage"
""" % (_BUNDLER[0], _BUNDLER[2])

def tarball(name, tree, links, out, **kwargs):
    """Packs the installation `tree` reproducibly, with no folder above it. `links` maps paths to their targets.

    With the pinned toolchain, the libraries that it needs are bundled.
    """
    bundled = "//tools/bazel:bundled"
    native.genrule(
        name = name,
        srcs = [":" + tree],
        tools = select({bundled: _BUNDLER, "//conditions:default": []}),
        outs = [out],
        # Bazel marks all its outputs executable, so the modes are set afresh.
        cmd = """
            stage=$$(mktemp -d)
            trap 'rm -rf "$$stage"' EXIT
            cp -RL $(RULEDIR)/%s/. "$$stage"
            chmod -R u+w "$$stage"
        """ % tree + select({bundled: _BUNDLE, "//conditions:default": ""}) + """
            chmod -R u=rwX,go=rX "$$stage"
            find "$$stage" -type f -name '*.*' -exec chmod -x {} +
            %s
            tar --create --directory="$$stage" --sort=name --mtime=2026-01-01 --owner=0 --group=0 --numeric-owner \\
                $$(ls "$$stage") | gzip --no-name > $@
        """ % "; ".join(['ln -s %s "$$stage"/%s' % (links[path], path) for path in links]),
        **kwargs
    )
