"""A pretend GPU that computes real values, so that CUDA code paths run where torch has only a CPU.

    with pretend_gpu(memory=16 << 30) as gpu:
        workspace.train("toy", device="cuda")
    assert gpu.replays > 0 and gpu.peak[0] < 8 << 30

Tensors stay in main memory, and their storage is marked with the card that it is "on". As on a real GPU, it is an
error to mix devices, to call .numpy(), to fill the card, or to wait for the device while a graph is captured.

It holds for the calling thread only, uses the CPU's kernels and autocast rules, and has no streams. The temporaries
of an eager backward pass take no memory, and a graph holds every tensor that it makes.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import torch
import torch._dynamo  # It reads torch.cuda when it is imported, so that must come before the patches.
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

CPU = torch.device("cpu")
NAME = "Pretend GPU"

# Functions, as Python calls them.
TAKE_ANY_DEVICES = {"__set__", "_has_compatible_shallow_copy_type", "_group_tensors_by_device_and_dtype"}
TAKE_A_CPU_INDEX = {"__getitem__", "__setitem__", "index_put", "index_put_"}
NAME_A_DEVICE = {"_parse_to", "device"}
READ_VALUES = {"item", "tolist", "equal", "allclose", "__bool__", "__int__", "__float__", "__index__"}
SIZED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"}

# Operators, as the dispatcher sees them.
WAITING_OPERATORS = {"nonzero", "masked_select", "_unique2", "bincount", "equal", "_local_scalar_dense"}
INDEXING_OPERATORS = {"index", "index_put", "index_put_", "_index_put_impl_"}


@contextmanager
def pretend_gpu(memory=80 << 30, devices=1, bfloat16=True):
    """Make device="cuda" work, on `devices` cards with `memory` free bytes each."""
    gpu = PretendGPU(memory, devices, bfloat16)
    with ExitStack() as stack:
        for replacement in (patch.multiple(torch.cuda, **gpu.cuda_functions()), *_patches_outside_cuda()):
            stack.enter_context(replacement)
        stack.enter_context(Placement(gpu))
        yield gpu


class PretendGPU:
    """The cards, and counts of what was done on them.

    `held` and `peak` give bytes for each card. `memory` may be changed, as when another program takes some.
    """

    def __init__(self, memory, devices, bfloat16):
        self.memory, self.devices, self.bfloat16 = memory, devices, bfloat16
        self.held, self.peak = [0] * devices, [0] * devices
        self.captures = self.replays = self.syncs = self.uploads = 0
        self.current = 0
        self.capturing = False

    def index(self, device=None):
        """The number of a card, given in any way that torch.cuda accepts."""
        if isinstance(device, str | torch.device):
            device = torch.device(device).index
        if device is not None and device >= self.devices:
            raise RuntimeError("CUDA error: invalid device ordinal")
        return self.current if device is None else device

    def put(self, values, device):
        """Mark the new tensors among `values` as being on a device, and return `values`."""
        if device != CPU:
            for tensor in _tensors(values):
                storage = _storage(tensor)
                if not hasattr(storage, "allocation"):
                    storage.allocation = Allocation(self, device.index, storage.nbytes())
        return values

    def sync(self, cause="synchronize"):
        self._refuse_in_a_capture(f"a sync in {cause}")
        self.syncs += 1

    def transfer(self, source, target):
        if source == CPU and target != CPU:
            self._refuse_in_a_capture("a copy from the CPU")
            self.uploads += 1
        elif source != CPU and target == CPU:
            self.sync("a copy to the CPU")

    def _refuse_in_a_capture(self, what):
        if self.capturing:
            raise RuntimeError(f"CUDA error: {what} is not permitted while a graph is captured")

    def set_device(self, device):
        self.current = self.index(device)

    @contextmanager
    def using(self, device):
        with patch.object(self, "current", self.index(device)):
            yield

    @contextmanager
    def capture(self, graph, **options):
        """As on a GPU, a capture changes no tensor and draws no random number: only a replay does."""
        random_state = torch.get_rng_state()
        self.captures += 1
        with patch.object(self, "capturing", True), graph:
            yield
        graph.undo()
        torch.set_rng_state(random_state)

    def cuda_functions(self):
        """What replaces the functions of torch.cuda."""

        def held(device=None):
            return self.held[self.index(device)]

        gpu = self

        class CUDAGraph(Graph):  # A class, since libraries name it in annotations.
            def __init__(self):
                super().__init__(gpu)

        def properties(device=None):
            return SimpleNamespace(name=NAME, total_memory=self.memory, major=8 if self.bfloat16 else 7, minor=0)

        return {
            "is_available": lambda: True,
            "device_count": lambda: self.devices,
            "is_bf16_supported": lambda including_emulation=True: self.bfloat16 or including_emulation,
            "get_device_name": lambda device=None: NAME,
            "get_device_properties": properties,
            "current_device": lambda: self.current,
            "set_device": self.set_device,
            "device": self.using,
            "memory_allocated": held,
            "memory_reserved": held,
            "max_memory_allocated": lambda device=None: self.peak[self.index(device)],
            "mem_get_info": lambda device=None: (self.memory - held(device), self.memory),
            "empty_cache": _nothing,
            "manual_seed": _nothing,
            "manual_seed_all": _nothing,
            "synchronize": lambda device=None: self.sync(),
            "Stream": Stream,
            "current_stream": Stream,
            "stream": nullcontext,
            "CUDAGraph": CUDAGraph,
            "graph": self.capture,
            "is_current_stream_capturing": lambda: self.capturing,
        }


class Allocation:
    """Bytes on a card, which are held for as long as the storage that refers to this lives."""

    size = 0

    def __init__(self, gpu, index, size):
        self.gpu, self.device = gpu, torch.device("cuda", index)
        if gpu.held[index] + size > gpu.memory:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes.")
        self.size = size
        gpu.held[index] += size
        gpu.peak[index] = max(gpu.peak[index], gpu.held[index])

    def __del__(self):
        self.gpu.held[self.device.index] -= self.size


class Stream:
    def __init__(self, device=None):
        pass

    def wait_stream(self, other):
        pass


class Placement(TorchFunctionMode):
    """Follows each call of torch: checks where its inputs are, runs it on the CPU, and marks its outputs."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in NAME_A_DEVICE or name in TAKE_ANY_DEVICES:
            return function(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(name, args[0], [*args[1:], *kwargs.values()], kwargs.get("copy", False))
        if name == "copy_":
            self.gpu.transfer(device_of(args[1]), device_of(args[0]))
            return function(*args, **kwargs)

        kwargs.pop("pin_memory", None)
        device = self._common_device(name, args, kwargs)
        if device != CPU:
            self._check_reading(name, args)
        if wanted := self._named_device(kwargs.get("device")):
            if name in ("tensor", "as_tensor") and wanted != device:
                return self._move("to", function(*args, **{**kwargs, "device": CPU}), [wanted], copy=False)
            device, kwargs = wanted, {**kwargs, "device": CPU}
        elif name == "new_tensor":
            self.gpu.transfer(CPU, device)
        return self.gpu.put(function(*args, **kwargs), device)

    def _attribute(self, getter, tensor):
        value, device = getter(tensor), device_of(tensor)
        if device == CPU:
            return value
        answers = {"device": device, "is_cuda": True, "is_cpu": False}
        name = getattr(getter.__self__, "__name__", "")
        return answers[name] if name in answers else self.gpu.put(value, device)  # Such as .grad.

    def _move(self, name, tensor, arguments, copy):
        source = device_of(tensor)
        target, dtype = source, tensor.dtype
        if name in ("cpu", "cuda"):
            target = self._named_device(name)
        for argument in arguments:
            if isinstance(argument, torch.Tensor):
                target, dtype = device_of(argument), argument.dtype
            elif isinstance(argument, torch.dtype):
                dtype = argument
            elif isinstance(argument, str | torch.device) and torch.device(argument).type == "meta":
                return tensor.to(argument)
            else:
                target = self._named_device(argument) or target
        self.gpu.transfer(source, target)
        return self.gpu.put(tensor.to(dtype, copy=copy or target != source), target)

    def _named_device(self, value):
        if not isinstance(value, str | torch.device):
            return None
        kind = torch.device(value).type
        if kind == "cuda":
            return torch.device("cuda", self.gpu.index(value))
        return CPU if kind == "cpu" else None

    def _common_device(self, name, args, kwargs):
        """Where a call runs. A CPU tensor may join one on a GPU only as a scalar or an index."""
        tensors = _tensors((args, kwargs))
        devices = {device_of(tensor) for tensor in tensors if tensor.ndim or device_of(tensor) != CPU}
        if len(devices) < 2:
            return devices.pop() if devices else CPU
        if name in TAKE_A_CPU_INDEX and devices - {device_of(args[0])} == {CPU}:
            self.gpu.transfer(CPU, device_of(args[0]))
            return device_of(args[0])
        found = " and ".join(sorted(map(str, devices)))
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found {found}")

    def _check_reading(self, name, args):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy. Use Tensor.cpu() first.")
        if name in READ_VALUES or name in SIZED_BY_VALUES or (name == "__getitem__" and _has_a_mask(args[1])):
            self.gpu.sync(name)


class Graph(TorchDispatchMode):
    """Records operators with their arguments, and replays them on the same tensors.

    So whatever was not on the GPU at the capture, a Python number or a CPU tensor, keeps the value that it had then.
    """

    def __init__(self, gpu):
        super().__init__()
        self.gpu, self.calls = gpu, []
        self.made = set()  # The storages of the graph's own results.
        self.originals = {}  # For each storage from before the capture, a copy of it.

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = operator.overloadpacket.__name__
        inputs = _tensors((args, kwargs))
        device = next((device_of(tensor) for tensor in inputs if device_of(tensor) != CPU), CPU)
        if device != CPU and (name in WAITING_OPERATORS or (name in INDEXING_OPERATORS and _has_a_mask(args[1]))):
            self.gpu.sync(name)
        recorded = tree_map_only(torch.Tensor, self._remember, (args, kwargs))
        outputs = self.gpu.put(operator(*args, **kwargs), device)
        self.made |= {_storage(tensor) for tensor in _tensors(outputs)} - {_storage(tensor) for tensor in inputs}
        if operator.namespace == "aten" and not operator.is_view:
            self.calls.append((operator, *recorded, outputs))
        return outputs

    def _remember(self, tensor):
        """The tensor that a replay uses in place of this input."""
        storage = _storage(tensor)
        if storage in self.made:
            return tensor
        if device_of(tensor) == CPU:
            return tensor.clone()
        if storage not in self.originals:
            self.originals[storage] = storage.clone()
        return tensor

    def undo(self):
        with torch._C.DisableTorchFunction():
            for storage, original in self.originals.items():
                storage.copy_(original)
        self.originals.clear()

    def replay(self):
        self.gpu.replays += 1
        with torch._C.DisableTorchFunction(), torch.no_grad():
            for operator, args, kwargs, outputs in self.calls:
                for output, value in zip(tree_leaves(outputs), tree_leaves(operator(*args, **kwargs)), strict=True):
                    if isinstance(output, torch.Tensor) and output is not value:
                        output.data.copy_(value)


def device_of(tensor):
    allocation = getattr(_storage(tensor), "allocation", None)
    return allocation.device if allocation else CPU


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


def _tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _has_a_mask(index):
    return any(tensor.dtype == torch.bool for tensor in _tensors(index))


def _nothing(*arguments):
    pass


def _patches_outside_cuda():
    """For the parts of torch that find a tensor's device in C++, or that need a real one."""
    group = torch._C._group_tensors_by_device_and_dtype
    start_autocast = torch.autocast.__init__
    fork_rng = torch.random.fork_rng

    def group_on_their_device(lists, *options):
        device = device_of(lists[0][0])
        return {(device, dtype): tensors for (_, dtype), tensors in group(lists, *options).items()}

    def start_autocast_on_the_cpu(self, device_type, *options, **named_options):
        start_autocast(self, "cpu", *options, **named_options)

    return [
        patch.object(torch._C, "_group_tensors_by_device_and_dtype", group_on_their_device),
        patch.object(torch.accelerator, "current_accelerator", lambda check_available=False: None),
        patch.object(torch.autocast, "__init__", start_autocast_on_the_cpu),
        patch.object(torch.random, "fork_rng", lambda *options, **named_options: fork_rng([])),
    ]
