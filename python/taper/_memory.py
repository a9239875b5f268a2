"""Shares memory between PyTorch's tensors and Taper's. Nothing here knows of history."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from taper import _native
from taper._native import DType, Memory
from taper._report import UnsupportedError

DTYPES: dict[torch.dtype, DType] = {getattr(torch, dtype.name): dtype for dtype in DType}
TORCH_DTYPES = {ours: theirs for theirs, ours in DTYPES.items()}


def foreign_part(tensor: torch.Tensor) -> str | None:
    """What about a tensor Taper has no counterpart for."""
    if type(tensor) not in (FakeTensor, torch.Tensor, torch.nn.Parameter):
        return f"a {type(tensor).__name__}"
    if tensor.dtype not in DTYPES:
        return f"the dtype {tensor.dtype}"
    if not tensor.is_cpu:
        return f"the device {tensor.device}"
    if tensor.layout != torch.strided or tensor.is_nested:
        return "a sparse or nested tensor"
    return "a negated view" if tensor.is_neg() else None


def plain(tensor: torch.Tensor) -> torch.Tensor:
    """A tensor whose values lie in its memory."""
    if type(tensor) is not torch.Tensor and is_traceable_wrapper_subclass(tensor):
        return plain(_unwrapped(tensor))
    if tensor.layout != torch.strided:
        return tensor.to_dense()
    is_lazy = tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor()
    return tensor.clone() if is_lazy else tensor


def _unwrapped(wrapper: torch.Tensor) -> torch.Tensor:
    """Waits for a pending collective, or lets any other subclass convert itself if it can."""
    convert = getattr(wrapper, "__coerce_same_metadata_as_tangent__", None)
    inner: torch.Tensor | None = convert(None, torch.Tensor) if convert else None
    if inner is not None and wrapper.requires_grad and torch.is_grad_enabled():
        inner = (
            wrapper.clone()
        )  # The history is the wrapper's, and only an operator carries it over.
    if inner is None or is_traceable_wrapper_subclass(inner):
        raise UnsupportedError(
            f"the gradient of a plain tensor from a compiled graph is a {type(wrapper).__name__}, "
            "which does not convert itself to a plain tensor. Make the subclass inside the "
            "compiled function, or convert the gradient in a hook."
        )
    return inner


def constant(tensor: torch.Tensor) -> _native.Tensor:
    return Blocks().borrow(tensor)


@dataclass(slots=True)
class Block:
    """A storage of Taper's, and PyTorch's tensors in it."""

    memory: Memory
    tensors: list[torch.Tensor] = field(default_factory=list)
    storage: torch.UntypedStorage | None = None
    """The storage that it borrows, if that is just one."""

    def follow_storage(self) -> None:
        """Call before a later use, as `resize_` and `share_memory_` move a storage's contents."""
        if self.storage is None:
            return
        size = self.memory.size
        if self.storage.nbytes() < size:
            raise RuntimeError("the storage of a tensor that was saved for backward has been freed")
        self.memory.move(self.storage.data_ptr(), size)


