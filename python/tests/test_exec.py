"""A Python program that uses the driver through cuda-python and NVRTC, under `syncwise exec`."""

import json
import subprocess
import sys

PROGRAM = '''
import sys
import numpy as np
from cuda.bindings import driver, nvrtc

def ok(result):
    assert int(result[0]) == 0, result
    return result[-1]

SOURCE = b"""extern "C" __global__ void reverse(float* data, int synchronises) {
  __shared__ float cell[64];
  cell[threadIdx.x] = data[threadIdx.x];
  if (synchronises) __syncthreads();
  data[threadIdx.x] = cell[63 - threadIdx.x];
}"""
program = ok(nvrtc.nvrtcCreateProgram(SOURCE, b"reverse.cu", 0, [], []))
ok(nvrtc.nvrtcCompileProgram(program, 2, [b"-arch=compute_90", b"-lineinfo"]))
ptx = b" " * ok(nvrtc.nvrtcGetPTXSize(program))
ok(nvrtc.nvrtcGetPTX(program, ptx))

ok(driver.cuInit(0))
ok(driver.cuCtxSetCurrent(ok(driver.cuDevicePrimaryCtxRetain(ok(driver.cuDeviceGet(0))))))
function = ok(driver.cuModuleGetFunction(ok(driver.cuModuleLoadData(ptx)), b"reverse"))
host, stream = np.arange(64, dtype=np.float32), ok(driver.cuStreamCreate(0))
data = ok(driver.cuMemAlloc(host.nbytes))
values = [np.array([int(data)], np.uint64), np.array([int(sys.argv[1])], np.int32)]
addresses = np.array([value.ctypes.data for value in values], np.uint64)
ok(driver.cuMemcpyHtoDAsync(data, host.ctypes.data, host.nbytes, stream))
ok(driver.cuLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, stream, addresses.ctypes.data, 0))
ok(driver.cuMemcpyDtoH(host.ctypes.data, data, host.nbytes))
print(host[0], host[63])
'''


def run(folder, synchronises):
    (folder / "program.py").write_text(PROGRAM)
    words = ["exec", "--report", "report.json", sys.executable, "program.py", synchronises]
    command = [sys.executable, "-m", "syncwise", *words]
    done = subprocess.run(command, check=False, cwd=folder, capture_output=True, text=True)
    return done, json.loads((folder / "report.json").read_text())


def test_it_computes(tmp_path):
    done, report = run(tmp_path, "1")
    assert (done.returncode, done.stdout, report["findings"]) == (0, "63.0 0.0\n", []), done.stderr


def test_it_checks(tmp_path):
    done, report = run(tmp_path, "0")
    assert done.returncode == 1
    assert "shared-race" in [finding["rule"] for finding in report["findings"]]
