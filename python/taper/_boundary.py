"""Calls a program on PyTorch's tensors, and joins Taper's autograd to PyTorch's.

Taper leaves its tensors with the aliasing and the histories that eager mode would. Here each gets
a counterpart: one node of PyTorch's stands for all new histories, and views are made again with
PyTorch's own operators, so that they can be written to later. See docs/aliasing.md.
"""

import collections
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from taper import _draws, _native
from taper._batched_gradients import is_batched, run_for_each
from taper._memory import DTYPES, Blocks, plain, view_like
from taper._native import CompiledGraph, Edge, SavedValue, ViewOrigin
from taper._report import UnsupportedError
from taper._saved import Kept, Packed, Shared, Tickets, is_checkpoints, pack_hook
from taper._steps import Trait
from taper._weights import Weights

# Asking the engine whether `autograd.grad` wants a leaf's gradient costs a C++ exception. Where a
# pass touches fewer bytes than this for each input, computing them all is quicker.
_WORTH_ASKING_BYTES = 32 << 10


def call_program(
    program: CompiledGraph, arguments: list[Any], traits: Trait, weights: Weights | None = None
) -> list[Any]:
    differentiable = Trait.DIFFERENTIATES in traits
    if Trait.WRITES in traits:
        return _call_writing(program, arguments, _CallBoundary(traits, differentiable), weights)
    # Most calls only make new tensors, and so need no record of how anything aliases.
    given = arguments if weights is None else weights.with_borrowed(arguments)
    inputs, sources, targets = _native.borrow_all(given, Tensor, DTYPES, differentiable)
    try:
        outputs, saved = program.run(inputs, torch.get_num_threads(), _draws)
    except BaseException:
        _CallBoundary(traits, differentiable).adopt(
            arguments, inputs, sources, targets
        ).count_writes()
        raise
    fresh = _native.take_fresh(outputs, inputs, torch._C._from_dlpack)
    if fresh is None:
        boundary = _CallBoundary(traits, differentiable).adopt(arguments, inputs, sources, targets)
        return boundary.receive(outputs, saved, boundary.count_writes())
    taken, results, roots = fresh
    if roots:
        shared = _native.shared_among(saved, inputs + outputs, arguments + taken)
        _attach(_History(traits, roots, targets, sources), results, saved, shared)
    return taken


def _call_writing(
    program: CompiledGraph, arguments: list[Any], boundary: "_CallBoundary", weights: Weights | None
) -> list[Any]:
    boundary.prepare_for_writes([x for x in arguments if isinstance(x, Tensor)])
    inputs = [boundary.borrow(x) if isinstance(x, Tensor) else x for x in arguments]
    # A tensor that an earlier call borrowed would hide that it aliases a written input.
    if weights is not None and all(len(b.tensors) == 1 for b in boundary.blocks.by_id.values()):
        pairs = zip(weights.with_borrowed(arguments), inputs, strict=True)
        inputs = [borrowed if isinstance(given, Tensor) else given for given, borrowed in pairs]
        boundary = _CallBoundary(boundary.traits, differentiable=False).adopt(
            arguments, inputs, [], []
        )
    try:
        outputs, saved = program.run(inputs, torch.get_num_threads(), _draws)
    finally:
        written = boundary.count_writes()
    return boundary.receive(outputs, saved, written)


@dataclass(slots=True)
class _Borrowed:
    """One of PyTorch's tensors, and Taper's tensor on the same memory."""

    theirs: Tensor
    ours: _native.Tensor
    edge: Edge | None
    """The history that `ours` started with."""


