"""Which modules a user's file imports from beside it, found without running any of them."""

from __future__ import annotations

import modulefinder
from pathlib import Path
from typing import Any


class _Finder(modulefinder.ModuleFinder):
    """Also follows imports into folders that have no __init__.py, which the standard finder cannot."""

    def find_module(self, name: str, path: Any, parent: Any = None) -> Any:
        for folder in (Path(base, name) for base in path or self.path):
            if (
                folder.is_dir()
                and not (folder / "__init__.py").exists()
                and not folder.with_suffix(".py").exists()
            ):
                return None, str(folder), ("", "", "namespace")
        return super().find_module(name, path, parent)

    def load_module(self, fqname: str, fp: Any, pathname: str, file_info: Any) -> Any:
        if file_info[2] != "namespace":
            return super().load_module(fqname, fp, pathname, file_info)
        module: Any = self.add_module(fqname)
        module.__path__ = [pathname]
        return module


def imported(path: Path) -> tuple[Path, ...]:
    finder = _Finder([str(path.parent)])
    finder.run_script(str(path))
    files = (getattr(module, "__file__", None) for module in finder.modules.values())
    return tuple(sorted({Path(file) for file in files if file} - {path}))
