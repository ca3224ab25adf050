"""Compiles each module that has a `.pxd` file beside it."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError


class AtomicBuildExt(build_ext):
    """Builds all modules or none: they call each other's C functions, so a subset cannot load."""

    def run(self):
        try:
            super().run()
        except (BaseError, CCompilerError) as error:
            self.warn(f"streamenc will run uncompiled: {error}")
            for extension in self.extensions:
                Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
            self.extensions = []


def make_extensions():
    if os.environ.get("STREAMENC_PURE"):
        return []
    # A fused multiply-add rounds differently from Python, and both builds must give equal state.
    # Hashes rely on integer wraparound, and bins read a float's bits as an integer.
    flags = (
        [] if os.name == "nt" else ["-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing", "-g0"]
    )
    flags += ["-fno-plt"] if sys.platform == "linux" else []
    extensions = [
        Extension(
            ".".join(pxd_path.with_suffix("").parts),
            [pxd_path.with_suffix(".py").as_posix()],
            extra_compile_args=flags,
        )
        for pxd_path in sorted(Path("streamenc").rglob("*.pxd"))
    ]
    # Sharing Cython's memoryview code in one module makes the build three times faster.
    shared = Extension("streamenc.core._cython", [], extra_compile_args=flags)
    directives = {
        "language_level": 3,
        "annotation_typing": False,
        "auto_pickle": False,
        "boundscheck": False,
        "cdivision": True,
        "infer_types": True,
        "initializedcheck": False,
        "wraparound": False,
    }
    return cythonize(
        [*extensions, shared],
        build_dir="build/c",
        compiler_directives=directives,
        shared_utility_qualified_name=shared.name,
    )


setup(
    ext_modules=make_extensions(),
    cmdclass={"build_ext": AtomicBuildExt},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