class _CallBoundary:
    """Wraps one call's inputs for Taper, and turns its results into PyTorch's tensors."""

    def __init__(self, traits: Trait, differentiable: bool) -> None:
        self.traits = traits
        self.differentiable = differentiable
        self.blocks = Blocks()
        self.borrowed: dict[int, _Borrowed] = {}
        # The inputs that require a gradient, and where Taper's autograd delivers it.
        self.sources: list[Tensor] = []
        self.targets: list[Edge] = []
        # The results that take their history from Taper.
        self.results: list[Tensor] = []
        self.roots: list[Edge] = []
        self.counterparts: dict[int, Tensor] = {}

    def prepare_for_writes(self, tensors: list[Tensor]) -> None:
        """Shows Taper how the inputs alias, in memory and for autograd."""
        if Trait.ADDRESSES_STORAGE not in self.traits:
            self.blocks.join_overlapping(tensors)
        if not self.differentiable:
            return
        sharers = collections.Counter(tensor.untyped_storage() for tensor in tensors)
        for tensor in tensors:
            base = tensor._base
            is_own_leaf = tensor.requires_grad and tensor.is_leaf
            if base is not None and not is_own_leaf and sharers[tensor.untyped_storage()] > 1:
                self.borrow(tensor, base if base.dtype == tensor.dtype else None)

    def borrow(self, theirs: Tensor, base: Tensor | None = None) -> _native.Tensor:
        borrowed = self.borrowed.get(id(theirs))
        if borrowed is None:
            borrowed = self.borrowed[id(theirs)] = _Borrowed(
                theirs, self.blocks.borrow(theirs), None
            )
            self.counterparts[borrowed.ours.id] = theirs
            if base is not None:
                borrowed.ours.set_base(self.borrow(base))
            if self.differentiable and theirs.requires_grad:
                borrowed.edge = borrowed.ours.track(theirs.is_leaf)
                self.sources.append(theirs)
                self.targets.append(borrowed.edge)
        return borrowed.ours

    def adopt(
        self, arguments: list[Any], inputs: list[Any], sources: list[Tensor], targets: list[Edge]
    ) -> Self:
        """Takes over from `borrow_all`."""
        self.sources += sources
        self.targets += targets
        edges = dict(zip(map(id, sources), targets, strict=True))
        for theirs, ours in zip(arguments, inputs, strict=True):
            if isinstance(theirs, Tensor) and id(theirs) not in self.borrowed:
                self.borrowed[id(theirs)] = _Borrowed(theirs, ours, edges.get(id(theirs)))
                self.counterparts[ours.id] = theirs
                self.blocks.adopt(theirs, ours.memory)
        return self

    def count_writes(self) -> list[_Borrowed]:
        """Raises the version of each input that has been written to, and returns those."""
        written = [borrowed for borrowed in self.borrowed.values() if borrowed.ours.memory.version]
        if written:
            torch.autograd.graph.increment_version([borrowed.theirs for borrowed in written])
        return written

    def receive(
        self, outputs: Sequence[Any], saved: list[SavedValue], written: Sequence[_Borrowed] = ()
    ) -> list[Any]:
        tensors = {x.id: x for x in outputs if isinstance(x, _native.Tensor)}
        views = self._take_bases([x for x in tensors.values() if x.id not in self.counterparts])
        rewritten = [
            (borrowed.theirs, self._with_history(borrowed.theirs.detach(), borrowed.ours))
            for borrowed in written
            if self._has_new_history(borrowed)
        ]
        if self.roots or rewritten:
            with torch.enable_grad():
                self._attach_histories(saved)
                # The two share their elements, so PyTorch only records the copy.
                for theirs, new_value in rewritten:
                    theirs.copy_(new_value)
        for view, base in views:
            follows_base = self.differentiable and view.view_origin is not ViewOrigin.NO_GRAD
            with torch.set_grad_enabled(follows_base):
                self.counterparts[view.id] = view_like(view, self.counterparts[base.id])
        return [self.counterparts[x.id] if isinstance(x, _native.Tensor) else x for x in outputs]

    def _take_bases(
        self, tensors: list[_native.Tensor]
    ) -> list[tuple[_native.Tensor, _native.Tensor]]:
        """Finds counterparts for all but the views that follow a base. Returns those with it."""
        memories = [tensor.memory.id for tensor in tensors]
        views = []
        for tensor, memory in zip(tensors, memories, strict=True):
            base = tensor.base
            # A view of something that nobody else can see might as well be no view.
            if base is None or (memory not in self.blocks.by_id and memories.count(memory) == 1):
                self._take(tensor)
                continue
            owner = self._take(base)
            if self._needs_own_history(tensor, base):
                with torch.no_grad():
                    view = view_like(tensor, owner)
                self.counterparts[tensor.id] = self._with_history(view, tensor)
            else:
                views.append((tensor, base))
        return views

    def _take(self, tensor: _native.Tensor) -> Tensor:
        if tensor.id not in self.counterparts:
            self.counterparts[tensor.id] = self._with_history(self.blocks.take(tensor), tensor)
        return self.counterparts[tensor.id]

    def _needs_own_history(self, view: _native.Tensor, base: _native.Tensor) -> bool:
        """Whether a view's gradient may be more than what its place in the base gives."""
        return view.edge is not None and (
            view.view_origin is ViewOrigin.CUSTOM_FUNCTION
            or Trait.HOOKS in self.traits
            or base.may_overlap_itself
        )

    @staticmethod
    def _has_new_history(borrowed: _Borrowed) -> bool:
        if borrowed.ours.base is not None:
            return False  # It follows its base, here as in PyTorch.
        edge = borrowed.ours.edge
        return edge is not borrowed.edge and not (
            edge and borrowed.edge and edge.is_same(borrowed.edge)
        )

    def _with_history(self, theirs: Tensor, ours: _native.Tensor) -> Tensor:
        if (edge := ours.edge) is not None:
            self.results.append(theirs)
            self.roots.append(edge)
        return theirs

    def _attach_histories(self, saved: list[SavedValue]) -> None:
        if not self.roots:
            return
        known = self.blocks.by_id
        blocks = [known[key] for key in dict.fromkeys(x.memory_id for x in saved) if key in known]
        shared = [(block.memory, block.tensors, block.storage) for block in blocks]
        history = _History(self.traits, self.roots, self.targets, self.sources)
        _attach(history, self.results, saved, shared)


