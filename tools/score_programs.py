#!/usr/bin/env python3
"""Score a syncwise build on files that have host code. Prints each miss, then the totals.

hosts  `check` with nothing given: it reads the blocks; a bug is an error at its line; correct files get no error
exec   `exec` on the source: a bug is an error at its line; correct programs end with status 0 and no finding
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from score import SOURCE, Json, Miss, found, lines_of, require


def call(program: Path, folder: Path, *words: str) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run([program, *words], cwd=folder, capture_output=True, text=True, timeout=150, check=False)
    except subprocess.TimeoutExpired:
        raise Miss("no answer in 150 s") from None
    require(done.returncode in (0, 1), f"exited with {done.returncode}: {done.stderr.strip()[-150:]!r}")
    return done


def require_error(report: Json, text: str) -> None:
    rule = re.findall(r"// expect: (.*)", text)[0]
    line = next(n for n, words in enumerate(text.splitlines(), 1) if "// <- here" in words)
    named = [f for f in report["findings"] if f["rule"] == rule and line in lines_of(f)]
    require(named, f"no {rule} at line {line}; found {found(report)}")
    require(any(f["severity"] == "error" for f in named), "only a warning")


def judge_host(program: Path, folder: Path, text: str) -> None:
    report = json.loads(call(program, folder, "check", SOURCE, "--format", "json").stdout)
    if "// expect: clean" in text:
        require(all(f["severity"] != "error" for f in report["findings"]), f"false error: {found(report)}")
    else:
        require_error(report, text)
    for stated in re.findall(r"// blocks: (.*)", text):
        read = {",".join(map(str, launch["block"])) for kernel in report["kernels"] for launch in kernel["launches"]}
        require(read == set(stated.split()), f"read the blocks {sorted(read)}")
        require("// expect: clean" not in text or not report["findings"], f"noise: {found(report)}")


def judge_exec(program: Path, folder: Path, text: str) -> None:
    done = call(program, folder, "exec", "--report", "report.json", SOURCE)
    report = json.loads((folder / "report.json").read_text())
    require(report["launches"] > 0, "it launched nothing")
    if "// expect: clean" in text:
        is_clean = done.returncode == 0 and done.stdout == "right\n" and not report["findings"]
        require(is_clean, f"said {done.stdout!r}, found {found(report)}")
    else:
        require_error(report, text)
        require(done.returncode == 1, "the exit status hides the error")


def main() -> int:
    tests = Path(__file__).resolve().parent.parent / "crates/syncwise/tests"
    modes = {"hosts": (judge_host, tests / "hosts"), "exec": (judge_exec, tests / "programs")}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("--program", type=Path, default=Path("target/release/syncwise"))
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--share", type=float, default=1.0, help="share of the files that must pass")
    options = parser.parse_args()
    judge, folder = modes[options.mode]
    files = sorted((options.folder or folder).glob("*.cu"))
    if not files or not options.program.is_file():
        sys.exit("no files, or no program")

    def passes(file: Path) -> bool:
        text = file.read_text()
        with tempfile.TemporaryDirectory() as scratch:
            for header in file.parent.glob("*.h"):
                shutil.copy(header, scratch)
            Path(scratch, SOURCE).write_text(re.sub(r" *//.*", "", text))
            try:
                judge(options.program.resolve(), Path(scratch), text)
                return True
            except Miss as miss:
                print(f"{file.name}: {miss}", flush=True)
            except (KeyError, OSError, TypeError, ValueError) as problem:
                print(f"{file.name}: the report does not follow design.md: {problem!r}", flush=True)
        return False

    with ThreadPoolExecutor(2) as pool:
        passed = sum(pool.map(passes, files))
    print(f"{options.mode}: {passed}/{len(files)}")
    return 0 if passed >= options.share * len(files) else 1


if __name__ == "__main__":
    sys.exit(main())
