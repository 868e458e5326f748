"""Every example and every Python block of the manual runs as written."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_example_runs_and_reports(path, capsys):
    if path.stem == "two_workers":
        printed = subprocess.check_output([sys.executable, path], text=True, timeout=300)
        assert float(re.search(r"replicas: (\S+) nats", printed)[1]) > 0.3
    else:
        runpy.run_path(str(path), run_name="__main__")
        assert capsys.readouterr().out or any(Path().iterdir())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs_and_its_links_resolve(page):
    text = page.read_text(encoding="utf-8")
    exec(compile("\n".join(BLOCK.findall(text)), page.name, "exec"), {"__name__": "__main__"})
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
