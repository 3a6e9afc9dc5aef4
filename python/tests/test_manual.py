"""Runs each example of the manual's Python page, as the test file that it is."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLES, ids=[re.findall(r"def test_(\w+)", text)[0] for text in EXAMPLES])
def test_example(example, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    (tmp_path / "example.py").write_text(example)
    for name, test in runpy.run_path(str(tmp_path / "example.py"), run_name="example").items():
        if name.startswith("test_"):
            test()
