#!/usr/bin/env python3
"""Checks the library's #include lines against its layers, and prints those that break a rule.

    tools/check_layers.py [ROOT [OBJECTS]]

1. A layer includes only the layers before it in LAYERS.
2. report/ and cli/ are clients of the public headers: of the other layers they include only base/.
3. No folders include each other, directly or through others. A file that lies beside sub-folders
   counts as one of them: they may include a header there, if it does not lead back to them.
4. No two files define a `kiln_` type of the same name.
5. Given the folder of the library's object files: no layer uses a symbol that a later one defines,
   as it could through a public header.
"""

import graphlib
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# From the bottom up. A file belongs to the longest entry that holds it.
LAYERS = """
    include base tensor parallel io ppl distributions ppl/formulas
    inference/results inference/runtime inference/model inference/predict inference/svi
    inference/nuts inference/hmc inference report output cli
""".split()
CLIENTS = ["report", "cli"]
OPEN_TO_CLIENTS = ["include", "base"]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
TYPE = re.compile(r"^(?:typedef )?(?:struct|enum|union) (kiln_\w+) \{", re.MULTILINE)


class Include(NamedTuple):
    source: Path
    line: int
    target: Path

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: includes {self.target}"


def sources(root: Path) -> list[Path]:
    return sorted({file for layer in LAYERS for file in (root / layer).rglob("*.[ch]")})


def read_includes(root: Path) -> Iterator[Include]:
    """Those that name a file of the project, with both paths relative to the root."""
    for source in sources(root):
        for line, text in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
            if not (match := INCLUDE.match(text)):
                continue
            places = (folder / match[1] for folder in (source.parent, root, root / "include"))
            if target := next((place for place in places if place.is_file()), None):
                yield Include(source.relative_to(root), line, Path(os.path.relpath(target, root)))


def layer_of(file: Path) -> str:
    """Or its top folder, if it is no part of the library."""
    return max(filter(file.is_relative_to, LAYERS), key=len, default=file.parts[0])


def check_order(includes: list[Include]) -> Iterator[str]:
    for include in includes:
        user, used = layer_of(include.source), layer_of(include.target)
        if used not in LAYERS[: LAYERS.index(user) + 1]:
            yield f"{include}, but {used}/ is not below {user}/"
        elif user in CLIENTS and used not in [user, *OPEN_TO_CLIENTS]:
            yield f"{include}, but {user}/ may use only {', '.join(OPEN_TO_CLIENTS)}"


def check_cycles(includes: list[Include]) -> Iterator[str]:
    # An include joins the two siblings at which its paths part.
    uses: dict[Path, dict[Path, list[Include]]] = defaultdict(lambda: defaultdict(list))
    for include in includes:
        shared = Path(os.path.commonpath([include.source.parent, include.target.parent]))
        if layer_of(include.source) == layer_of(include.target):
            depth = len(shared.parts)
            user, used = (shared / path.parts[depth] for path in (include.source, include.target))
            uses[user][used].append(include)
    while True:
        try:
            graphlib.TopologicalSorter(uses).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
        # The link with the fewest includes is the likeliest to be the wrong one.
        links = zip(cycle, cycle[1:], strict=False)
        user, used = min(links, key=lambda link: len(uses[link[0]][link[1]]))
        for include in uses[user].pop(used):
            yield f"{include}, which closes the cycle {' -> '.join(map(str, cycle))}"


def check_types(root: Path) -> Iterator[str]:
    homes: dict[str, Path] = {}
    for source in sources(root):
        file = source.relative_to(root)
        for name in TYPE.findall(source.read_text(encoding="utf-8")):
            if homes.setdefault(name, file) != file:
                yield f"{file}: defines {name}, and so does {homes[name]}"


def check_symbols(root: Path, objects: Path) -> Iterator[str]:
    files = [str(file.relative_to(objects)) for file in objects.rglob("*.c.o")]
    listing = subprocess.check_output(["nm", "-gPA", *files], cwd=objects, text=True)
    homes: dict[str, Path] = {}
    uses: list[tuple[Path, str]] = []
    for file, symbol, kind, *_ in map(str.split, listing.splitlines()):
        source = Path(file.removesuffix(".o:"))
        if not (root / source).exists() or layer_of(source) not in LAYERS:
            continue  # generated, or left from a file that has moved
        if kind == "U":
            uses.append((source, symbol))
        else:
            homes[symbol] = source
    if not homes:
        yield f"{objects} holds none of the library's object files"
    for source, symbol in sorted(uses):
        user, used = layer_of(source), layer_of(homes.get(symbol, source))
        if LAYERS.index(used) > LAYERS.index(user):
            yield f"{source}: uses {symbol}, but {used}/ is not below {user}/"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent
    includes = list(read_includes(root))
    if not includes:
        sys.exit(f"{root} holds none of the library's sources")
    findings = [*check_order(includes), *check_cycles(includes), *check_types(root)]
    if len(sys.argv) > 2:
        findings += check_symbols(root, Path(sys.argv[2]))
    for finding in findings:
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
