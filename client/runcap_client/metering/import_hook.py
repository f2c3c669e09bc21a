"""Runs a function once a package has been imported, without importing it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def when_imported(package: str, callback: Callable[[], object]) -> None:
    if package in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, _Finder(package, callback))


class _Finder:
    def __init__(self, package: str, callback: Callable[[], object]) -> None:
        self._package, self._callback = package, callback

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._package:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_call_back(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # a zip file's modules share one loader
                    self._callback()

            spec.loader.exec_module = execute_and_call_back  # type: ignore[method-assign]
        return spec
