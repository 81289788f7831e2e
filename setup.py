"""Builds the Cython kernels in ext/, once for each instruction set. See docs/architecture.md.

ORDREC_OPENMP=0   builds without threads.
ORDREC_CHECKED=1  builds with bounds checks and AddressSanitizer.
"""

import hashlib
import os
import platform
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

CHECKED = os.environ.get("ORDREC_CHECKED") == "1"
TARGET = f"{sysconfig.get_platform()} {os.environ.get('ARCHFLAGS', '')}".lower()
IS_X86 = ("x86_64" in TARGET or "amd64" in TARGET) and "arm64" not in TARGET
X86_FLAGS = {  # for GCC and Clang, then for MSVC
    "avx2": (["-mavx2", "-mfma"], ["/arch:AVX2"]),
    "avx512": (["-mavx512f", "-mfma"], ["/arch:AVX512"]),
}
# Part of the run cache's keys: a change to the models' kernels makes earlier results stale.
SHARED = sorted([*Path("ext").glob("*.pxi"), Path("ext/simd.h")])
DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in SHARED)).hexdigest()


class BuildKernels(build_ext):
    def build_extensions(self):
        msvc = self.compiler.compiler_type == "msvc"
        # Contraction is off so that the source alone says where a fused multiply-add happens.
        compiling = ["/O2"] if msvc else ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"]
        linking = []
        if CHECKED:
            compiling += ["-O1", "-g", "-fsanitize=address", "-fno-omit-frame-pointer"]
            linking += ["-fsanitize=address"]
        openmp_compiling, openmp_linking = self.openmp_flags(msvc)
        for extension in self.extensions:
            extension.extra_compile_args = compiling + openmp_compiling
            extension.extra_link_args = linking + openmp_linking
            if flags := X86_FLAGS.get(extension.name.rpartition(".")[2]):
                extension.extra_compile_args += flags[msvc]
        self.parallel = os.cpu_count()
        self.force = True  # setuptools would keep an earlier build that had other flags
        super().build_extensions()

    def openmp_flags(self, msvc):
        """The flags for OpenMP, or none if this compiler cannot build a program with them."""
        if os.environ.get("ORDREC_OPENMP") == "0":
            return [], []
        if msvc:
            return ["/openmp"], []
        compiling, linking = ["-fopenmp"], ["-fopenmp"]
        if platform.system() == "Darwin":
            compiling, linking = ["-Xpreprocessor", "-fopenmp"], ["-lomp"]
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=compiling)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=linking)
            except (CompileError, LinkError):
                self.warn("OpenMP is not available: the kernels will use one thread")
                return [], []
        return compiling, linking


extensions = [
    Extension(
        f"ordrec_cli._kernels.{source.stem}",
        [source.as_posix()],
        include_dirs=["ext"],
        depends=["ext/simd.h"],
        define_macros=[("SOURCE_DIGEST", f"0x{DIGEST[:15]}LL")],
    )
    for source in sorted(Path("ext").glob("*.pyx"))
    if IS_X86 or source.stem not in X86_FLAGS
]

setup(
    cmdclass={"build_ext": BuildKernels},
    ext_modules=cythonize(
        extensions,
        build_dir="build/checked" if CHECKED else "build",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
)