def _attach(
    history: "_History",
    results: list[Tensor],
    saved: list[SavedValue],
    shared: Shared,
) -> None:
    """Completes the history, and makes it that of the results. `shared` is part of `saved`."""
    if not torch.is_grad_enabled():
        with torch.enable_grad():
            return _attach(history, results, saved, shared)
    sources = history.sources
    history.sources = [x if x.is_leaf else _HistoryPlaceholder.apply(x) for x in sources]
    history.work_bytes = sum([x.memory_size for x in saved]) + sum([x.nbytes for x in sources])
    hook = pack_hook()
    if hook is None:
        history.saved, tensors = Kept.save(shared)
    elif is_checkpoints(hook):
        history.saved, watched = Kept.save(shared)
        signature = [[(x.dtype, x.shape) for x in side] for side in (sources, results)]
        tensors = [_tickets.issue(replace(history, sources=[]), signature, watched)]
        history = _History(history.traits, [], [], history.sources, signature=signature)
    else:
        history.saved, tensors = Packed.save(saved, shared)
    TaperGraph.apply((history, results, tensors), *sources)
    return None


class _HistoryPlaceholder(torch.autograd.Function):
    """Stands for a tensor's present history without holding its memory."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        return tensor.new_empty_strided(tensor.shape, [0] * tensor.dim())

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return gradients[0]


_NOTHING_SAVED = Kept()


@dataclass(slots=True)
class _History:
    """What a backward pass needs from the forward pass."""

    traits: Trait
    roots: list[Edge]
    targets: list[Edge]
    sources: list[Tensor]
    """One per target, for the histories of higher derivatives to lead to."""
    saved: Kept | Packed = _NOTHING_SAVED
    work_bytes: int = 0
    """Of all that is saved, and of the gradients: a measure of the backward pass's work."""
    signature: object = None
    """Under a checkpoint, which drops all but the sources: what its second call must be like."""


_tickets = Tickets[_History]()


class TaperGraph(torch.autograd.Function):
    """Gives results that exist already their node. Its name shows in `grad_fn`."""

    @staticmethod
    def forward(ctx: Any, call: tuple[_History, list[Tensor], list[Tensor]], *_: Tensor) -> Any:
        ctx.history, results, saved = call
        ctx.save_for_backward(*saved)
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        if is_batched(gradients):
            return None, *run_for_each(lambda seeds, more: _backward(ctx, seeds, more), gradients)
        return None, *_backward(ctx, gradients)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _backward(
    ctx: Any, seeds: Sequence[Tensor | None], retains: bool = False
) -> list[Tensor | None]:
    history: _History = ctx.history
    create_graph = torch.is_grad_enabled()
    if create_graph and Trait.FIRST_ORDER_ONLY in history.traits:
        raise UnsupportedError(
            "create_graph is unsupported for this graph: the backward of a custom Function or a "
            "hook in it may switch gradients off, which Dynamo does not record. Call that Function "
            "under torch.compiler.disable."
        )
    unpacked = ctx.saved_tensors
    if history.signature is not None:
        recomputed, unpacked = _tickets.redeem(unpacked[0], history.signature)
        history = replace(recomputed, sources=history.sources)
    roots = [root for root, seed in zip(history.roots, seeds, strict=True) if seed is not None]
    given = [plain(seed) for seed in seeds if seed is not None]
    boundary = _CallBoundary(history.traits, create_graph) if create_graph else None
    if boundary:
        boundary.sources += history.sources
        boundary.targets += history.targets
        borrowed = [boundary.borrow(seed) for seed in given]
    else:
        borrowed, _, _ = _native.borrow_all(given, Tensor, DTYPES, False)

    needed = _needed(ctx, history, create_graph)
    retain_graph = retains or torch._C._autograd._get_current_graph_task_keep_graph()
    targets = [history.targets[i] for i in needed]
    history.saved.restore(unpacked, boundary.blocks if boundary else None)
    try:
        gradients, saved = _native.gradients(
            roots, borrowed, targets, retain_graph, create_graph, torch.get_num_threads(), _draws
        )
    finally:
        history.saved.release(create_graph=create_graph)
    if not retain_graph:
        history.saved = _NOTHING_SAVED
    if boundary:
        taken = boundary.receive(gradients, saved)
    elif fresh := _native.take_fresh(gradients, borrowed, torch._C._from_dlpack):
        taken = fresh[0]
    else:
        taken = (
            _CallBoundary(history.traits, False)
            .adopt(given, borrowed, [], [])
            .receive(gradients, saved)
        )
    if len(needed) == len(history.targets):
        return taken
    by_source = dict(zip(needed, taken, strict=True))
    return [by_source.get(i) for i in range(len(history.targets))]


def _needed(ctx: Any, history: _History, create_graph: bool) -> Sequence[int]:
    """The positions of the targets to differentiate. The engine drops what it does not want."""
    count = len(history.targets)
    is_cheap = history.work_bytes < count * _WORTH_ASKING_BYTES
    # A hook would show that a gradient was computed.
    if is_cheap and not create_graph and Trait.HOOKS not in history.traits:
        return range(count)
    return [i for i, (node, _) in enumerate(ctx.next_functions) if _is_needed(node)]


def _is_needed(node: Any) -> bool:
    try:
        return torch._C._will_engine_execute_node(node)
    except RuntimeError:  # It refuses to answer for a leaf that `autograd.grad` asks for.
        return True
