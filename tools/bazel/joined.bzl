"""Compiles a target's sources as one file under the sanitizers.

Most of a compilation goes on the headers of gRPC, protobuf and GoogleTest, so this takes a third of the time. The
ordinary build compiles each file by itself. Names in the anonymous namespaces of one target must therefore differ.
"""

def joined(name, srcs):
    """Returns the `srcs` for target `name`.

    Args:
      name: the target's name.
      srcs: its sources and private headers.

    Returns:
      Those, or under a sanitizer the headers and one file with all the sources.
    """
    sources = [each for each in srcs if each.endswith(".cc")]
    native.genrule(
        name = name + "_joined",
        srcs = sources,
        outs = [name + "_joined.cc"],
        cmd = 'for each in $(SRCS); do echo "#line 1 \\"$$each\\""; cat "$$each"; done > $@',
        tags = ["manual"],
    )
    return select({
        "//tools/bazel:joined": [name + "_joined.cc"] + [each for each in srcs if each not in sources],
        "//conditions:default": srcs,
    })
