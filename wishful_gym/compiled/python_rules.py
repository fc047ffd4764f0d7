"""Where Numba reads a user's code otherwise than Python does, and it is cheap to put that right.

A pass of Numba's compiler edits the function before its types are worked out. Only our copies of users' functions go
through it. docs/compiling.md lists the differences that remain.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

from numba import extending, types
from numba.core import compiler, compiler_machinery, ir, untyped_passes

from wishful_gym.compiled.helpers import HelperCompiler


def _with_domain_error(function: Callable[..., float]) -> Any:
    def checked(*arguments: float) -> float:
        result, first, last = function(*arguments), arguments[0], arguments[-1]
        # Infinity from a small number is a pole, as in log(0). From a large one it is an overflow, which we let pass.
        if (math.isnan(result) and not math.isnan(first + last)) or (math.isinf(result) and abs(first) <= 1):
            raise ValueError("math domain error")
        return result

    checked.__qualname__ = f"checked_{function.__name__}"  # cached kernels are linked by name
    return extending.register_jitable(forceinline=True)(checked)


_PARTIAL = ("log", "log2", "log10", "log1p", "sqrt", "pow", "acos", "asin", "acosh", "atanh")
_CHECKED = {name: _with_domain_error(getattr(math, name)) for name in _PARTIAL}
_MATH = ModuleType("math")
vars(_MATH).update(vars(math) | _CHECKED)
_REPLACED = {id(math): _MATH} | {id(getattr(math, name)): checked for name, checked in _CHECKED.items()}


@extending.intrinsic  # type: ignore[untyped-decorator]
def _float_argument(_: Any, value: Any) -> Any:
    """Return a truth value as a number, since Numba's `float` takes none, and anything else as it is."""
    kind = types.float64 if isinstance(value, types.Boolean) else value
    return kind(kind), _first


@extending.intrinsic  # type: ignore[untyped-decorator]
def _operand(_: Any, value: Any, target: Any) -> Any:
    """Return the right side of `target -= value`. An array is copied if it overlaps the target, as NumPy does."""
    signature = value(value, target)
    if not (isinstance(value, types.Array) and isinstance(target, types.Array)):
        return signature, _first
    signature = value.copy(layout="A", readonly=True)(value, target)
    return signature, lambda context, builder, _, values: context.compile_internal(builder, _apart, signature, values)


def _first(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    context.nrt.incref(builder, signature.return_type, values[0])
    return values[0]


def _apart(value: Any, target: Any) -> Any:
    if value.flags.c_contiguous and target.flags.c_contiguous:
        start, target_start = value.ctypes.data, target.ctypes.data
        if start + value.nbytes <= target_start or target_start + target.nbytes <= start:
            return value
    return value.copy()


def _assign_slice(target: Any, index: Any, value: Any) -> None:
    target[index] = value


def _copy_row(target: Any, index: Any, value: Any) -> None:
    part = target[index]
    if len(value) != len(part) and len(value) != 1:
        raise ValueError("could not broadcast an array into a slice of another length")
    backwards = part.ctypes.data > value.ctypes.data  # so that nothing is overwritten before it is read
    for count in range(len(part)):
        entry = len(part) - 1 - count if backwards else count
        part[entry] = value[entry if len(value) > 1 else 0]


@extending.overload(_assign_slice, jit_options={"forceinline": True})  # type: ignore[untyped-decorator]
def _choose_assignment(target: Any, index: Any, value: Any) -> Any:
    """Spare `out[:] = row` Numba's own code, whose error message takes longer to compile than a whole learner."""
    are_rows = all(isinstance(it, types.Array) and (it.ndim, it.layout) == (1, "C") for it in (target, value))
    return _copy_row if are_rows and not index.has_step else _assign_slice


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _FollowPython(compiler_machinery.FunctionPass):  # type: ignore[misc]
    _name = "wishful_gym_follow_python"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        floats = set()  # the variables that hold the built-in `float`
        for block in state.func_ir.blocks.values():
            for statement in list(block.find_insts(ir.Assign)):
                value = statement.value
                if isinstance(value, ir.Global | ir.FreeVar):
                    value.value = _REPLACED.get(id(value.value), value.value)
                    if value.value is float:
                        floats.add(statement.target.name)
                elif isinstance(value, ir.Expr) and value.op == "inplace_binop":
                    value.rhs = _call_before(statement, block, _operand, value.rhs, value.lhs)
                elif isinstance(value, ir.Expr) and value.op == "call" and value.func.name in floats and value.args:
                    value.args = [_call_before(statement, block, _float_argument, *value.args)]
            for statement in list(block.find_insts(ir.StaticSetItem)):
                if isinstance(statement.index, slice):  # with constant bounds
                    arguments = statement.target, statement.index_var, statement.value
                    _call_before(statement, block, _assign_slice, *arguments)
                    block.body = [other for other in block.body if other is not statement]
        return True


def _call_before(statement: Any, block: Any, function: Any, *arguments: Any) -> Any:
    """Insert a call ahead of a statement, and return the variable that holds its result."""
    place = statement.loc
    callee, result = block.scope.redefine("$callee", place), block.scope.redefine("$result", place)
    index = next(index for index, other in enumerate(block.body) if other is statement)
    block.body[index:index] = [
        ir.Assign(ir.Global(function.__name__, function, place), callee, place),
        ir.Assign(ir.Expr.call(callee, arguments, (), place), result, place),
    ]
    return result


class _Compiler(HelperCompiler):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_FollowPython, untyped_passes.LiteralPropagationSubPipelinePass)
        passes.finalize()
        return [passes]


OPTIONS = {"boundscheck": True, "error_model": "python", "pipeline_class": _Compiler}
