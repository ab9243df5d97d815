"""Timing as on a processor that has AVX2 but not AVX-512."""

import os
import subprocess
import sys

from numpy._core._multiarray_umath import __cpu_dispatch__

# Each library reads its switch as it loads. MKL's is for oneDAL's products.
SWITCHES = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": " ".join(name for name in __cpu_dispatch__ if name.startswith(("AVX512", "X86_V4"))),
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def restart_with_avx2() -> None:
    """Run this command again with the switches set, and exit. Returns if they already are."""
    if any(os.environ.get(name, "") != value for name, value in SWITCHES.items()):
        sys.exit(subprocess.run([sys.executable, *sys.orig_argv[1:]], env=os.environ | SWITCHES).returncode)
