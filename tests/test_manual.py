"""The manual's examples run, and its links lead to files."""

import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def extract_examples(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text("utf-8"))


@pytest.mark.parametrize("page", list(filter(extract_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    if page.name == "onnx.md":
        pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    namespace = {"__name__": "example"}
    for example in extract_examples(page):
        exec(example, namespace)
    plt.close("all")


@for_each_page
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@for_each_page
def test_no_merge_is_left_unfinished(page):
    assert not re.search(r"(?m)^(<{7}|>{7}) ", page.read_text("utf-8"))
