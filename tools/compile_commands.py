#!/usr/bin/env python3
"""Writes compile_commands.json, for clang-tidy and editors. Run it at the top of a built checkout."""

import json
import subprocess
from pathlib import Path

GCC_ONLY = {"-fno-canonical-system-headers", "-Wno-free-nonheap-object", "-Wno-maybe-uninitialized"}


def bazel(*arguments: str) -> str:
    return subprocess.run(["bazel", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def main() -> None:
    output_base = bazel("info", "output_base")
    graph = json.loads(bazel("aquery", "--noshow_progress", "--output=jsonproto", 'mnemonic("CppCompile", //...)'))
    # clang-tidy would check a file once for each entry.
    entries = {}
    for action in graph["actions"]:
        arguments = [
            f"{output_base}/{each}" if each.startswith("external/") else each
            for each in action["arguments"]
            if each not in GCC_ONLY
        ]
        source = arguments[arguments.index("-c") + 1]
        entries[source] = {"directory": str(Path.cwd()), "file": source, "arguments": arguments}
    Path("compile_commands.json").write_text(json.dumps(list(entries.values()), indent=1))


if __name__ == "__main__":
    main()