class Blocks:
    """The memory that one call shares."""

    def __init__(self) -> None:
        self.by_id: dict[int, Block] = {}
        # For each of PyTorch's storages: its block, and how many bytes into that it starts.
        self._places: dict[torch.UntypedStorage, tuple[Block, int]] = {}

    def join_overlapping(self, tensors: Iterable[torch.Tensor]) -> None:
        """Makes one block of storages that overlap, as two from one NumPy array may."""
        groups: list[list[torch.UntypedStorage]] = []
        ends: list[int] = []
        for storage in sorted({t.untyped_storage() for t in tensors}, key=lambda s: s.data_ptr()):
            begin = storage.data_ptr()
            if groups and begin < ends[-1]:
                groups[-1].append(storage)
                ends[-1] = max(ends[-1], begin + storage.nbytes())
            else:
                groups.append([storage])
                ends.append(begin + storage.nbytes())
        for group, end in zip(groups, ends, strict=True):
            if len(group) > 1:
                begin = group[0].data_ptr()
                block = self.add(Block(Memory.borrow(group, begin, end - begin)))
                self._places |= {storage: (block, storage.data_ptr() - begin) for storage in group}

    def add(self, block: Block) -> Block:
        self.by_id[block.memory.id] = block
        return block

    def borrow(self, tensor: torch.Tensor) -> _native.Tensor:
        storage = tensor.untyped_storage()
        place = self._places.get(storage)
        if place is None:
            memory = Memory.borrow(storage, storage.data_ptr(), storage.nbytes())
            place = self._places[storage] = (self.add(Block(memory, [], storage)), 0)
        block, start = place
        block.tensors.append(tensor)
        offset = int(tensor.storage_offset())
        if start:
            if start % tensor.itemsize:
                raise RuntimeError("two inputs overlap, but their elements are not aligned")
            offset += start // tensor.itemsize
        return _native.Tensor(
            block.memory,
            DTYPES[tensor.dtype],
            tensor.shape,
            tensor.stride(),
            offset,
            tensor.is_conj(),
        )

    def adopt(self, theirs: torch.Tensor, memory: Memory) -> None:
        """Learns of a tensor that native code has borrowed."""
        block = self.by_id.get(memory.id) or self.add(Block(memory, [], theirs.untyped_storage()))
        block.tensors.append(theirs)

    def find(self, tensor: _native.Tensor) -> torch.Tensor | None:
        """A tensor of PyTorch's that has the same elements, if one is known."""
        block = self.by_id.get(tensor.memory.id)
        wanted = (_address_of(tensor), TORCH_DTYPES[tensor.dtype], tensor.sizes, tensor.strides)
        for known in block.tensors if block else ():
            if (
                known.data_ptr(),
                known.dtype,
                [*known.shape],
                [*known.stride()],
            ) == wanted and known.is_conj() == tensor.is_conjugate:
                return known
        return None

    def take(self, tensor: _native.Tensor) -> torch.Tensor:
        """A tensor for the same elements that is no view, but shares its aliases' version."""
        memory = tensor.memory
        block = self.by_id.get(memory.id)
        if block is None:
            whole = _whole_memory(tensor)
            block = self.add(Block(memory, [whole]))
            if tensor.fills_memory and not tensor.is_conjugate:
                return whole
        begin = _address_of(tensor)
        owners = [t for t in block.tensors if t.untyped_storage().data_ptr() <= begin]
        owner = max(owners or block.tensors, key=_end_of_storage)
        return view_like(tensor, owner.detach()).detach()


def _address_of(tensor: _native.Tensor) -> int:
    return tensor.memory.address + tensor.offset * TORCH_DTYPES[tensor.dtype].itemsize


def _end_of_storage(tensor: torch.Tensor) -> int:
    storage = tensor.untyped_storage()
    return storage.data_ptr() + storage.nbytes()


def _whole_memory(tensor: _native.Tensor) -> torch.Tensor:
    """All of a tensor's storage, in its own layout if that spans it."""
    memory, dtype = tensor.memory, TORCH_DTYPES[tensor.dtype]
    if memory.size == 0:
        return torch.empty_strided(tensor.sizes, tensor.strides, dtype=dtype, device="cpu")
    if not tensor.fills_memory or tensor.is_conjugate:
        tensor = _native.Tensor(
            memory, tensor.dtype, [memory.size // dtype.itemsize], [1], 0, False
        )
    return torch._C._from_dlpack(tensor.to_dlpack())


def view_like(tensor: _native.Tensor, owner: torch.Tensor) -> torch.Tensor:
    """The view of `owner` that has the elements of `tensor`."""
    storage, dtype = owner.untyped_storage(), TORCH_DTYPES[tensor.dtype]
    shift = tensor.memory.address - storage.data_ptr() if storage.nbytes() else 0
    offset = tensor.offset + shift // dtype.itemsize
    owner = owner.conj() if owner.is_conj() else owner
    # These two views keep the owner's history, which a view of its bytes would not.
    if owner.is_complex() and dtype == owner.dtype.to_real():
        owner = torch.view_as_real(owner)
    elif dtype.is_complex and dtype.to_real() == owner.dtype:
        pairs = owner.as_strided([storage.nbytes() // dtype.itemsize, 2], [2, 1], 0)
        owner = torch.view_as_complex(pairs)
    elif dtype != owner.dtype:
        count = storage.nbytes() // dtype.itemsize * dtype.itemsize
        flat = owner.detach().as_strided([storage.nbytes() // owner.itemsize], [1], 0)
        owner = flat.view(torch.uint8)[:count].view(dtype)
    view = owner.as_strided(tensor.sizes, tensor.strides, offset)
    if tensor.is_conjugate:
        return view.conj() if dtype.is_complex else torch._neg_view(view)
    return view
