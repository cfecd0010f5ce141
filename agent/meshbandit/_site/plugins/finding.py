"""Finds the code that a setting names: a user's class or function."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import find_spec
from inspect import isabstract
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from meshbandit._base import InputError
from meshbandit._config import PolicySettings
from meshbandit._policies import Description, describe_built_in
from meshbandit._policies.lockstep import Policy, describe_plugin


class PluginFile(NamedTuple):
    """A user's Python file as it was read. Sent to a worker, it runs the same code there."""

    path: Path
    source: bytes


_modules: dict[PluginFile, ModuleType] = {}
_folders: set[Path] = set()  # From which a user's code has been imported.
_classes: dict[str, type] = {}  # Those given as objects, under the specs made up for them.
_importing = threading.RLock()


def load(spec: str, flag: str, file: PluginFile | None = None) -> Any:
    """The object called ``MODULE:NAME``. MODULE is importable from here, or a ``.py`` file."""
    module, _, name = spec.rpartition(":")
    if not module or not name:
        raise InputError(f"{flag} {spec}: write it as MODULE:NAME")
    try:
        found = getattr(_import(module, file or plugin_file(spec)), name)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise InputError(f"{flag} {spec}: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise InputError(f"{flag} {spec}: {name} is neither a class nor a function")
    return found


def find_policy(settings: PolicySettings, file: PluginFile | None = None) -> Description:
    """The description of a built-in policy, or of the user's class, which this imports."""
    if not settings.is_custom:
        return describe_built_in(settings)
    return describe_plugin(settings.name, plugin_class(settings, file))


def plugin_class(settings: PolicySettings, file: PluginFile | None = None) -> type[Policy]:
    spec = settings.name
    found = _classes.get(spec) or load(spec, "--policy", file)
    if not (isinstance(found, type) and issubclass(found, Policy)):
        raise InputError(f"--policy {spec}: not a subclass of meshbandit.policies.Policy")
    if isabstract(found) or not hasattr(found, "fields"):
        missing = ", ".join(sorted(found.__abstractmethods__)) or "fields"
        raise InputError(f"--policy {spec}: the class does not define {missing}")
    return found


def name_class(kind: type) -> str:
    """Make up a spec that names this very class, in this process."""
    known = (spec for spec, each in _classes.items() if each is kind)
    spec = next(known, f"<class {len(_classes) + 1}>:{kind.__name__}")
    _classes[spec] = kind
    return spec


def is_in_memory(spec: str) -> bool:
    """Whether the spec names a class that no other process could import."""
    return spec in _classes or spec.startswith("__main__:")


def plugin_file(spec: str) -> PluginFile | None:
    """The file that a spec names, as a path or as a module in the working folder."""
    module = spec.rpartition(":")[0]
    path = Path(module if module.endswith(".py") else f"{module}.py")
    if module.endswith(".py") or (path.is_file() and not is_in_memory(spec)):
        return PluginFile(path.resolve(), path.read_bytes())
    return None


def _import(name: str, file: PluginFile | None) -> ModuleType:
    with _importing:
        if file is None:
            with _importing_from(Path.cwd()):
                return import_module(name)
        if file not in _modules:
            _modules[file] = _run(file)
        return _modules[file]


def _run(file: PluginFile) -> ModuleType:
    """Make a module of the file. It is known by its path, as its name may be another's too."""
    name = file.path.stem
    holder = sys.modules.get(name)
    is_edited = any(each.path == file.path for each in _modules)
    if holder is not None and _file_of(holder) == file.path and not is_edited:
        return holder  # The user's program has imported it, and shares its state.
    if holder is not None or not name.isidentifier() or _is_installed(name, file.path):
        name = f"{name.replace('.', '_')}_{len(_modules) + 1}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file.path)
    try:
        with _importing_from(file.path.parent):
            exec(compile(file.source, file.path, "exec"), vars(module))
    except BaseException:
        sys.modules.pop(name, None)
        raise
    return module


def _is_installed(name: str, path: Path) -> bool:
    found = find_spec(name)
    return found is not None and found.origin != str(path)


def _file_of(module: ModuleType) -> Path | None:
    file = vars(module).get("__file__")
    return Path(file).resolve() if file else None


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let imports find this folder's modules, and not their namesakes beside another plug-in."""
    invalidate_caches()
    _forget_namesakes(folder)
    _folders.add(folder)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:  # For imports inside the user's functions.
            sys.path.append(str(folder))


def _forget_namesakes(folder: Path) -> None:
    others = [str(each) for each in _folders - {folder}]
    for name in [name for name in sys.modules if others and "." not in name]:
        if name == "__main__" or not PathFinder.find_spec(name, [str(folder)]):
            continue
        loaded = _file_of(sys.modules[name])
        is_package = loaded is not None and loaded.name == "__init__.py"
        if loaded is not None and str(loaded.parents[is_package]) in others:
            for each in [each for each in sys.modules if each.partition(".")[0] == name]:
                del sys.modules[each]
