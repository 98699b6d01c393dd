import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_in_order(page):
    blocks, names = (
        re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL),
        {"__name__": "page"},
    )
    for block in blocks:
        exec(compile(block, page.name, "exec"), names)
    assert "ll" in names


@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name
)
def test_an_example_reports_and_draws(script, tmp_path, capsys):
    runpy.run_path(str(script))
    assert capsys.readouterr().out
    assert (tmp_path / f"{script.stem}.png").exists() == ("savefig" in script.read_text())
