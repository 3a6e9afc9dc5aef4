#!/usr/bin/env python3
"""Record what ptxas makes of random constant expressions, for the parser's tests. It needs no GPU."""

import argparse
import random
import struct
import subprocess
import tempfile
from pathlib import Path

OUTPUT = Path(__file__).resolve().parent.parent / "crates/ptx/tests/constants.tsv"
MARK = 0x1122334455667788
INTEGERS = ["0", "1", "3", "7", "65", "010", "0b101", "1U", "6U", "WARP_SZ", "0x7fffffffffffffff", "0xfabc000000000001"]
DOUBLES = ["1.0", ".5", "2.5e-1", "3e2", "0d4008000000000000"]
COMPARISONS = ["<", ">", "<=", ">=", "==", "!="]
OPERATORS = ["*", "/", "%", "+", "-", "<<", ">>", "&", "^", "|", "&&", "||", *COMPARISONS]


def double(rng: random.Random, depth: int) -> str:
    if depth == 0:
        return rng.choice(["", "-"]) + rng.choice(DOUBLES)
    text = f"{double(rng, depth - 1)} {rng.choice('+-*/')} {double(rng, rng.randrange(depth))}"
    return rng.choice([text, f"({text})"])


def integer(rng: random.Random, depth: int) -> str:
    if depth == 0:
        return rng.choice(["", "", "-", "-", "~", "!"]) + rng.choice(INTEGERS)
    first, second, third = (integer(rng, level) for level in (depth - 1, rng.randrange(depth), 0))
    binary = f"{first} {rng.choice(OPERATORS)} {second}"
    return rng.choice(
        [
            binary,
            f"({binary})",
            # These show whether the result is signed.
            f"({binary}) - 9 >> 1",
            f"(({binary}) - 9 < 0)",
            f"{third} ? {first} : {second}",
            f"({rng.choice(['.s64', '.u64'])}) {first}",
            f"({double(rng, 0)} {rng.choice(COMPARISONS)} {double(rng, 0)})",
        ]
    )


def evaluate(ptxas: str, expression: str, kind: str) -> bytes | None:
    """The eight bytes of a variable that the expression initialises, or None if ptxas refuses it."""
    mark = f"0d{MARK:016x}" if kind == "f64" else str(MARK)
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "in.ptx"), Path(folder, "out.cubin")
        source.write_text(f".version 8.0\n.target sm_90\n.visible .global .{kind} t[] = {{{mark}, {expression}}};\n")
        done = subprocess.run([ptxas, "-arch=sm_90", source, "-o", cubin], capture_output=True, check=False)
        return None if done.returncode else cubin.read_bytes().partition(struct.pack("<Q", MARK))[2][:8]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptxas")
    ptxas, rng, rows = parser.parse_args().ptxas, random.Random(0), []
    for number in range(400):
        if number % 10 == 0:
            expression, kind, layout, operand = double(rng, 2), "f64", "<Q", "F64"
        else:
            expression, kind, layout, operand = integer(rng, 1 + number % 3), "u64", "<q", "Int"
        if value := evaluate(ptxas, expression, kind):
            rows.append(f"{expression}\t{operand}({struct.unpack(layout, value)[0]})\n")
    OUTPUT.write_text("".join(rows))


if __name__ == "__main__":
    main()
