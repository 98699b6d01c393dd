"""How Numba builds our functions, so that the first fit on a machine waits less.

Numba optimises each function and turns it into machine code, and then does both again inside every
caller. A function that only compiled code calls is left as a fragment until a caller needs it.
"""

import gc
import sys
from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from locallik_pm.base.settings import settings

WRAPPER = "_ZN7cpython"  # How the symbol begins that Python calls.
NOTICE = "locallik_pm is compiling its solver. This is done once, and takes about 15 seconds."


class _Library(JITCodeLibrary):
    """Code that counts no references, and so needs no early round of optimisation."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout


class _Fragment(_Library):
    """Code that can be linked into a caller, but not run."""

    _shared_module: Any

    @property
    def codegen(self) -> Any:
        return self if self._finalized else self._codegen

    def set_env(self, *_: Any) -> None:
        """Do nothing, as there is no machine code that could read an environment."""

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def finalize(self) -> None:
        """Link nothing yet: every level would copy all that lies below it."""
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Return this code with all that it calls, which a caller may inline or drop."""
        if self._shared_module is None:
            whole, seen, waiting = self._final_module.clone(), {self}, [*self._linking_libraries]
            while waiting:
                if (library := waiting.pop()) in seen:
                    continue
                seen.add(library)
                if isinstance(library, _Fragment):
                    waiting += library._linking_libraries
                    whole.link_in(library._final_module, preserve=True)
                else:
                    whole.link_in(library._get_module_for_linking(), preserve=True)
            for function in whole.functions:
                if not function.is_declaration and function.linkage == Linkage.external:
                    function.linkage = "linkonce_odr"
            self._shared_module = whole
        return self._shared_module


class _Whole(_Library):
    """The solver, with the wrapper through which Python calls it."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith(WRAPPER):  # It unpacks hundreds of fields, once a call.
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)


class ToFragment(Compiler):
    """Compiles a function that only compiled code calls."""

    def compile_extra(self, function: Any) -> Any:
        """Stop short of machine code."""
        self.state.library = _Fragment(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class Announced(Compiler):
    """Compiles the solver, which takes long enough to need a word of explanation."""

    def compile_extra(self, function: Any) -> Any:
        """Say so, and spare the collector its passes over millions of short-lived nodes."""
        if settings().progress:
            print(NOTICE, file=sys.stderr, flush=True)
        self.state.library = _Whole(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()
