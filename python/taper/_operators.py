"""Sees the ATen operators that a node of Dynamo's graph calls."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch._ops import OpOverload
from torch.fx.experimental.symbolic_shapes import guard_or_false, sym_eq
from torch.utils._python_dispatch import TorchDispatchMode

from taper._decompositions import decomposition_of
from taper._draws import is_in_function
from taper._layouts import laid_out_like
from taper._memory import foreign_part
from taper._native import Call
from taper._nodes import is_lowered, leaves, needs_gradient, rebuild, tensors_in
from taper._report import FallbackReason, WholeGraphError
from taper._scope import Writer
from taper._source import as_written
from taper._steps import Trait

aten = torch.ops.aten

_NARROW = (torch.float16, torch.bfloat16)
_MATRIX_EXPONENTIALS = (aten.matrix_exp.default, aten.linalg_matrix_exp.default)
_GRID_SAMPLERS = (
    aten.grid_sampler.default,
    aten.grid_sampler_2d.default,
    aten.grid_sampler_3d.default,
)

_BESSEL_FUNCTIONS = (
    aten.special_airy_ai.default,
    aten.special_bessel_j0.default,
    aten.special_bessel_j1.default,
    aten.special_bessel_y0.default,
    aten.special_bessel_y1.default,
)

# Without these keys, a mode sees composite operators such as `linear` whole.
_AUTOGRAD = (
    DispatchKeySet(DispatchKey.AutogradFunctionality)
    | DispatchKeySet(DispatchKey.AutogradOther)
    | DispatchKeySet(DispatchKey.AutogradNestedTensor)
    | DispatchKeySet(DispatchKey.ADInplaceOrView)
)
_AUTOCAST = DispatchKeySet(DispatchKey.AutocastCPU)

# Their results follow from what Dynamo guards.
_QUERIES = {
    "_has_same_storage_numel",
    "can_cast",
    "dim",
    "is_complex",
    "is_conj",
    "is_contiguous",
    "is_floating_point",
    "is_neg",
    "is_same_size",
    "is_signed",
    "numel",
    "promote_types",
    "result_type",
    "size",
    "stride",
    "sym_is_contiguous",
    "sym_numel",
    "sym_size",
    "sym_storage_offset",
    "sym_stride",
}


def _has_kernel(op: OpOverload, key: DispatchKey) -> bool:
    name = op.name()  # type: ignore[no-untyped-call]
    return torch._C._dispatch_has_kernel(name) and op.has_kernel_for_dispatch_key(key)


def _by_name(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip((p.name for p in op._schema.arguments), args, strict=False)) | kwargs


def _written_by(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    given = _by_name(op, args, kwargs)
    return tensors_in([given.get(p.name) for p in op._schema.arguments if p.is_write])


def _unlike_eager(op: OpOverload, args: Sequence[Any]) -> list[str]:
    """A reason to fall back, if Taper can run the call but would not give PyTorch's result."""
    if op is aten.as_strided_scatter.default and torch.is_grad_enabled():
        # PyTorch gives `self` the gradient of the elements that were replaced, not of those kept.
        return (
            [f"{op} with gradients enabled"]
            if args[0].is_floating_point() or args[0].is_complex()
            else []
        )
    if op in (aten.kthvalue.default, aten.mode.default) and args[0].dtype not in (
        torch.float32,
        torch.float64,
    ):
        # Equal elements are common in these, and PyTorch's algorithm decides which one is taken.
        return [f"{op} of {args[0].dtype}"]
    if op in _BESSEL_FUNCTIONS and args[0].dtype == torch.float64:
        # PyTorch's are off by up to 3e-6.
        return [f"{op} of {args[0].dtype}"]
    if op is aten.ldexp.Tensor and torch.get_default_dtype() != torch.float32:
        # Of integers, a fake result is float32 and a real one has the default dtype.
        return [] if args[0].is_floating_point() else [f"{op} of integers"]
    if op is aten.renorm.default and args[0].is_complex() and args[1] == math.inf:
        # PyTorch's gradient is NaN where its two ways to an absolute value round differently.
        return [f"{op} of {args[0].dtype} in the infinity norm"] if torch.is_grad_enabled() else []
    if op in _MATRIX_EXPONENTIALS and args[0].dtype in _NARROW:
        # PyTorch's results for these are far from the exponential, or NaN.
        return [f"{op} of {args[0].dtype}"]
    is_flash = op is aten._scaled_dot_product_flash_attention_for_cpu.default
    if is_flash and torch.is_grad_enabled() and args[0].dtype in _NARROW:
        # PyTorch's gradient starts from the rounded result.
        return [f"{op} of {args[0].dtype} with gradients enabled"]
    if op in _GRID_SAMPLERS and args[0].dtype in _NARROW:
        # PyTorch rounds each step, and a pixel's gradient after each point that touches it.
        return [f"{op} of {args[0].dtype}"]
    return []


def _is_like(result: Any, example: Any) -> bool:
    if not isinstance(result, torch.Tensor) or not isinstance(example, torch.Tensor):
        return example is None
    return result.dtype == example.dtype and guard_or_false(sym_eq(result.shape, example.shape))


