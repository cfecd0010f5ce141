"""An import contract: code outside a folder uses only what the folder's ``__all__`` exports.

pyproject.toml names it, and `make lint` checks it. It needs no list of folders.
"""

import ast
from importlib.util import find_spec
from pathlib import Path

from importlinter import Contract, ContractCheck, output


class ExportsOnly(Contract):
    def check(self, graph, verbose):
        names = self.session_options["root_packages"]
        found = list(trespasses([Path(find_spec(name).origin).parent for name in names]))
        return ContractCheck(kept=not found, metadata={"found": found})

    def render_broken_contract(self, check):
        for line in check.metadata["found"]:
            output.print_error(line, bold=False)


def trespasses(packages):
    """A line for each import that reaches past a folder's exports, given the packages' folders."""
    roots = {package.name: package for package in packages}
    for file in sorted(file for package in packages for file in package.rglob("*.py")):
        for line, module, name in _imports(file):
            root, *inner = module.split(".")
            if root not in roots:
                continue
            target = roots[root].joinpath(*inner)
            folder = target if target.is_dir() else target.parent
            if file.is_relative_to(folder):
                continue
            if not target.is_dir():
                yield f"{file}:{line}: {module} is inside another folder; import from the folder"
            elif name is not None and name not in _exports(folder):
                yield f"{file}:{line}: {module} does not export {name}"


def _imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, each.name, None) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.lineno, node.module or "", each.name) for each in node.names)


def _exports(folder):
    for node in ast.parse((folder / "__init__.py").read_text()).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return ast.literal_eval(node.value)
    return []
