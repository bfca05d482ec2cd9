import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from han_model.kernels.gpu.choice import LARGEST_HIDDEN

# The L4 (sm_89) has the least shared memory, so it gets the widest model.
CASES = ["80:8:8", f"89:{LARGEST_HIDDEN}:{2 * LARGEST_HIDDEN}", "90:48:16"]
SHARED_BYTES = 99 * 1024


def test_each_kernel_compiles_once_and_fits_on_chip():
    command = [sys.executable, "-m", "tests.gpu.compile_kernels", *CASES]
    environment, root = os.environ | {"TRITON_INTERPRET": "0"}, Path(__file__).parents[2]
    output = subprocess.check_output(command, env=environment, cwd=root, text=True)
    kernels = [json.loads(line) for line in output.splitlines()]
    for case in CASES:
        # Words, sentences and training each have a `recur`; words and sentences each a `pool`.
        forms = Counter(kernel["kernel"] for kernel in kernels if kernel["case"] == case)
        assert forms == {"recur": 3, "recur_backward": 1, "score": 1, "pool": 2}
    for kernel in kernels:
        assert kernel["spilled_bytes"] == 0, kernel
        assert kernel["shared_bytes"] <= SHARED_BYTES, kernel
        # Tensor cores, rounding as the interpreter does: it would hide TF32.
        assert kernel["products"] == ([] if kernel["kernel"] == "pool" else ["f32.f16.f16"]), kernel
