"""Compiles a text file into a program."""

def cc_embedded_text(name, src, namespace, constant, **kwargs):
    """A library whose header NAME.h defines the text of `src` as `namespace::constant`."""
    native.genrule(
        name = name + "_header",
        srcs = [src],
        outs = [name + ".h"],
        cmd = """{
            echo '#pragma once'
            printf 'namespace %s { inline constexpr char %s[] = R"embedded('
            cat $<
            echo ')embedded"; }'
        } > $@""" % (namespace, constant),
    )
    native.cc_library(name = name, hdrs = [name + ".h"], **kwargs)
