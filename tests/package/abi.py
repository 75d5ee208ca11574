#!/usr/bin/env python3
"""Prints the binary interface of the libpolaris in PREFIX: a line for each function, struct field and constant.

tests/package/abi.py PREFIX > client/abi.txt
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# The compiler spells each type, and the declarations of polaris.h's own namespace are in scope.
PROGRAM = """
#include <cxxabi.h>
#include <polaris.h>
#include <polaris/c_api.h>
#include <cstdio>
#include <typeinfo>
using namespace polaris_internal;
template <typename T> const char* Spell() { return abi::__cxa_demangle(typeid(T).name(), nullptr, nullptr, nullptr); }
#define FUNCTION(pointer, symbol) std::printf("function %%s: %%s\\n", symbol, Spell<decltype(pointer)>());
#define FIELD(type, name) \\
  std::printf("field " #type "." #name " at %%zu: %%s\\n", offsetof(type, name), Spell<decltype(type::name)>());
#define SIZE(type) std::printf("size " #type ": %%zu\\n", sizeof(type));
#define CONSTANT(name) std::printf("constant " #name ": %%d\\n", static_cast<int>(name));
int main() {
%s
}
"""

# Each of these also has an inline overload.
OVERLOADED = {
    "polaris_get_devices": "int (*)(int*, int)",
    "polaris_gemm": "PolarisStatus (*)(PolarisContext*, PolarisTransType, PolarisTransType, int, int, int, float, "
    "const void*, PolarisDataType, int, const void*, PolarisDataType, int, float, void*, PolarisDataType, int, "
    "const void*, PolarisActivationType)",
}


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def functions(library: Path) -> Iterator[str]:
    for line in output("nm", "--dynamic", "--defined-only", "--with-symbol-versions", library).splitlines():
        _, kind, symbol = line.split()
        name = symbol.partition("@")[0]
        # Each version has a symbol of kind A.
        if kind != "A":
            pointer = f"static_cast<{OVERLOADED[name]}>(&{name})" if name in OVERLOADED else f"&{name}"
            yield f'FUNCTION(({pointer}), "{symbol}")'


def types(header: Path) -> Iterator[str]:
    text = re.sub(r"//.*?$|/\*.*?\*/", "", header.read_text(), flags=re.DOTALL | re.MULTILINE)
    for name, body in re.findall(r"^(?:typedef )?struct (\w+) \{$(.*?)^\}", text, flags=re.DOTALL | re.MULTILINE):
        # Members of a union are indented further, and come before its name.
        for indent, field in re.findall(r"^( +)[^{\n]*?(\w+);$", body, flags=re.MULTILINE):
            if field != "value":
                yield f"FIELD({name}, {'value.' if len(indent) > 2 else ''}{field})"
        if "struct_size" not in body:
            yield f"SIZE({name})"
    for constant in re.findall(r"^  (POLARIS_\w+) = ", text, flags=re.MULTILINE):
        yield f"CONSTANT({constant})"


def main() -> None:
    prefix = Path(sys.argv[1])
    lines = [
        *functions(prefix / "lib/libpolaris.so"),
        *types(prefix / "include/polaris.h"),
        *types(prefix / "include/polaris/c_api.h"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "abi.cc"
        source.write_text(PROGRAM % "\n".join(lines))
        output("g++", "-I", prefix / "include", source, "-o", source.with_suffix(""))
        print("\n".join(sorted(output(source.with_suffix("")).splitlines())))


if __name__ == "__main__":
    main()
