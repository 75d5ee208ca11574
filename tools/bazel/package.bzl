"""Lays files out as an installation, and packs that."""

def _installation_impl(ctx):
    copies = []
    for target, folder in ctx.attr.contents.items():
        base = target.label.package + "/" if target.label.package else ""
        for source in target.files.to_list():
            path = "/".join([part for part in [ctx.label.name, folder, source.short_path[len(base):]] if part])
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

def tarball(name, tree, links, out, **kwargs):
    """Packs the installation `tree` reproducibly, with no folder above it. `links` maps paths to their targets."""
    native.genrule(
        name = name,
        srcs = [":" + tree],
        outs = [out],
        # Bazel marks all its outputs executable, so the modes are set afresh.
        cmd = """
            stage=$$(mktemp -d)
            trap 'rm -rf "$$stage"' EXIT
            cp -RL $(RULEDIR)/%s/. "$$stage"
            chmod -R u=rwX,go=rX "$$stage"
            find "$$stage" -type f -name '*.*' -exec chmod -x {} +
            %s
            tar --create --directory="$$stage" --sort=name --mtime=2026-01-01 --owner=0 --group=0 --numeric-owner \\
                $$(ls "$$stage") | gzip --no-name > $@
        """ % (tree, "; ".join(['ln -s %s "$$stage"/%s' % (links[path], path) for path in links])),
        **kwargs
    )
