"""Small pipelines: run against NumPy, and then broken in one place, searched and repaired."""

import json
from pathlib import Path

import numpy as np
import pytest
import syncwise
from syncwise import TensorMap

KERNELS = Path(__file__).parent / "kernels"
PROXY_FENCE = 'asm volatile("fence.proxy.async.shared::cta;" ::: "memory");'
STORE_WAIT = 'asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");'
MULTIPLY_WAIT = 'asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");'
LOAD_WAIT = 'asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory");'


def source(name, old="", new=""):
    text = (KERNELS / name).read_text()
    assert old in text
    return text.replace(old, new, 1).replace('#include "pipeline.cuh"', (KERNELS / "pipeline.cuh").read_text())


def operands(rows, columns, depth):
    a, b = (np.random.default_rng(lines).integers(-3, 4, (lines, depth)).astype("f2") for lines in (rows, columns))
    return np.zeros((rows, columns), "f4"), a, b


def run_ring(*change):
    out, a, b = operands(64, 8, 512)
    maps = TensorMap(a, (64, 64), 128), TensorMap(b, (8, 64), 128)
    report = syncwise.run(source("ring.cu", *change), out, *maps, 512, grid=1, block=256, arch="sm_90a", strict=False)
    return report, np.array_equal(out, a.astype(float) @ b.T)


def run_pair(rows, *change):
    out, a, b = operands(2 * rows, 32, 64)
    maps = TensorMap(a, (rows, 64), 128), TensorMap(b, (16, 64), 128)
    text = f"#define ROWS {rows}\n" + source("pair.cu", *change)
    report = syncwise.run(text, out, *maps, grid=2, block=128, arch="sm_100a", strict=False)
    return report, np.array_equal(out, a.astype(float) @ b.T)


def said(report):
    return [(finding.severity, finding.message) for finding in report.findings]


def test_a_ring_gives_the_product():
    report, is_right = run_ring()
    assert is_right and not report.findings


@pytest.mark.parametrize("rows", [64, 128])
def test_a_pair_of_blocks_gives_the_product(rows):
    report, is_right = run_pair(rows)
    assert is_right and not report.findings


def test_a_hang_names_each_roles_barrier_and_who_is_missing():
    report, _ = run_ring("arrive(&empty[i % 3]);", "if (i < 3 || t < 224) arrive(&empty[i % 3]);")
    labels = [location.label for location in report.findings[0].locations]
    assert "thread 0 spins here for phase 1 of `empty[0]` (stage 0), which lacks 32 of its 128 arrivals" in labels
    assert "threads 224..255 should have arrived at `empty[0]` here" in labels
    assert any("threads 128..255 spin here for phase 2 of `full[0]`" in label for label in labels)


def test_accumulators_are_busy_until_their_wait():
    report, _ = run_ring(MULTIPLY_WAIT, "d0 *= 2;" + MULTIPLY_WAIT)
    assert said(report) == [("warning", "the accumulators of a `wgmma` are used before a wait covers it")]


@pytest.mark.parametrize(
    ("change", "severity", "words"),
    [
        (("wait(&done, 0);", "meet_cluster();"), "error", "an asynchronous write and a read of `column 0` in tensor"),
        ((LOAD_WAIT, ""), "warning", "in tensor memory"),
        (('if (t < 32) asm volatile("tcgen05.dealloc', 'if (t < 0) asm volatile("tcgen05.dealloc'), "error", "freeing"),
        (("columns + column +", "columns + column + 1 +"), "error", "column 32 of tensor memory"),
    ],
)
def test_faults_in_tensor_memory(change, severity, words):
    report, _ = run_pair(128, *change)
    assert any(found == severity and words in message for found, message in said(report)), said(report)


def test_a_cancelled_block_never_starts():
    owners = np.zeros(5, "i4")
    report = syncwise.run(source("cluster_work.cu"), owners, kernel="steal", grid=5, block=1, arch="sm_100a")
    assert owners.tolist() == [1] * 5 and not report.findings


def test_stores_to_another_block_and_the_size_of_a_bulk_copy():
    out, totals = np.zeros((2, 32), "i4"), np.zeros(4, "i4")
    launch = {"kernel": "exchange", "grid": 2, "block": 32, "arch": "sm_100a", "strict": False}
    assert not syncwise.run(source("cluster_work.cu"), out, totals, 16, **launch).findings
    assert out.tolist() == [list(range(131, 99, -1)), list(range(31, -1, -1))]
    assert totals.tolist() == [2 * 496, 0, 0, 0]
    short = syncwise.run(source("cluster_work.cu"), out, totals, 8, **launch)
    assert said(short) == [("error", "a bulk copy of 8 bytes, which is not a multiple of 16")]


def test_a_map_that_the_driver_would_refuse():
    with pytest.raises(syncwise.Error, match="no longer than its swizzle"):
        syncwise.run(source("staged_store.cu"), TensorMap(np.zeros((4, 128), "i4"), (1, 128), 64), 4, grid=1, block=128)


@pytest.fixture
def findings(command, tmp_path):
    def check(text):
        (tmp_path / "k.cu").write_text(text)
        return json.loads(command("check", "k.cu", "--arch", "sm_90a", "--format", "json"))["findings"]

    return check


@pytest.mark.parametrize("name", ["ring.cu", "staged_store.cu"])
def test_the_search_finds_nothing_in_a_correct_pipeline(findings, name):
    assert findings(source(name)) == []


@pytest.mark.parametrize(
    ("old", "new", "needs_maps"),
    [
        ("sizeof(Stage)", "sizeof(Stage) + 16", True),
        ("sizeof(Stage)", "sizeof(Stage) / 2", True),
        ("wait(&empty[i % 3], (i / 3 + 1) % 2);", "", False),
        # Only the third time round the ring does it wait for the wrong phase.
        ("i / 3 % 2", "i >= 3", False),
    ],
)
def test_the_search_infers_maps_a_block_and_sizes(findings, command, old, new, needs_maps):
    found = findings(source("ring.cu", old, new))[0]
    replay = found["witness"]["replay"]
    assert {"tensormap:bytes=8192", "tensormap:bytes=1024", "256"} <= set(replay)
    assert "the tensor maps" in found["guesses"] or not needs_maps
    again = json.loads(command(replay[0], "--format", "json", *replay[1:]))
    assert found["rule"] in [finding["rule"] for finding in again["findings"]]


@pytest.mark.parametrize(
    ("name", "line"), [("staged_store.cu", PROXY_FENCE), ("staged_store.cu", STORE_WAIT), ("ring.cu", MULTIPLY_WAIT)]
)
def test_fix_puts_back_a_fence_or_the_right_wait(command, tmp_path, name, line):
    whole = source(name)
    (tmp_path / "k.cu").write_text("\n".join(kept for kept in whole.split("\n") if kept.strip() != line))
    command("fix", "k.cu", "--arch", "sm_90a", "--write")
    lines = [
        [kept.strip() for kept in text.split("\n") if kept.strip() != "}"]
        for text in (whole, (tmp_path / "k.cu").read_text())
    ]
    assert lines[0] == lines[1]
