"""Checks the direction of imports under src/: between layers, and among the files of each folder.

A name counts as coming from the file that defines it, however many `pub use` lines it passes through.
Tests may import anything.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

SOURCE = Path(__file__).resolve().parent.parent / "src"

# What any layer may use.
SHARED = {"error", "message", "tool", "constraint", "notice", "step", "guide", "files", "platform"}
# What each layer may use besides. "api" is whatever lib.rs exports.
ALLOWED = {
    "cli": {"api", "batch", "serve", "verify", "measure", "wire", "lines"},
    "batch": {"api", "wire", "lines"},
    "serve": {"api", "wire"},
    "verify": {"api", "probe"},
    "measure": {"api", "probe", "lines"},
    "wire": {"api", "lines"},
    "runtime": {"session", "text", "engine", "cache", "model", "backend"},
    "engine": {"cache"},
    "model": {"backend"},
    "backend": {"kernels"},
    "step": {"kernels"},
}
# These know nothing of the crate, shared modules included, but what is listed.
SEALED = {"platform": set[str](), "kernels": {"platform"}}
EXEMPT = {"fake", "fuzzing", "main"}

USE = re.compile(r"^\s*(pub(?:\([^)]*\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"(?<![\w:])(?:crate|super)(?:::\w+)+")


def module_of(file: Path) -> Module:
    parts = file.relative_to(SOURCE).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib") else parts


def code_of(file: Path) -> str:
    code = file.read_text().split("#[cfg(test)]\nmod tests {")[0]
    code = re.sub(r"^\s*//.*", "", code, flags=re.MULTILINE)
    return re.sub(r"pub\(in [^)]*\)", "pub", code)


def paths_in(tree: str) -> Iterator[tuple[str, list[str]]]:
    """Each name that a `use` tree brings in, with its path."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = [group[1] + item.strip() for item in group[2].split(",") if item.strip()]
        tree = tree[: group.start()] + ",".join(items) + tree[group.end() :]
    for item in tree.split(","):
        written, _, alias = item.strip().partition(" as ")
        path = written.removesuffix("::self").split("::")
        yield alias or path[-1], path


class Crate:
    def __init__(self) -> None:
        files = [file for file in sorted(SOURCE.rglob("*.rs")) if file.stem != "tests"]
        self.code = {module_of(file): code_of(file) for file in files}
        self.names = {
            module: {name: path for _, tree in USE.findall(code) for name, path in paths_in(tree)}
            for module, code in self.code.items()
        }

    def walk(self, start: Module, path: list[str]) -> Module | None:
        """The last of our modules that a path names. A path into another crate has none."""
        if path[0] not in ("crate", "super", "self") and (*start, path[0]) not in self.code:
            return None
        module = start
        for part in path:
            if part == "crate":
                module = ()
            elif part == "super":
                module = module[:-1]
            elif (*module, part) in self.code:
                module = (*module, part)
            elif part != "self":
                break
        return module

    def definer(self, start: Module, path: list[str]) -> Module | None:
        module = self.walk(start, path)
        if module is None:
            return None
        for part in path:
            onward = self.names[module].get(part)
            if onward and (*module, part) not in self.code and (module, onward) != (start, path):
                return self.definer(module, onward)
        return module

    def imports(self, module: Module) -> Iterator[list[str]]:
        code = self.code[module]
        for public, tree in USE.findall(code):
            if not public:
                yield from (path for _, path in paths_in(tree))
        for path in INLINE_PATH.findall(USE.sub("", code)):
            yield path.split("::")
        # A folder's own file may name its children without importing them.
        for child, item in re.findall(r"(?<![\w:])([a-z_\d]+)::(\w+)", USE.sub("", code)):
            if (*module, child) in self.code:
                yield [child, item]


def layer_faults(crate: Crate, module: Module) -> Iterator[str]:
    own = module[0]
    allowed = {own} | SEALED.get(own, SHARED | ALLOWED.get(own, set()))
    for path in crate.imports(module):
        named, definer = crate.walk(module, path), crate.definer(module, path)
        if named is None or not definer or definer[0] in SHARED & allowed:
            continue
        layer = "api" if not named else "probe" if named == ("runtime", "probe") and own != "runtime" else named[0]
        if layer not in allowed:
            yield f"{'/'.join(module)} must not import {'::'.join(path)}"


def circles(crate: Crate) -> Iterator[str]:
    folders: dict[Module, dict[str, set[str]]] = {}
    for module in crate.code:
        for path in crate.imports(module):
            definer = crate.definer(module, path)
            if not module or not definer or definer == module or module[0] in EXEMPT:
                continue
            depth = next((at for at, pair in enumerate(zip(module, definer)) if pair[0] != pair[1]), None)
            depth = min(len(module), len(definer)) if depth is None else depth
            user, used = (parts[depth] if depth < len(parts) else "mod" for parts in (module, definer))
            folders.setdefault(module[:depth], {}).setdefault(user, set()).add(used)
    for folder, graph in folders.items():
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as circle:
            yield f"{'/'.join(('src', *folder))} has a circle: {' imports '.join(reversed(circle.args[1]))}"


def main() -> int:
    crate = Crate()
    layered = [module for module in crate.code if module and module[0] not in EXEMPT]
    faults = sorted({fault for module in layered for fault in layer_faults(crate, module)}) + list(circles(crate))
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
