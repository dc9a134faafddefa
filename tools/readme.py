"""Run the README's study, keep its picture in docs/images/, and print its answer: python -m tools.readme"""

import re
import shutil
import tempfile
from pathlib import Path

import studyrunner

ROOT = Path(__file__).parent.parent

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder, "study.yaml")
        study.write_text(
            re.search(r"(?ms)^```yaml.*?\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"))[1]
        )
        outcome = studyrunner.run(study, out=Path(folder, "report"))
        shutil.copy(outcome.folder / "figures/answer.png", ROOT / "docs/images/answer.png")
        print(outcome.answer)
