"""Compiles a few Triton kernels for every GPU that Triton knows, into the folder given. Needs no GPU."""

import itertools
import pathlib
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

WAVE64 = ["gfx908", "gfx90a", "gfx942", "gfx950"]
WAVE32 = ["gfx1100", "gfx1150", "gfx1200", "gfx1250"]


@triton.jit
def matmul(a, b, c, depth, BLOCK: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for first in range(0, depth, STEP):
        inner = first + tl.arange(0, STEP)
        left = tl.load(a + rows[:, None] * depth + inner[None, :])
        right = tl.load(b + columns[None, :] * depth + inner[:, None])
        total += tl.dot(left, right)
    tl.store(c + rows[:, None] * depth + columns[None, :], total)


@triton.jit
def attention(a, b, c, depth, BLOCK: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    width = tl.arange(0, 64)
    query = tl.load(a + rows[:, None] * 64 + width[None, :])
    total = tl.zeros((BLOCK, 64), tl.float32)
    peak = tl.full((BLOCK,), -1e30, tl.float32)
    for first in range(0, depth, STEP):
        keys = tl.load(b + (first + tl.arange(0, STEP))[:, None] * 64 + width[None, :])
        scores = tl.dot(query, tl.trans(keys))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - new_peak[:, None])
        total = total * tl.exp2(peak - new_peak)[:, None] + tl.dot(weights.to(keys.dtype), keys)
        peak = new_peak
    tl.store(c + rows[:, None] * 64 + width[None, :], total)


@triton.jit
def scan(a, b, c, depth, BLOCK: tl.constexpr, STEP: tl.constexpr):
    places = tl.program_id(0) * BLOCK * STEP + tl.arange(0, BLOCK * STEP)
    values = tl.load(a + places, places < depth).to(tl.float32)
    weights = tl.softmax(values) * tl.load(b + places, places < depth).to(tl.float32)
    tl.store(c + places, tl.cumsum(weights), places < depth)
    tl.atomic_add(c, tl.sum(weights))


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    shapes = [("fp16", 128, 64), ("bf16", 64, 32), ("fp32", 32, 32)]
    for processor, kernel, shape in itertools.product(
        WAVE64 + WAVE32, [matmul, attention, scan], shapes
    ):
        element, block, step = shape
        signature = {"a": f"*{element}", "b": f"*{element}", "c": "*fp32", "depth": "i32"}
        signature |= {"BLOCK": "constexpr", "STEP": "constexpr"}
        aligned = {(position,): [["tt.divisibility", 16]] for position in range(4)}
        source = triton.compiler.ASTSource(
            kernel, signature, {"BLOCK": block, "STEP": step}, aligned
        )
        target = GPUTarget("hip", processor, 64 if processor in WAVE64 else 32)
        code = triton.compile(source, target=target, options={"num_stages": 2}).asm["hsaco"]
        (folder / f"{processor}-{kernel.__name__}-{element}.co").write_bytes(code)


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
