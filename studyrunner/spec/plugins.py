"""Analyses, architectures and dynamics are plug-ins: a declaration of options, and a module that does the work."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self

from pydantic import BeforeValidator, PrivateAttr, ValidationInfo

from studyrunner.errors import StepError, suggest
from studyrunner.spec.fields import File, Invalid, Reading, Spec, digest_of, locate, option

UNTRUSTED = "this runs Python code. Read the file, then pass --trust-code"
_BUILT_IN: dict[str, dict[str, type[Plugin]]] = {}


class Plugin(Spec):
    """Subclass `Analysis`, `Architecture` or `Dynamics`, not this."""

    group: ClassVar[str]  # the entry points `studyrunner.<group>` are of this kind
    implementation: ClassVar[str] = ""  # a module; by default the one that holds the declaration
    _file: File | None = PrivateAttr(None)

    type: str = option("", "Which one: a name, or file.py:Class for your own.")

    def __init_subclass__(cls, name: str = "", **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name:
            _BUILT_IN.setdefault(cls.group, {})[name] = cls

    @classmethod
    def built_in(cls) -> dict[str, Any]:
        return _BUILT_IN.get(cls.group, {})

    @classmethod
    def installed(cls) -> dict[str, Any]:
        from importlib.metadata import entry_points

        return {point.name: point for point in entry_points(group=f"studyrunner.{cls.group}")}

    @classmethod
    def declaration(cls, name: Any, reading: Reading) -> tuple[Any, File | None]:
        """The class that a `type` names, and its file unless it is built in."""
        if not isinstance(name, str):
            raise Invalid(f"needs a type. {suggest('', cls.built_in())}", "type")
        if name in cls.built_in():
            return cls.built_in()[name], None
        if ":" not in name and name not in cls.installed():
            raise Invalid(f'unknown type "{name}". {suggest(name, cls.built_in() | cls.installed())}', "type")
        if ":" in name and not reading.trust_code:
            raise Invalid(UNTRUSTED, "type")
        try:
            if ":" in name:
                file = locate(name, reading, code=True)
                found = load_name(file)
            else:
                found = cls.installed()[name].load()
                file = _installed_source(found)
        except Exception as error:
            raise Invalid(f"cannot be loaded: {error}", "type") from None
        if not (isinstance(found, type) and issubclass(found, cls)):
            raise Invalid(f"must name a subclass of studyrunner.plugin.{cls.__name__}", "type")
        return found, file

    @classmethod
    def choose(cls, data: Any, reading: Reading, default: str | None = None) -> Self:
        """Validate against the one declaration that `type` names, so that errors speak only of it."""
        if not isinstance(data, dict):
            raise ValueError("give a mapping with a type and its options")
        name = data.get("type", default)
        declared, file = cls.declaration(name, reading)
        chosen = declared.model_validate(data | {"type": name}, context=reading)
        chosen._file = file
        return chosen

    @classmethod
    def chooser(cls, default: str | None = None) -> BeforeValidator:
        def validate(data: Any, info: ValidationInfo) -> Any:
            return data if isinstance(data, cls) else cls.choose(data, info.context or Reading(), default)

        return BeforeValidator(validate)

    @classmethod
    def question(cls) -> str:
        """The first line of its docstring."""
        return (cls.__doc__ or "").strip().partition("\n")[0]

    def module(self) -> ModuleType:
        return importlib.import_module(self.implementation or self.__class__.__module__)

    def modules(self) -> tuple[str, ...]:
        """The modules of studyrunner from which all of its code is imported."""
        names = self.__class__.__module__, self.implementation
        return tuple(name for name in names if name.startswith("studyrunner."))

    def source(self) -> str:
        """Identifies the user's code behind it; empty for a built-in one."""
        return self._file.digest if self._file else ""

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker cannot import a class from the user's file by name: it loads the file itself.
        origin = self._file if ":" in self.type else self.__class__
        return _restore, (origin, dict(self), self._file)


def _installed_source(declared: Any) -> File:
    """An installed plug-in's source is the whole of its top-level package."""
    home = Path(sys.modules[declared.__module__.partition(".")[0]].__file__ or inspect.getfile(declared))
    paths = sorted(home.parent.rglob("*.py")) if home.name == "__init__.py" else [home]
    return File(home, digest_of(paths))


def _restore(origin: Any, fields: dict[str, Any], file: File | None) -> Plugin:
    plugin = (load_name(origin) if isinstance(origin, File) else origin).model_construct(**fields)
    plugin._file = file
    return plugin


def load_name(file: File) -> Any:
    """Run the user's file, once for each content it has had, and take one name from it."""
    module_name = f"studyrunner_user_{file.digest[:16]}"
    if module_name not in sys.modules:
        # Python trusts its bytecode and module caches when a file keeps its size and date.
        for path in (file.path, *file.beside):
            with contextlib.suppress(OSError):
                Path(importlib.util.cache_from_source(str(path))).unlink()
        stale = set(map(str, file.beside))
        for name in [name for name, m in sys.modules.items() if vars(m or sys).get("__file__", "") in stale]:
            del sys.modules[name]
        spec = importlib.util.spec_from_file_location(module_name, file.path)
        assert spec and spec.loader
        sys.path.insert(0, str(file.path.parent))
        importlib.invalidate_caches()
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[module_name]
            raise
    module = sys.modules[module_name]
    if not hasattr(module, file.name):
        public = [name for name in vars(module) if not name.startswith("_")]
        raise StepError(f'{file.path.name} does not define "{file.name}". {suggest(file.name, public)}')
    return getattr(module, file.name)
