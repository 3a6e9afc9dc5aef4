"""The instruction forms whose results are recorded on a GPU.

A form is PTX that reads the registers a, b, c and d and writes r. Each operand has a class, which gives its
width and its values.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

ROUNDINGS = ["rn", "rz", "rm", "rp"]
INTEGERS = ["u16", "s16", "u32", "s32", "u64", "s64"]
HALVES = ["f16", "bf16", "f16x2", "bf16x2"]


@dataclass(frozen=True)
class Form:
    code: str
    result: str
    operands: tuple[str, ...]
    # "exact", or the error that the PTX ISA allows: relative, absolute, and the largest |a| that it speaks of.
    error: str = "exact"


def plain(opcode: str, result: str, *operands: str, error: str = "exact") -> Form:
    return Form(f"{opcode} r, {', '.join('abcd'[: len(operands)])};", result, operands, error)


def integer_forms() -> Iterator[Form]:
    for ty in INTEGERS:
        for op in ["add", "sub", "mul.lo", "mul.hi", "min", "max", "div", "rem"]:
            yield plain(f"{op}.{ty}", ty, ty, ty)
        for op in ["mad.lo", "mad.hi", "sad"]:
            yield plain(f"{op}.{ty}", ty, ty, ty, ty)
        yield plain(f"shr.{ty}", ty, ty, "count")
        for relation in ["eq", "ne", "lt", "le", "gt", "ge"]:
            yield plain(f"set.{relation}.u32.{ty}", "u32", ty, ty)
        if ty[0] == "s":
            yield from (plain(f"{op}.{ty}", ty, ty) for op in ["abs", "neg"])
        if ty[1:] != "64":
            wide = f"{ty[0]}{2 * int(ty[1:])}"
            yield plain(f"mul.wide.{ty}", wide, ty, ty)
            yield plain(f"mad.wide.{ty}", wide, ty, ty, wide)
        if ty[1:] != "16":
            yield plain(f"bfe.{ty}", ty, ty, "count", "count")
            yield from (plain(f"bfind{shift}.{ty}", "u32", ty) for shift in ["", ".shiftamt"])
            chains = [("add.cc", "addc", ""), ("sub.cc", "subc", ""), ("mad.lo.cc", "madc.hi", ", c")]
            for first, second, third in chains:
                yield Form(f"{first}.{ty} r, a, b{third}; {second}.{ty} r, c, b{third};", ty, (ty, ty, ty))
            # The 128-bit division of nvcc mixes additions and subtractions in one chain.
            for chain in [
                "sub.cc.@ r, a, b; addc.@ r, c, b;",
                "add.cc.@ r, a, b; subc.@ r, c, b;",
                "sub.cc.@ r, a, b; madc.lo.@ r, c, b, a;",
                "mad.hi.cc.@ r, a, b, c; subc.@ r, c, b;",
                "sub.cc.@ r, a, b; subc.cc.@ r, c, b; addc.@ r, r, 0;",
                "add.cc.@ r, a, b; subc.cc.@ r, c, b; addc.cc.@ r, r, a; subc.@ r, r, 0;",
            ]:
                yield Form(chain.replace("@", ty), ty, (ty, ty, ty))
    for bits in ["16", "32", "64"]:
        ty = f"u{bits}"
        yield from (plain(f"{op}.b{bits}", ty, ty, ty) for op in ["and", "or", "xor"])
        yield from (plain(f"{op}.b{bits}", ty, ty) for op in ["not", "cnot"])
        yield plain(f"shl.b{bits}", ty, ty, "count")
        yield Form(f"shl.b{bits} r, a, 5; shr.s{bits} r, r, 3; shr.u{bits} r, r, 1;", ty, (ty,))
        if bits != "16":
            yield from (plain(f"{op}.b{bits}", "u32", ty) for op in ["popc", "clz"])
            yield plain(f"brev.b{bits}", ty, ty)
            yield plain(f"bfi.b{bits}", ty, ty, ty, "count", "count")


def word_forms() -> Iterator[Form]:
    words = ("u32", "u32", "u32")
    yield from (plain(f"{op}.sat.s32", "u32", "u32", "u32") for op in ["add", "sub"])
    for half, ty in product(["lo", "hi"], ["u32", "s32"]):
        yield plain(f"mul24.{half}.{ty}", "u32", "u32", "u32")
        yield plain(f"mad24.{half}.{ty}", "u32", *words)
    for mode in ["", ".f4e", ".b4e", ".rc8", ".ecl", ".ecr", ".rc16"]:
        yield plain(f"prmt.b32{mode}", "u32", *words)
    for mode in ["clamp", "wrap"]:
        yield from (plain(f"shf.{side}.{mode}.b32", "u32", "u32", "u32", "count") for side in "lr")
        yield from (plain(f"szext.{mode}.{ty}", "u32", "u32", "count") for ty in ["u32", "s32"])
        yield plain(f"bmsk.{mode}.b32", "u32", "count", "count")
    yield from (Form(f"lop3.b32 r, a, b, c, {table};", "u32", words) for table in [0x96, 0xE8, 0x1B])
    yield Form("and.b32 b, b, 31; rem.s32 c, c, 9; fns.b32 r, a, b, c;", "u32", words)
    for op, left, right in product(["dp4a", "dp2a.lo", "dp2a.hi"], ["u32", "s32"], ["u32", "s32"]):
        yield plain(f"{op}.{left}.{right}", "u32", *words)
    yield from (plain(op, "u32", "u32", "u32") for op in ["add.s16x2", "min.u16x2", "max.s16x2", "max.relu.s32"])
    yield plain("slct.b32.s32", "u32", *words)
    yield plain("slct.b32.f32", "u32", "u32", "u32", "f32")
    yield Form(
        "setp.lt.s32 p, a, c; setp.gt.xor.u32 p|q, a, b, !p; selp.b32 r, a, b, p; @q not.b32 r, r;", "u32", words
    )


def video_forms() -> Iterator[Form]:
    words = ("u32", "u32", "u32")
    for types in ["u32.u32.u32", "s32.s32.s32", "u32.s32.u32"]:
        for op, lanes, suffix in product(["vadd", "vsub", "vavrg", "vabsdiff", "vmin", "vmax"], "24", ["", ".sat"]):
            yield plain(f"{op}{lanes}.{types}{suffix}", "u32", *words)
        yield from (plain(f"vabsdiff{lanes}.{types}.add", "u32", *words) for lanes in "24")
        yield from (plain(f"vset{lanes}.{types[4:]}.{test}", "u32", *words) for lanes in "24" for test in ["eq", "gt"])
        yield Form(f"vsub4.{types}.sat r.b20, a.b7150, b.b2264, c;", "u32", words)
        yield Form(f"vadd2.{types} r.h1, a.h21, b.h03, c;", "u32", words)
        for op in ["vadd", "vsub", "vabsdiff", "vmin", "vmax"]:
            yield Form(f"{op}.{types}.sat r, a.b2, b.h1;", "u32", words)
            yield Form(f"{op}.{types}.add r, a.h0, b.b3, c;", "u32", words)
            yield Form(f"{op}.{types} r.b1, a.b0, b.b1, c;", "u32", words)
    yield Form("vshr.u32.u32.u32.clamp.add r, a, b, c;", "u32", ("u32", "count", "u32"))
    yield Form("vshl.u32.u32.u32.wrap r, a, b;", "u32", ("u32", "count"))


def float_forms() -> Iterator[Form]:
    arities = {"add": 2, "sub": 2, "mul": 2, "fma": 3, "div": 2, "rcp": 1, "sqrt": 1}
    for (op, arity), ty, rounding in product(arities.items(), ["f32", "f64"], ROUNDINGS):
        yield plain(f"{op}.{rounding}.{ty}", ty, *[ty] * arity)
    for op, arity in arities.items():
        yield plain(f"{op}.rn.ftz.f32", "f32", *["f32"] * arity)
    for op, suffix in product(["add", "mul", "fma"], ["sat.f32", "sat.f16", "ftz.f16"]):
        yield plain(f"{op}.rn.{suffix}", suffix[4:], *[suffix[4:]] * arities[op])
    for ty in ["f32", "f64", *HALVES]:
        yield from (plain(f"{op}.{ty}", ty, ty, ty) for op in ["min", "max"])
        yield from (plain(f"{op}.NaN.{ty}", ty, ty, ty) for op in ["min", "max"] if ty != "f64")
        yield from (plain(f"{op}.{ty}", ty, ty) for op in ["abs", "neg"])
        for relation in ["eq", "ne", "lt", "ge", "equ", "neu", "leu", "gtu", "num", "nan"]:
            yield plain(f"set.{relation}.u32.{ty}", "u32", ty, ty)
    for ty in HALVES:
        yield from (plain(f"{op}.rn.{ty}", ty, *[ty] * arities[op]) for op in ["add", "sub", "mul", "fma"])
        yield plain(f"fma.rn.relu.{ty}", ty, ty, ty, ty)
        yield plain(
            f"set.lt.{ty}.{ty.replace('bf16', 'f32') if ty == 'bf16' else ty}", ty, *["f32" if ty == "bf16" else ty] * 2
        )
    for ty in ["f32", "f64"]:
        yield plain(f"copysign.{ty}", ty, ty, ty)
        for test in ["finite", "infinite", "number", "notanumber", "normal", "subnormal"]:
            yield Form(f"testp.{test}.{ty} p, a; selp.b32 r, 1, 0, p;", "u32", (ty,))


def approximate_forms() -> Iterator[Form]:
    def within(relative: float, absolute: float = 2.0**-149, domain: float = float("inf")) -> str:
        return f"{relative} {absolute} {domain}"

    for flush in ["", ".ftz"]:
        tiny = 2.0**-126 if flush else 2.0**-148
        unary = {"rcp": 2.0**-23, "sqrt": 2.0**-23, "rsqrt": 2.0**-22.9, "ex2": 2.0**-22}
        for op, relative in unary.items():
            yield plain(f"{op}.approx{flush}.f32", "f32", "f32", error=within(relative, tiny))
        yield plain(f"lg2.approx{flush}.f32", "f32", "f32", error=within(2.0**-22, 2.0**-22))
        yield from (
            plain(f"{op}.approx{flush}.f32", "f32", "f32", error=within(0, 2.0**-14.7, 314)) for op in ["sin", "cos"]
        )
        yield from (
            plain(f"div.{kind}{flush}.f32", "f32", "f32", "f32", error=within(2.0**-22, tiny))
            for kind in ["approx", "full"]
        )
    yield plain("tanh.approx.f32", "f32", "f32", error=within(2.0**-11))
    yield plain("tanh.approx.f16", "f16", "f16", error=within(0, 2.0**-10.987))
    yield plain("tanh.approx.bf16", "bf16", "bf16", error=within(0, 2.0**-8))
    yield plain("ex2.approx.f16", "f16", "f16", error=within(2.0**-9.9, 2.0**-24))
    yield plain("ex2.approx.ftz.bf16", "bf16", "bf16", error=within(2.0**-7, 2.0**-126))
    yield plain("rsqrt.approx.f64", "f64", "f64", error=within(2.0**-20, 0))
    yield plain("rcp.approx.ftz.f64", "f64", "f64", error=within(2.0**-19, 2.0**-1022))


def conversion_forms() -> Iterator[Form]:
    def held(ty: str) -> str:
        return "u32" if ty[1:] == "8" else ty

    for to, source in product(["u8", "s8", *INTEGERS], repeat=2):
        widens = int(to[1:]) > int(source[1:]) and (to[0] == "s" or source[0] == "u")
        yield plain(f"cvt.{to}.{source}", held(to), held(source))
        if to != source and not widens:
            yield plain(f"cvt.sat.{to}.{source}", held(to), held(source))
    for real, whole in product(["f16", "bf16", "f32", "f64"], ["s16", "u32", "s32", "u64", "s64"]):
        for rounding in ROUNDINGS if whole[1:] != "16" and real in ("f32", "f64") else ["rn", "rz"]:
            yield plain(f"cvt.{rounding}.{real}.{whole}", real, whole)
            yield plain(f"cvt.{rounding}i.{whole}.{real}", whole, real)
    for rounding in ROUNDINGS:
        yield from (plain(f"cvt.{rounding}i.{ty}.{ty}", ty, ty) for ty in ["f16", "f32", "f64"])
        for to, source in [("f16", "f32"), ("bf16", "f32"), ("f32", "f64"), ("f16", "f64"), ("bf16", "f64")]:
            yield plain(f"cvt.{rounding}.{to}.{source}", to, source)
    for to, source in [("f32", "f16"), ("f32", "bf16"), ("f64", "f16"), ("f64", "f32")]:
        yield plain(f"cvt.{to}.{source}", to, source)
    yield from (plain(op, "f32", "f32") for op in ["cvt.sat.f32.f32", "cvt.ftz.f32.f32", "cvt.rpi.ftz.f32.f32"])
    yield from (plain(f"cvt.{rounding}.tf32.f32", "f32", "f32") for rounding in ["rna", "rn", "rz"])
    for ty, clamp in product(["f16x2", "bf16x2"], ["", ".relu", ".satfinite"]):
        yield plain(f"cvt.rn{clamp}.{ty}.f32", ty, "f32", "f32")
    for ty in ["e4m3x2", "e5m2x2"]:
        yield from (plain(f"cvt.rn.satfinite{relu}.{ty}.f32", "u16", "f32", "f32") for relu in ["", ".relu"])
        yield plain(f"cvt.rn.satfinite.{ty}.f16x2", "u16", "f16x2")
        yield plain(f"cvt.rn.f16x2.{ty}", "f16x2", "u16")
    yield from (plain(f"cvt.pack.sat.{ty}.s32", "u32", "u32", "u32") for ty in ["u16", "s16"])


def atomic_forms() -> Iterator[Form]:
    words = [
        "add.u32",
        "add.u64",
        "min.s32",
        "max.u64",
        "and.b32",
        "or.b64",
        "xor.b32",
        "inc.u32",
        "dec.u32",
        "exch.b32",
    ]
    reals = ["add.f32", "add.f64", "add.noftz.f16", "add.noftz.bf16x2"]
    for op, space in product([*words, *reals, "cas.b32"], ["global", "shared"]):
        ty = op.split(".")[-1].replace("b32", "u32").replace("b64", "u64")
        place, raw = ("[out]" if space == "global" else "[cell]"), f"b{width(ty)}"
        update = f"atom.{space}.{op} c, {place}, b{', c' if 'cas' in op else ''};"
        yield Form(f"st.{space}.{raw} {place}, a; {update} ld.volatile.{space}.{raw} r, {place};", ty, (ty, ty, ty))


def warp_forms() -> Iterator[Form]:
    for mode, control in product(["up", "down", "bfly", "idx"], [0, 31, 0x181F, 0x1000, 0x1005]):
        yield Form(f"shfl.sync.{mode}.b32 r|p, a, b, {control}, -1; @p not.b32 r, r;", "u32", ("noise", "count"))
    halves = "mov.u32 t, %laneid; setp.lt.u32 q, t, 12; selp.b32 t, 0xfff, 0xfffff000, q;"
    for vote in ["all", "any", "uni"]:
        yield Form(
            f"{halves} setp.gt.s32 p, a, 1; vote.sync.{vote}.pred p, p, t; selp.b32 r, 1, 0, p;", "u32", ("u32",)
        )
    yield Form("setp.gt.s32 p, a, b; vote.sync.ballot.b32 r, !p, -1;", "u32", ("u32", "u32"))
    for ty in ["32", "64"]:
        yield Form(f"match.any.sync.b{ty} r, a, -1;", "u32", (f"u{ty}",))
        yield Form(
            f"shr.u{ty} a, a, {int(ty) - 1}; match.all.sync.b{ty} r|p, a, -1; @p sub.u32 r, r, 2;", "u32", (f"u{ty}",)
        )
    for op in ["add.s32", "min.s32", "max.u32", "and.b32", "or.b32", "xor.b32"]:
        yield Form(f"{halves} redux.sync.{op} r, a, t;", "u32", ("noise",))
    yield from (Form(f"mov.u32 r, %lanemask_{relation};", "u32", ()) for relation in ["eq", "lt", "le", "gt", "ge"])
    yield Form("setp.gt.s32 p, a, 1; bar.red.popc.u32 r, 0, p;", "u32", ("u32",))


def vector(name: str, count: int) -> str:
    return "{" + ", ".join(f"{name}{index}" for index in range(count)) + "}"


def digest(count: int, bits: int = 32) -> str:
    """Folds the registers o0, o1, ... into r so that their order counts."""
    widen = "cvt.u64.u32" if bits == 32 else "mov.b64"
    return "mov.b64 r, 0; " + " ".join(f"{widen} w, o{index}; mad.lo.u64 r, r, 1000003, w;" for index in range(count))


def matrix_forms() -> Iterator[Form]:
    """Operands are small whole numbers, so that every order of summing gives the same bits."""

    def loaded(name: str, count: int, ty: str, bits: int = 32) -> str:
        loads = (
            f"ld.global.b{bits} {name}{index}, [in+{{small_{ty}}}+{'xyz'.index(name) * 800 + index * 72}];"
            for index in range(count)
        )
        return f".reg .b{bits} {name}<{count}>; " + " ".join(loads)

    shapes = [
        ("m16n8k16", "f32.f16.f16.f32", 4, 2, 4),
        ("m16n8k16", "f16.f16.f16.f16", 4, 2, 2),
        ("m16n8k8", "f32.f16.f16.f32", 2, 1, 4),
        ("m16n8k16", "f32.bf16.bf16.f32", 4, 2, 4),
        ("m16n8k8", "f32.tf32.tf32.f32", 4, 2, 4),
        ("m16n8k4", "f32.tf32.tf32.f32", 2, 1, 4),
        ("m16n8k32", "s32.s8.s8.s32", 4, 2, 4),
        ("m16n8k16", "s32.u8.s8.s32", 2, 1, 4),
        ("m8n8k16", "s32.s8.s8.s32", 1, 1, 2),
        ("m16n8k32", "f32.e4m3.e5m2.f32", 4, 2, 4),
        ("m8n8k4", "f64.f64.f64.f64", 1, 1, 2),
    ]
    for shape, types, in_a, in_b, in_c in shapes:
        _, a, b, c = types.replace("tf32", "f32").replace("u8", "s8").split(".")
        bits = 64 if a == "f64" else 32
        setup = f"{loaded('x', in_a, a, bits)} {loaded('y', in_b, b, bits)} {loaded('z', in_c, c, bits)} .reg .b{bits} o<4>;"
        operands = f"{vector('o', in_c)}, {vector('x', in_a)}, {vector('y', in_b)}, {vector('z', in_c)}"
        yield Form(f"{setup} mma.sync.aligned.{shape}.row.col.{types} {operands}; {digest(in_c, bits)}", "u64", ())
    rows = "mov.u32 t, %tid.x; xor.b32 t, t, 5; and.b32 t, t, 31; shl.b32 t, t, 4; mov.u32 u, scratch; add.u32 t, t, u;"
    for count, transposed in product([1, 2, 4], ["", ".trans"]):
        kind = f"sync.aligned.m8n8.x{count}{transposed}.shared.b16"
        load = f"ldmatrix.{kind} {vector('o', count)}, [t];"
        yield Form(
            f".reg .b32 o<4>; st.shared.b64 [cell], a; bar.sync 0; {rows} {load} {digest(count)}", "u64", ("u64noise",)
        )
        store = f"mov.u32 u, %tid.x; setp.lt.u32 p, u, 32; {rows} @p stmatrix.{kind} [t], {vector('x', count)};"
        yield Form(
            f"{loaded('x', count, 's8')} st.shared.b64 [cell], 0; bar.sync 0; {store} bar.sync 0; ld.shared.b64 r, [cell];",
            "u64",
            (),
        )
    yield plain("movmatrix.sync.aligned.m8n8.trans.b16", "u32", "noise")
    fragments = [
        ("m16n16k16", "f16", "f32", 8, 8, 8),
        ("m32n8k16", "f16", "f16", 8, 8, 4),
        ("m8n32k16", "bf16", "f32", 2, 8, 8),
    ]
    fragments += [("m16n16k16", "s8", "s32", 2, 2, 8), ("m16n16k8", "tf32", "f32", 4, 4, 8)]
    for (shape, ty, total, in_a, in_b, in_c), (left, right) in product(fragments, [("row", "col"), ("col", "row")]):
        table, kind = ty.replace("tf32", "f32"), f"sync.aligned.{left}.{shape}"
        types = f"{total}.{total}" if ty == "f16" else f"{total}.{ty}.{ty}.{total}"
        x, y, o = vector("x", in_a), vector("y", in_b), vector("o", in_c)
        lines = [
            ".reg .b32 x<8>, y<8>, o<8>; mov.u32 t, %tid.x; setp.ge.u32 p, t, 32; @p ret;",
            f"wmma.load.a.{kind}.global.{ty} {x}, [table+{{small_{table}}}], 32;",
            f"wmma.load.b.sync.aligned.{right}.{shape}.global.{ty} {y}, [table+{{small_{table}}}+512], 48;",
            f"wmma.load.c.{kind}.global.{total} {o}, [table+{{small_{total}}}], 32;",
            f"wmma.mma.sync.aligned.{left}.{right}.{shape}.{types} {o}, {x}, {y}, {o};",
            f"wmma.store.d.{kind}.global.{total} [results+1024], {o};",
        ]
        yield Form(" ".join(lines) + (digest(in_c) if shape == "m16n16k16" else "mov.b64 r, 0;"), "u64", ())


def width(ty: str) -> int:
    return 16 if ty in ("u16", "s16", "f16", "bf16") else 64 if "64" in ty else 32


def all_forms() -> list[Form]:
    groups = [integer_forms, word_forms, video_forms, float_forms, approximate_forms, conversion_forms]
    return [form for group in [*groups, atomic_forms, warp_forms, matrix_forms] for form in group()]
