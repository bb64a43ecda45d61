"""Triton kernels that are compiled ahead of time, so that no GPU is needed."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def sound(data):
    places = tl.arange(0, 1024)
    values = tl.load(data + places)
    tl.store(data + places, values / tl.sum(values))


@triton.jit
def faulty(data):
    """On gfx942, a VALU must not read the result of a transcendental at once."""
    places = tl.arange(0, 256)
    values = tl.load(data + places)
    code: tl.constexpr = "v_exp_f32 $0, $1\nv_add_f32 $0, $0, $0"
    doubled = tl.inline_asm_elementwise(code, "=v,v", [values], tl.float32, True, 1)  # FAULT
    tl.store(data + places, doubled)


def compiled(kernel):
    source = triton.compiler.ASTSource(kernel, {"data": "*fp32"})
    return triton.compile(source, target=GPUTarget("hip", "gfx942", 64))
