"""C++ code from a .proto file, with the system's protoc."""

# Protobuf aborts when one file is registered twice, as it would be in a program that links our .proto files itself and
# shares protobuf with libpolaris. Without this initialiser, a file is registered once reflection needs it, and the
# library uses none.
_REGISTER_LAZILY = "sed -i '/static .*AddDescriptorsRunner/d'"

def _generate(name, src, suffix, flags, tools):
    base = src[:-len(".proto")] + suffix
    native.genrule(
        name = name + "_generate",
        srcs = [src],
        outs = [base + ".cc", base + ".h"],
        tools = ["@system//:protoc"] + tools,
        # `src` is also the file's name in descriptors, wherever the file lies.
        cmd = "path=$<; $(location @system//:protoc) -I$${path%%/%s} %s $$path && %s $(RULEDIR)/%s.cc" %
              (src, flags, _REGISTER_LAZILY, base),
    )
    return {"hdrs": [base + ".h"], "includes": ["."], "srcs": [base + ".cc"]}

def cc_messages(name, src, **kwargs):
    """The messages of `src`, included by its path from this package."""
    files = _generate(name, src, ".pb", "--cpp_out=$(RULEDIR)", [])
    native.cc_library(name = name, deps = ["@system//:protobuf"], **dict(files, **kwargs))

def cc_grpc_stubs(name, src, messages, **kwargs):
    """The typed gRPC stubs of `src`, whose cc_messages target is `messages`."""
    plugin = "@system//:grpc_cpp_plugin"
    flags = "--grpc_out=$(RULEDIR) --plugin=protoc-gen-grpc=$(location %s)" % plugin
    files = _generate(name, src, ".grpc.pb", flags, [plugin])
    native.cc_library(name = name, deps = [messages, "//proto:grpc"], **dict(files, **kwargs))