class OperatorRecorder(TorchDispatchMode):
    """Writes down the operators of one node while it runs on fake tensors."""

    def __init__(self, writer: Writer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._writer = writer
        self._included = torch._C._dispatch_tls_local_include_set()
        self._excluded = torch._C._dispatch_tls_local_exclude_set()
        self._autocasts = torch.is_autocast_enabled("cpu")
        self._casts_seen = 0

    def run[T](self, action: Callable[[], T]) -> T:
        with self._without(_AUTOGRAD if self._autocasts else _AUTOGRAD | _AUTOCAST), self:
            return action()

    def __torch_dispatch__(
        self,
        op: OpOverload,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "prim" or (op.namespace == "aten" and op._opname in _QUERIES):
            return op(*args, **kwargs)
        if is_in_function():
            self._writer.refuse("an autograd.Function that Dynamo has not traced")
        if not self._autocasts:
            return self._record(op, args, kwargs)
        if _has_kernel(op, DispatchKey.AutocastCPU):
            # Its arguments have been cast, and nothing inside it is.
            self._casts_seen += 1
            self._autocasts = False
            try:
                return self._record(op, args, kwargs)
            finally:
                self._autocasts = True
        if _has_kernel(op, DispatchKey.CompositeImplicitAutograd):
            return self._record_under_autocast(op, args, kwargs)
        return self._record(op, args, kwargs)

    def _record(self, op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        writer = self._writer
        # A constant must not be written to, as the next call would see that.
        target = "aten.clone.default" if op is aten.lift_fresh.default else str(op)
        arguments, keywords = writer.values(args), writer.keywords(kwargs)
        reasons = Call(target, arguments, keywords, None, "").unsupported()
        if reasons and _has_kernel(op, DispatchKey.CompositeImplicitAutograd):
            return self._record_parts(lambda: op.decompose(*args, **kwargs), reasons)
        if reasons and is_lowered(writer.step.node) and (parts := decomposition_of(op)):
            return self._record_decomposition(op, parts, args, kwargs, reasons)

        result = self._run_on_fakes(op, args, kwargs)
        made = tensors_in(result)
        reasons = reasons or _unlike_eager(op, args) or self._sparse_gradient(op, args, kwargs)
        reasons = reasons or [f"{op} giving {part}" for part in map(foreign_part, made) if part]
        for reason in reasons:
            writer.refuse(reason)
        writer.step.traits |= Trait.COMPUTES
        if op._opname.startswith("as_strided"):
            writer.step.traits |= Trait.ADDRESSES_STORAGE
        writer.emit(target, arguments, keywords, writer.name_results(result))
        return result

    def _sparse_gradient(
        self, op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> list[str]:
        """A reason to fall back, if a lookup has a sparse gradient. Taper's are all dense."""
        given, step = _by_name(op, args, kwargs), self._writer.step
        is_sparse = given.get("sparse") is True or given.get("sparse_grad") is True
        if not is_sparse or not needs_gradient(step.node):
            return []
        what = f"{op} with a sparse gradient"
        # It has to stay sparse on its way back through whatever made the table.
        if not self._writer.scope.is_input(args[0]):
            raise WholeGraphError(FallbackReason(as_written(what, step.node), step.location))
        return [what]

    def _run_on_fakes(self, op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        writer = self._writer
        written = _written_by(op, args, kwargs) if op._schema.is_mutable else []
        if not all(map(writer.scope.is_private, written)):
            writer.step.traits |= Trait.WRITES
        outside = [tensor for tensor in written if writer.scope.is_from_outside(tensor)]
        sizes = [str(tensor.shape) for tensor in outside]
        with self._without(_AUTOCAST):
            result = op(*args, **kwargs)
        given = tensors_in([args, list(kwargs.values())])
        may_alias = any(returned.alias_info for returned in op._schema.returns)
        writer.scope.note_results(tensors_in(result), given, may_alias=may_alias)
        # The boundary carries only values back to a tensor of PyTorch's.
        changes_layout = torch.Tag.inplace_view in op.tags
        if outside and (changes_layout or sizes != [str(tensor.shape) for tensor in outside]):
            writer.refuse(f"{op} changing the layout of an input")
        return result

    def _record_parts(self, parts: Callable[[], Any], reasons: list[str]) -> Any:
        """Records an operator's definition. If that falls back too, the report gives `reasons`."""
        step = self._writer.step
        before = len(step.fallback_reasons)
        result = self.run(parts)
        if len(step.fallback_reasons) > before:
            del step.fallback_reasons[before:]
            for reason in reasons:
                self._writer.refuse(reason)
        return result

    def _record_decomposition(
        self,
        op: OpOverload,
        parts: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        reasons: list[str],
    ) -> Any:
        """Some of PyTorch's decline, and some fake a result that only a backward pass reads."""
        expected = self._run_on_fakes(op, args, kwargs)

        def checked() -> Any:
            results = leaves(parts(*args, **kwargs))
            examples = leaves(expected)
            if len(results) != len(examples) or not all(map(_is_like, results, examples)):
                self._writer.refuse(str(op))
                return expected
            pairs = zip(results, examples, strict=True)
            return rebuild(expected, (y if y is None else laid_out_like(x, y) for x, y in pairs))

        return self._record_parts(checked, reasons)

    def _record_under_autocast(
        self, op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """Autocast reaches into a composite operator, which stays whole if it casts nothing."""
        writer, step = self._writer, self._writer.step
        if op._schema.is_mutable:
            return self._record(op, args, kwargs)
        calls, reasons, casts = len(step.calls), len(step.fallback_reasons), self._casts_seen
        tensors, numbers = dict(writer.tensors), list(writer.numbers)
        result = self.run(lambda: op.decompose(*args, **kwargs))
        if self._casts_seen > casts:
            return result
        del step.calls[calls:], step.fallback_reasons[reasons:]
        writer.tensors, writer.numbers = tensors, numbers
        return self._record(op, args, kwargs)

    @contextlib.contextmanager
    def _without(self, keys: DispatchKeySet) -> Iterator[None]:
        """Dispatches as the node would, but for `keys`."""
        with torch._C._ForceDispatchKeyGuard(self._included, self._excluded | keys):
            yield
