"""Compiling a function that only kernels call.

Numba would optimise it and make machine code of it, and then do both again in each caller that it is inlined in.
Leaving that to the kernel halves the wait for a learner, whose calls are several levels deep.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler


class _Unfinished(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that can be linked into a kernel, and cannot be run by itself."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # Numba stores each function's environment in a global variable, which must exist before any kernel does.
        variables = [str(it) for it in self._final_module.global_variables if it.linkage.name == "common"]
        self._codegen._add_module(binding.parse_assembly("\n".join(variables)))
        self._finalized = True


class HelperCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unfinished(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
