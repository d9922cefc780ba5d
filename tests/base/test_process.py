"""The Python API leaves the process as it found it. The command line tunes its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

# Both pretend to be a processor with AVX-512, where products are sent to oneDNN.
API = """
import ctypes, gc, json, logging, os, signal, sys
from unittest.mock import patch
import torch, transformers
import torch._dynamo  # Optimisers import it, and it sets a variable of the environment.
from teachtext import Workspace

def settings():
    return {
        "spins": os.environ.get("GOMP_SPINCOUNT"),
        "gc": (gc.isenabled(), gc.get_threshold()),
        "signals": [repr(signal.getsignal(number)) for number in (signal.SIGINT, signal.SIGTERM)],
        "matmul": (torch.backends.mkldnn.matmul.fp32_precision, torch.get_float32_matmul_precision()),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.initial_seed()),
        "logging": [(own.level, len(own.handlers)) for own in map(logging.getLogger, ("", "teachtext"))],
        "transformers": (transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()),
    }

def check_products(module, inputs):
    assert torch.backends.mkldnn.matmul.fp32_precision == "none"

videos, captions, siglip, gpt2 = sys.argv[1:]
torch.cpu._is_avx512_supported, torch.cpu._is_amx_tile_supported = lambda: True, lambda: False
torch.nn.modules.module.register_module_forward_pre_hook(check_products)
before, workspace = settings(), Workspace()
with patch.object(ctypes, "CDLL", wraps=ctypes.CDLL) as libraries, patch.object(gc, "disable") as disable:
    workspace.extract("d", videos=videos, captions=captions, experts=siglip, text=gpt2)
    workspace.tune_text("d", text=gpt2, epochs=1)
    workspace.search("d", ["a red screen", "blue"])
    workspace.status("d")
    dask = "distributed.scheduler" in sys.modules and bool(sys.modules["distributed"].Scheduler._instances)
    workspace.train("d", name="run", text=gpt2, epochs=1, width=8)
    workspace.evaluate("run")
libc = [call for call in libraries.call_args_list if call.args[:1] == (None,)]
print(json.dumps({"before": before, "after": settings(), "dask": dask, "libc": len(libc), "gc": disable.call_count}))
"""

COMMAND = """
import gc, importlib.util, json, os, sys
from teachtext.base import process
from teachtext.cli import main

switch = process._send_products_to_onednn

def switch_with_avx512(torch):
    torch.cpu._is_avx512_supported, torch.cpu._is_amx_tile_supported = lambda: True, lambda: False
    switch(torch)

process._send_products_to_onednn = switch_with_avx512
process.SECONDS_WITHOUT_COLLECTION = 0.1
main(["status"], standalone_mode=False)
imported = [name for name in ("torch", "transformers", "distributed") if name in sys.modules]
assert os.environ["GOMP_SPINCOUNT"] == "10000"
importlib.util.find_spec("torch")  # As libraries ask whether it is installed.
import torch, transformers

with process.default_products():
    products = [torch.backends.mkldnn.matmul.fp32_precision]
products.append(torch.backends.mkldnn.matmul.fp32_precision)
print(json.dumps([imported, products, transformers.logging.get_verbosity(), gc.get_threshold()[0], gc.isenabled()]))
"""


def python(script, *arguments, folder):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    for name in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY"):
        environment.pop(name, None)
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def test_the_api_changes_no_setting_starts_no_scheduler_and_prints_no_load_report(clips, encoders, tmp_path):
    found, messages = python(API, clips.videos, clips.captions, encoders.siglip, encoders.gpt2, folder=tmp_path)
    assert found["after"] == found["before"]
    assert (found["dask"], found["libc"], found["gc"]) == (False, 0, 0)
    for noise in ("distributed", "[transformers]", "Loading weights", "Writing model shards"):
        assert noise not in messages


def test_the_command_line_tunes_torch_and_transformers_without_importing_them(tmp_path):
    found, _ = python(COMMAND, folder=tmp_path)
    assert found == [[], ["none", "bf16"], 40, 100_000, True]
