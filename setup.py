"""Builds the Cython kernels in ext/, once for each instruction set. See docs/architecture.md.

ORDREC_CHECKED=1   builds with bounds checks and AddressSanitizer.
ORDREC_ONLY=avx2   builds for that instruction set alone, and removes the builds for the others.

Each compiled module is kept in build/cache under a hash of all that went into it, and is compiled
again only when that hash is new. File times play no part.
"""

import hashlib
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from copy import copy
from pathlib import Path

import Cython
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CHECKED = os.environ.get("ORDREC_CHECKED") == "1"
TARGET = f"{sysconfig.get_platform()} {os.environ.get('ARCHFLAGS', '')}".lower()
IS_X86 = ("x86_64" in TARGET or "amd64" in TARGET) and "arm64" not in TARGET
INSTRUCTION_SETS = {  # the flags for GCC and Clang, then for MSVC
    "baseline": ([], []),
    "avx2": (["-mavx2", "-mfma", "-mf16c"], ["/arch:AVX2"]),
    "avx512": (["-mavx512f", "-mfma"], ["/arch:AVX512"]),
}
BUILDS = list(INSTRUCTION_SETS) if IS_X86 else ["baseline"]
if only := os.environ.get("ORDREC_ONLY"):
    if only not in BUILDS:
        sys.exit(f"ORDREC_ONLY is {only}, but must be {' or '.join(BUILDS)}.")
    BUILDS = [only]

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,  # plain built-in functions, which are quicker to compile and to call
    "embedsignature": True,  # for the test of the stubs
    "optimize.unpack_method_calls": False,  # much C, to speed up calls that are never in a loop
}
if CHECKED:  # or Cython would advise against every check
    DIRECTIVES["show_performance_hints"] = False
LIMITS = runpy.run_path("ordrec_cli/_kernels/limits.py")
SHARED = "ordrec_cli._kernels.shared"  # Cython's own support code, compiled once for all modules
CYTHON_FLAGS = [
    "-Iext",
    f"--shared={SHARED}",
    *(f"-X{name}={value}" for name, value in DIRECTIVES.items()),
    *(f"-E{name}={value}" for name, value in LIMITS.items() if name.isupper()),
]


def short_name(extension):
    return extension.name.rpartition(".")[2]


def source_hash(extension, flags):
    """Of the flags and all of ext/, less the folders that this module does not include."""
    unused = ("io",) if short_name(extension) in INSTRUCTION_SETS else ("sgd", "models", "rankers")
    files = {
        path.as_posix(): path.read_bytes()
        for path in sorted(Path("ext").rglob("*"))
        if path.suffix in (".pyx", ".pxi", ".pxd", ".h") and path.parts[1] not in unused
    }
    return hashlib.sha256(repr((flags, files)).encode()).hexdigest()[:15]


class BuildKernels(build_ext):
    def run(self):
        self.force = True  # or setuptools would go by file times
        # The large modules come first and end together. The small ones take turns beside them.
        self.parallel = max(len(BUILDS) + 1, os.cpu_count() or 1)
        for name in INSTRUCTION_SETS.keys() - BUILDS:  # or a stale build could be loaded
            module = f"ordrec_cli._kernels.{name}"
            Path(self.get_ext_fullpath(module)).unlink(missing_ok=True)
        super().run()

    def build_extensions(self):
        msvc = self.compiler.compiler_type == "msvc"
        # Contraction is off so that the source alone says where a fused multiply-add happens.
        compiling = ["/O2"] if msvc else ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"]
        linking = []
        # The kernels pass sizes as constants, for loops to be unrolled, so they must be inlined.
        # Inlining Cython's own helpers would double the time to compile, and speed up nothing.
        if msvc or CHECKED:
            compiling += ["-DKERNEL_INLINE=CYTHON_INLINE"]
        else:
            compiling += ["-DKERNEL_INLINE=__attribute__((always_inline)) inline"]
            compiling += ["-DCYTHON_INLINE=__attribute__((noinline, unused))"]
        if CHECKED:
            compiling += ["-O1", "-g1", "-fsanitize=address", "-fno-omit-frame-pointer"]
            linking += ["-fsanitize=address"]
        # SOURCE_HASH, a part of the run cache's keys. A cluster's workers must agree on it, so it
        # holds the flags of every instruction set.
        flags = [CYTHON_FLAGS, compiling, INSTRUCTION_SETS, os.environ.get("CFLAGS", "")]
        for extension in self.extensions:
            own = INSTRUCTION_SETS.get(short_name(extension), ([], []))[msvc]
            if extension.name == SHARED and not msvc:
                own = ["-O1"]
            extension.extra_compile_args = compiling + own
            extension.extra_link_args = linking
            digest = source_hash(extension, flags)
            extension.define_macros = [("SOURCE_DIGEST", f"0x{digest}LL")]
        super().build_extensions()

    def build_extension(self, extension):
        """Copy the module from the cache, or else compile it and keep a copy. Runs in a thread."""
        target = Path(self.get_ext_fullpath(extension.name))
        # These commands hold CC, CFLAGS and LDFLAGS. MSVC has neither.
        commands = [getattr(self.compiler, name, None) for name in ("compiler_so", "linker_so")]
        flags = [*CYTHON_FLAGS, *extension.extra_compile_args, *extension.extra_link_args]
        flags += [*extension.define_macros, *commands, Cython.__version__, TARGET]
        flags += [Path("setup.py").read_bytes()]  # which edits the C
        digest = source_hash(extension, flags)
        cached = Path("build/cache", digest, target.name)  # the name holds Python's version
        if cached.exists():
            replace_with_copy(cached, target)
            return
        c_file = Path(self.build_temp, f"{short_name(extension)}.c")
        c_file.parent.mkdir(parents=True, exist_ok=True)
        write_c(extension, c_file)
        in_c = copy(extension)
        in_c.sources = [str(c_file)]
        super().build_extension(in_c)
        if source_hash(extension, flags) == digest:  # or a file was edited meanwhile
            replace_with_copy(target, cached)


def write_c(extension, c_file):
    """Run Cython in a process of its own, since its compiler is not thread-safe."""
    if extension.name == SHARED:
        arguments = ["--generate-shared", c_file]
    else:
        arguments = [*CYTHON_FLAGS, "--module-name", extension.name, "-o", c_file]
        arguments += extension.sources
    subprocess.run([sys.executable, "-m", "cython", *arguments], check=True)
    # Cython has one macro for its helpers and for our functions, whose names start with __pyx_f_.
    ours = rb"CYTHON_INLINE(?= [\w *]+__pyx_f_)"
    marked, count = re.subn(ours, b"KERNEL_INLINE", c_file.read_bytes())
    if not count and short_name(extension) in INSTRUCTION_SETS:  # they would be many times slower
        sys.exit(f"setup.py cannot find the inline functions of Cython {Cython.__version__}.")
    c_file.write_bytes(marked)


def replace_with_copy(source, target):
    """By renaming, so that an interrupted build leaves no half-written module."""
    target.parent.mkdir(parents=True, exist_ok=True)
    Path(shutil.copy(source, f"{target}.{os.getpid()}.part")).replace(target)


setup(
    cmdclass={"build_ext": BuildKernels},
    ext_modules=[
        Extension(f"ordrec_cli._kernels.{source.stem}", [source.as_posix()], include_dirs=["ext"])
        for source in sorted(Path("ext").rglob("*.pyx"))
        if source.stem in BUILDS or source.stem not in INSTRUCTION_SETS
    ]
    + [Extension(SHARED, [])],
)
