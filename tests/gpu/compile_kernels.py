"""Compile every launch for a card that need not be here, and print what each kernel needs.

    python -m tests.gpu.compile_kernels 90:32:16 89:48:96      (architecture:hidden:attention units)

The launches are the back end's own, for batches of several shapes, so a kernel that would be
compiled again for each shape is listed more than once.
"""

import json
import re
import subprocess
import sys
import tempfile

import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from han_model.kernels.gpu.choice import kernel_error
from tests.gpu.weights import random_weights


class AbsentCard:
    def __init__(self, architecture):
        self.architecture = architecture

    def get_current_device(self):
        return self.architecture  # Triton keeps its kernels by device

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.architecture, 32)


def needs(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        usage = dict(re.findall(r"(\w+):(\d+)", subprocess.check_output(command, text=True)))
    return {
        "kernel": kernel.name,
        "registers": int(usage["REG"]),
        "spilled_bytes": int(usage["STACK"]),
        "shared_bytes": kernel.metadata.shared,
        "threads": 32 * kernel.metadata.num_warps,
        "products": sorted(set(re.findall(r"mma\S*\.(f32\.\w+\.\w+)", kernel.asm["ptx"]))),
    }


def main(cases):
    run, compiled = JITFunction.run, {}

    def compile_only(function, *arguments, warmup, **settings):
        kernel = run(function, *arguments, warmup=True, **settings)
        compiled[kernel.hash] = kernel

    JITFunction.run = compile_only
    for case in cases:
        architecture, hidden, units = map(int, case.split(":"))
        triton.runtime.driver.set_active(AbsentCard(architecture))
        weights = random_weights(hidden, units)
        compiled.clear()
        for lengths in [(1,), (2,) * 16, (3, 0, 4)]:  # Triton likes to specialise on 1 and on 16s
            kernel_error(weights, True, lengths)
            kernel_error(weights, False, lengths)
        for kernel in compiled.values():
            print(json.dumps({"case": case, **needs(kernel)}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
