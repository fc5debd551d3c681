"""Every example runs: in the README and docs/, in examples/, and in the docstrings."""

import doctest
import re
import runpy
from pathlib import Path

import margrave
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if CODE.search(page.read_text("utf-8"))
]
PUBLIC = [
    getattr(module, name) for module in (margrave, margrave.projections) for name in module.__all__
]


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_prints_what_its_comments_say(page, capsys):
    code = "\n".join(CODE.findall(page.read_text("utf-8")))
    exec(compile(code, page.name, "exec"), {"__name__": "__main__"})
    printed = capsys.readouterr().out.splitlines()
    assert set(re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)) <= set(printed)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs_and_reports(script, capsys):
    runpy.run_path(script)
    assert "violation" in capsys.readouterr().out


@pytest.mark.parametrize(
    "item",
    [item for item in PUBLIC if callable(item) and ">>>" in item.__doc__],
    ids=lambda item: item.__name__,
)
def test_a_docstrings_example_holds(item):
    example = doctest.DocTestParser().get_doctest(item.__doc__, {}, item.__name__, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0
