#!/usr/bin/env python3
"""Print crates/runtime/exports.txt: the name of each function that the stand-in for CUDA's libraries exports.

The runtime's and cuBLAS's names come from NVIDIA's libraries, and the driver's from cudaTypedefs.h. A driver function
is followed by the CUDA version that brought it in, which `cuGetProcAddress` needs.
"""

import argparse
import re
import subprocess
from collections import defaultdict
from pathlib import Path


def library_names(library: Path) -> set[str]:
    listing = subprocess.run(["nm", "-D", "--defined-only", library], capture_output=True, text=True, check=True)
    return set(re.findall(r" T (_*cu\w+)", listing.stdout))


def driver_names(header: Path) -> dict[str, int]:
    """The Nth version of a function is exported with `_vN`. A per-thread variant belongs to the version before it."""
    versions: dict[str, set[int]] = defaultdict(set)
    typedefs = re.findall(r"\*PFN_(cu\w+?)_v(\d+)(_pt\w\w)?\)", header.read_text())
    for name, version, _ in (typedef for typedef in typedefs if not typedef[2]):
        versions[name].add(int(version))
    names = {"cuProfilerStart": 4000, "cuProfilerStop": 4000}
    for name, version, variant in typedefs:
        number = sum(earlier <= int(version) for earlier in versions[name])
        names[name + (f"_v{number}" if number > 1 else "") + variant] = int(version)
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("typedefs", type=Path, help="cudaTypedefs.h")
    parser.add_argument("libraries", type=Path, nargs="+", help="libcudart 12 and 13, libcublas and libcublasLt")
    options = parser.parse_args()
    names = set().union(*map(library_names, options.libraries))
    # cuBLAS also exports its own internals, and a Fortran interface. Its headers name neither.
    headers = "".join(header.read_text() for header in options.typedefs.parent.glob("cublas*.h"))
    declared = set(re.findall(r"\w+", headers))
    lines = [name for name in names if "cuda" in name or name in declared]
    lines += [f"{name} {version}" for name, version in driver_names(options.typedefs).items()]
    print("\n".join(sorted(lines)))


if __name__ == "__main__":
    main()
