"""Compiles a target's sources as one file.

Most of a compilation goes on the headers of gRPC, protobuf and GoogleTest, so this takes a third of the time. Names in
the anonymous namespaces of one target must therefore differ. With --define=joined=false each file is compiled by itself.
"""

def joined(name, srcs):
    """Returns the `srcs` for target `name`.

    Args:
      name: the target's name.
      srcs: its sources and private headers.

    Returns:
      The headers and one file with all the sources, or else `srcs`.
    """
    sources = [each for each in srcs if each.endswith(".cc")]
    native.genrule(
        name = name + "_joined",
        srcs = sources,
        outs = [name + "_joined.cc"],
        # GCC takes a file that #line names for a header, and warns of its anonymous namespaces.
        cmd = """
            echo '#pragma GCC diagnostic ignored "-Wsubobject-linkage"' > $@
            for each in $(SRCS); do echo "#line 1 \\"$$each\\""; cat "$$each"; done >> $@
        """,
        tags = ["manual"],
    )
    return select({
        "//tools/bazel:joined": [name + "_joined.cc"] + [each for each in srcs if each not in sources],
        "//conditions:default": srcs,
    })

def folder_library(name, **kwargs):
    """A joined cc_library of all the folder's sources and headers, but for those of its tests.

    Args:
      name: the target's name.
      **kwargs: as for cc_library.
    """
    native.cc_library(
        name = name,
        srcs = joined(name, native.glob(["*.cc"], exclude = ["*_test.cc"])),
        hdrs = native.glob(["*.h"], exclude = ["*_test.h", "*_fixture.h"]),
        **kwargs
    )
