"""What the CPU kernel compiles to for Arm's servers and laptops, from any machine."""

import os
import subprocess
import sys

_SCRIPT = """
import re
import llvmlite.binding as llvm, numba, numpy as np

numba.njit(lambda: 0)()  # fixes the target before the features are changed
numba.config.CPU_FEATURES = "+neon"
from han_model.kernels.cpu.tiles import INTEGER_PRODUCTS, LANES, ROWS, product, store
numba.config.CPU_FEATURES = ""

@numba.njit(_nrt=False)
def gates(states, weights, out):
    for gate, tile in enumerate(product(states, 0, 0, weights, 0, LANES, 3)):
        store(out, 0, gate * LANES, tile)

kinds = (np.int16, np.int32) if INTEGER_PRODUCTS else (np.float32, np.float32)
gates(*(np.zeros((ROWS, 3 * LANES), kind) for kind in (*kinds, np.float32)))
code = re.sub(r'(?m)^target .*|"target-(cpu|features)"="[^"]*"', "", *gates.inspect_llvm().values())
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine("neoverse-v1", opt=3)
blocks = re.split(r"(?m)^\\.LBB.*", machine.emit_assembly(llvm.parse_assembly(code)))
loop = max(blocks, key=lambda block: block.count("fmla")).partition("b.")[0]
print(*re.findall(r"(?m)^\\t([a-z]\\w*)", loop))
"""


def test_the_inner_loop_is_mostly_multiplications():
    plain = os.environ | {"NUMBA_CPU_NAME": "generic"}
    done = subprocess.run(
        [sys.executable, "-c", _SCRIPT], env=plain, capture_output=True, text=True
    )
    instructions = done.stdout.split()
    assert instructions.count("fmla") == 24, done.stderr  # three tiles of eight registers
    assert len(instructions) <= 40, instructions
