"""Reports and diffs as people see them, in a real browser."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import Error, sync_playwright

import studyrunner
from studyrunner.errors import InputError
from studyrunner.report.describe import model_sections
from tests.helpers import ROOT, SPRING, cli, read_json, study, write

TEXT = "_a <script>alert(1)</script> {{ x }} | $$ \\frac [/x] *b* `c`"
MODEL = "=../$_$<b>|[/x]"
SETS = [
    f"title={json.dumps(TEXT)}",
    "models.small.sweep={architecture.layers: [1, 2], architecture.width: [4, 8]}",
    "analyses.table={type: criteria}",
    "analyses.mechanism={type: verdict, samples: 400}",
    "analyses.elm={type: linear_map, samples: 50}",
    "analyses.plot="
    + json.dumps(
        {
            "type": "measure",
            "title": TEXT,
            "plots": [{"type": "scatter", "x": "x", "y": {TEXT: "v", "w": "x"}}],
        }
    ),
    "claims=" + json.dumps({"[/x]": {"text": TEXT, "value": "fit.mse(layers=1, width=4)", "below": 9}}),
]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("reports")
    text = SPRING.replace(
        "models:\n", f"models:\n  {json.dumps(MODEL)}: {{context: 2, training: {{steps: 9}}}}\n"
    )
    (root / "study.yaml").write_text(text)
    for name, more in (("a", []), ("b", ["models.small.training.steps=5"])):
        cli("run", "study.yaml", "--out", name, *(f"--set={change}" for change in SETS + more), cwd=root)
    assert "models.small.training.steps" in cli("diff", "a", "b", "--out", "diff", cwd=root).stdout
    assert {path.name for path in root.iterdir()} == {"study.yaml", ".studyrunner", "a", "b", "diff"}
    return root


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        try:
            arguments = ["--disable-background-networking", "--disable-component-update"]
            launched = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
        except Error:
            if os.environ.get("CI"):
                raise
            pytest.skip("needs chromium on PATH, or `playwright install chromium`")
        yield launched
        launched.close()


@pytest.mark.parametrize("name", ["a/report.html", "diff/diff.html"])
def test_pages_in_a_browser(browser, folders, name):
    page, events = browser.new_page(viewport={"width": 375, "height": 700}), []
    for event in ("console", "pageerror", "dialog", "request"):
        page.on(event, lambda what: events.append(getattr(what, "url", what)))
    page.goto(address := (folders / name).as_uri())
    assert [event for event in events if not str(event).startswith("data:")] == [address]
    images = page.eval_on_selector_all("img", "all => all.map(i => [i.naturalWidth, i.alt.length])")
    assert len(images) > 5 and all(width > 300 and alt > 20 for width, alt in images)
    for link in page.locator("nav a").all():
        link.click()
        assert 0 <= round(page.locator(link.get_attribute("href")).bounding_box()["y"]) < 700
    page.eval_on_selector_all("details", "all => all.forEach(d => d.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    # On paper nothing can scroll, so every table and figure has to fit the page's width.
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})
    assert (
        max(page.eval_on_selector_all("table, img", "all => all.map(e => e.getBoundingClientRect().right)"))
        <= 700
    )
    assert not page.locator("nav").is_visible() and page.pdf().startswith(b"%PDF")


def test_text_stays_text(browser, folders):
    page = browser.new_page()
    for html in (
        (folders / "a/report.html").read_text(),
        MarkdownIt().enable("table").render((folders / "a/report.md").read_text()),
    ):
        page.set_content(html)
        assert page.inner_text("h1") == TEXT and page.inner_text("td >> nth=0").startswith(TEXT)
        assert page.locator("script").count() == 0 and MODEL in page.locator("td").all_text_contents()
    cells = [
        row[0] for row in csv.reader((folders / "a/tables/analysis-fit-errors.csv").read_text().splitlines())
    ]
    assert f"'{MODEL}" in cells and MODEL not in cells
    assert r"\$\_\$\textless{}b" in (folders / "a/tables/analysis-fit-errors.tex").read_text()


def test_a_report_renders_again_with_a_template_and_vector_figures(folders):
    shutil.copytree(folders / "a", "a")
    write(
        '{% extends "report.html.j2" %}{% block footer %}<p id="mine">{{ document.title }}</p>{% endblock %}',
        "report.html.j2",
    )
    cli("report", "a", "--template", "report.html.j2", "--figures", "svg", "--figures", "pdf")
    html = Path("a/report.html").read_text()
    assert '<p id="mine">_a &lt;script&gt;' in html and 'id="claims"' in html
    assert len(list(Path("a/figures").glob("*.pdf"))) == len(list(Path("a/figures").glob("*.png"))) > 5
    assert "_a &lt;script" in Path("a/figures/analysis-plot-plot1.svg").read_text()
    assert Path("a/results.json").read_bytes() == (folders / "a/results.json").read_bytes()


SAMPLE = ROOT / "tests/formats/1"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n{{ nonsense }}", r"t.html.j2:2:1(.|\n)*'nonsense' is undefined"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ document.parse_file('t.html.j2') }}", "unsafe|no attribute"),
        ("{% include '../../pyproject.toml' %}", "pyproject"),
        ("\n\n{% if %}", "t.html.j2:3:1"),
    ],
)
def test_templates_run_in_a_sandbox_and_their_errors_have_a_line(source, message):
    shutil.copytree(SAMPLE / "report", "report")
    with pytest.raises(InputError, match=message):
        studyrunner.render("report", template=[write(source, "t.html.j2")])


def test_format_1_opens_whole():
    shutil.copytree(SAMPLE, "old")
    stored = studyrunner.load("old/report")
    assert stored.claims().status.tolist() == ["supported"] and len(stored.metrics()) == 5
    studyrunner.render("old/report")
    assert Path("old/report/report.html").read_text().count("<img") == 3
    assert studyrunner.diff("old/report", SAMPLE / "report").as_dict() == {
        "settings": [],
        "metrics": [],
        "claims": [],
        "verdicts": [],
    }
    # The stored weights, in the stored study, still give the stored error.
    sets = ["models.small.weights=old/weights.safetensors", "models.small.training=none"]
    again = studyrunner.run("old/report/study.yaml", set=sets).metrics().query("metric == 'mse'").value.item()
    assert again == pytest.approx(
        stored.metrics(per_seed=True).query("metric == 'mse' and seed == 1").value.item(), rel=1e-4
    )


def test_a_newer_or_damaged_format_is_refused_by_name():
    shutil.copytree(SAMPLE / "report", "new")
    write('{"format": 2}', "new/results.json")
    assert "report format 2" in cli("diff", "new", "new", status=2).stderr
    write('{"format": 1}', "new/results.json")
    assert "damaged" in cli("report", "new", status=2).stderr


def test_a_long_list_of_verdicts_is_counted_and_says_where_it_is_cut(folders):
    shutil.copytree(folders / "a", "many")
    results = read_json("many/results.json")
    ruling = next(ruling for ruling in results["verdicts"] if ruling["where"]["model"] == "small")
    results["verdicts"] = [ruling | {"verdict": "used"}] * 50 + [ruling | {"verdict": "absent"}] * 200
    write(json.dumps(results), "many/results.json")
    studyrunner.render("many")
    for page in ("many/report.html", "many/report.md"):
        text = Path(page).read_text("utf-8")
        assert "small, exact: 200 absent, 50 used" in text and "he first 200" in text


def test_a_large_sweeps_loss_curves_give_each_colour_one_meaning():
    swept = study(
        f"models.small.sweep={{architecture.width: {list(range(2, 22))}, training.steps: {list(range(1, 51))}}}"
    )
    meta = {"parameters": 1, "curve": {"steps": [1, 2], "loss": [2, 1]}}
    settings, training = model_sections(swept, {(model.label, 1): meta for model in swept.models})
    legend = {(series.tone, series.label) for panel in training.figures[0].panels for series in panel.series}
    assert len(legend) == len(dict(legend)) == 8
    assert "width [2, 3, 4, ..., 21]" in settings.tables[0].rows[1][1]
