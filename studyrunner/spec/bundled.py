"""Where the bundled studies, schemas and templates are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# A wheel carries them inside the package; a checkout has them beside it.
ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
REPORT_TEMPLATES = ROOT / "templates" / "report"
LIBRARY = ROOT / "templates" / "hypotheses" / "library.yaml"
KINDS = {"study": "studies", "starter": "templates/starters", "battery": "templates/batteries"}


def bundled(*kinds: str) -> dict[str, Path]:
    """The bundled YAML files of these kinds (by default all), by name."""
    return {
        path.stem: path for kind in kinds or KINDS for path in sorted((ROOT / KINDS[kind]).glob("*.yaml"))
    }
