"""The hand-written LLVM IR compiles for ARM."""

import re

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest

from bandloom.pipeline.compute.simd import LANES, batch_adder, masked_dot, prefetch

dot, add = masked_dot(256), batch_adder(LANES)


@pytest.mark.parametrize(
    "triple", ["aarch64-unknown-linux-gnu", "arm64-apple-macos", "aarch64-pc-windows-msvc"]
)
@pytest.mark.parametrize(
    ("use", "instruction"),
    [
        (lambda rows: dot(rows[0], rows[1], rows[2]), r"fmul.*\.4s"),
        (lambda rows: add((rows[0], rows[1]), rows[2], rows, rows, 0), r"fmul.*\.4s"),
        (lambda rows: prefetch(rows, 1, 2), "prfm"),
    ],
    ids=["dot", "adder", "prefetch"],
)
def test_intrinsics_become_arm_instructions(use, instruction, triple):
    # numba's own reference counting is already specialised for this processor, so it is left out.
    kernel = numba.njit(use, _nrt=False)  # noqa: TID251
    kernel(np.ones((3, 256), np.float32))
    (code,) = kernel.inspect_llvm().values()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine()
    module = llvm.parse_assembly(code)
    module.triple, module.data_layout = triple, str(machine.target_data)
    assert re.search(instruction, machine.emit_assembly(module))
