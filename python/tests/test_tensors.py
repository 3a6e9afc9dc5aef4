"""`wgmma` and tensor copies, against what an H100 did. tools/record_tensors.py makes the record."""

import base64
import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import syncwise
from numpy.lib.stride_tricks import as_strided
from tensor_cases import BITS, all_cases

RECORDED = json.loads((Path(__file__).parent / "h100/tensors.json").read_text())
FAULTS = {"715": "illegal-instruction", "716": "memory-fault"}
# By the types of D and A, as a share of the largest sum.
ERRORS = {"f32.f16": 2**-21, "f32.bf16": 2**-21, "f32.tf32": 2**-21, "f32.e4m3": 2**-11, "f32.e5m2": 2**-11}
HALF_ERROR = 2**-10


def run(case):
    # The tensor lies in the input's buffer, so that what lands after its last row comes back too.
    output, memory = np.zeros(case.output_bytes, np.uint8), np.frombuffer(case.data + case.tensor, np.uint8).copy()
    args, tensor = [output, memory], memory[len(case.data) :]
    if map := case.map:
        size = BITS[map.element] // 8
        view = as_strided(tensor.view(f"u{size}"), map.sizes[::-1], [size, *map.strides[:-1]][::-1])
        corners = tuple(corner[::-1] for corner in map.corners) or None
        options = (map.swizzle, map.steps[::-1], map.fills_nan, corners, map.element)
        args.append(syncwise.TensorMap(view, map.box[::-1], *options))
    report = syncwise.run(case.ptx, *args, grid=1, block=128, strict=False)
    return report, output.tobytes() + tensor.tobytes()


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.name)
def test_it_does_what_the_h100_did(case):
    (report, result), recorded = run(case), RECORDED[case.name]
    if "fault" in recorded:
        assert report.outcome == FAULTS[recorded["fault"].split()[-1]]
        assert [finding.rule for finding in report.findings] == ["out-of-bounds"]
        return
    assert (report.outcome, list(report.findings)) == ("ok", [])
    if "digest" in recorded:
        assert hashlib.sha256(result).hexdigest()[:16] == recorded["digest"]
        return
    total, left, _ = case.name.split()[1].split(".")
    ours, theirs = (
        np.frombuffer(data, "f2" if total == "f16" else "f4").astype(float)
        for data in (result, base64.b64decode(recorded["output"]))
    )
    assert np.abs(ours - theirs).max() <= ERRORS.get(f"{total}.{left}", HALF_ERROR) * np.abs(theirs).max()
