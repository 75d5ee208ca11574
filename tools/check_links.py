#!/usr/bin/env python3
"""Checks that the relative links of the given Markdown files lead to files and headings that exist."""

import re
import sys
from pathlib import Path


def prose(page: Path) -> str:
    """The page with its code blocks blanked, so that line numbers stay."""
    return re.sub(r"^```.*?^```", lambda block: "\n" * block[0].count("\n"), page.read_text(), flags=re.M | re.S)


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> list[str]:
    problems = []
    for number, line in enumerate(prose(page).splitlines(), start=1):
        for link in re.findall(r"\]\(([^):\s]+)\)", re.sub(r"`[^`]*`", "", line)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists():
                problems.append(f"{page}:{number}: {link}: no such file")
            elif anchor and target.suffix == ".md" and anchor not in anchors(target):
                problems.append(f"{page}:{number}: {link}: no such heading")
    return problems


def main() -> int:
    problems = [problem for name in sys.argv[1:] for problem in broken_links(Path(name))]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
