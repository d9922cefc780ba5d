"""Values beyond float16, other jobs, kills, full disks and damaged exports."""

import json
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest

from teachtext.base.errors import InputError
from teachtext.datasets.catalog import Catalog
from teachtext.exchange import exporting, importing
from teachtext.exchange.staging import Staged
from tests.exchange.stored import stored
from tests.exchange.test_files import VALUES, hdf5, npy_folder, with_videos
from tests.synthetic import spec


@pytest.mark.parametrize("scale", [1e-200, 1e-30, 1e-9, 1e-6, 1e5, 1e30, 1e200])
def test_values_of_any_magnitude_keep_three_digits_and_export_as_they_came(workspace, tmp_path, scale):
    random = np.random.default_rng(0)
    values = {f"v{index}": random.normal(size=(3, 8)) * scale * 10**index for index in range(4)}
    workspace.import_("d", hdf5(tmp_path / "x.h5", {**values, "zero": np.zeros(8), "silent": np.nan}))
    workspace.export("d", feature="x", to=tmp_path / "out")
    for name, own in values.items():
        np.testing.assert_allclose(np.load(tmp_path / f"out/{name}.npy"), own, rtol=1e-3)
    workspace.import_("copy", tmp_path / "out")
    np.testing.assert_equal(stored(workspace, "experts/x", "copy"), stored(workspace, "experts/x"))


def test_one_large_channel_does_not_flush_the_others_but_a_dead_one_is_no_fault(workspace, tmp_path):
    with pytest.raises(InputError, match="half of the channels"):
        workspace.import_("d", hdf5(tmp_path / "x.h5", {"v": [1e9, 1e-3, 2e-3]}))
    workspace.import_("d", hdf5(tmp_path / "x.h5", {"v": [1e-20, 1, 2]}))
    assert stored(workspace, "experts/x")["v"].values.tolist() == [[0, 1, 2]]


def test_an_import_that_needs_no_scale_has_the_address_that_the_first_release_gave_it(workspace, tmp_path):
    workspace.import_("d", npy_folder(tmp_path / "x", {**VALUES, "silent": np.nan, "whole": [1, 2, 3]}), rate=2)
    assert workspace.datasets.pins("d").experts["x"].settings == {"rows": "de897d25372775aa4ec004bb78b3368d"}


def meanwhile(monkeypatch, module, function, action):
    """Run `action` once, when `function` is first called."""
    real = getattr(module, function)

    def interrupted(*arguments):
        monkeypatch.setattr(module, function, real)
        action()
        return real(*arguments)

    monkeypatch.setattr(module, function, interrupted)


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("when", [(importing, "stage"), (Staged, "commit")])
def test_a_slow_import_keeps_the_videos_that_extract_added(workspace, tmp_path, monkeypatch, exists, when):
    if exists:
        with_videos(workspace, tmp_path, {"v1.mp4": "1"})
    meanwhile(monkeypatch, *when, lambda: with_videos(workspace, tmp_path, {"v1.mp4": "1", "v2.mp4": "2"}))
    workspace.import_("d", hdf5(tmp_path / "x.h5", VALUES))
    assert sorted(stored(workspace, "experts/x")) == ["v1.mp4", "v2.mp4"]


def test_a_slow_import_does_not_replace_a_feature_that_extract_added(workspace, tmp_path, monkeypatch):
    with_videos(workspace, tmp_path, ["v1.mp4"])
    meanwhile(monkeypatch, importing, "stage", lambda: workspace.datasets.pin("d", "experts/x", spec("x")))
    with pytest.raises(InputError, match="already has experts/x"):
        workspace.import_("d", hdf5(tmp_path / "x.h5", VALUES))


@pytest.mark.parametrize("when", [(Staged, "commit"), (Catalog, "pin")])
def test_a_killed_import_leaves_the_old_feature(workspace, tmp_path, monkeypatch, when):
    workspace.import_("d", hdf5(tmp_path / "x.h5", VALUES))
    meanwhile(monkeypatch, *when, sys.exit)
    with pytest.raises(SystemExit):
        workspace.import_("d", hdf5(tmp_path / "x.h5", {"v1": [5.0]}))
    np.testing.assert_equal(stored(workspace, "experts/x")["v1"].values, VALUES["v1"])


def test_prune_spares_features_that_an_import_is_about_to_pin(workspace, tmp_path, monkeypatch):
    meanwhile(monkeypatch, Catalog, "save_if_unchanged", lambda: workspace.cache_prune(delete=True, irreplaceable=True))
    workspace.import_("d", hdf5(tmp_path / "x.h5", VALUES))
    assert stored(workspace, "experts/x").keys() == VALUES.keys()


@pytest.mark.parametrize("to", ["out.h5", "out"])
def test_of_two_exports_to_one_path_the_slower_fails(workspace, tmp_path, monkeypatch, to):
    workspace.import_("d", hdf5(tmp_path / "x.h5", VALUES))
    meanwhile(monkeypatch, exporting, "_items", lambda: workspace.export("d", feature="x", to=tmp_path / to))
    with pytest.raises(InputError, match="exists already"):
        workspace.export("d", feature="x", to=tmp_path / to)


FULL_DISK = """
import resource, sys
from teachtext import TeachTextError, Workspace
for limit in (0, 500, 5_000, 50_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    try:
        Workspace(sys.argv[1]).export("d", feature="x", to=sys.argv[2])
    except TeachTextError as error:
        print(error)
"""


def test_an_export_to_a_full_disk_gives_a_message_and_leaves_nothing(workspace, tmp_path):
    workspace.import_("d", hdf5(tmp_path / "x.h5", {f"v{index}": np.ones((9, 99)) for index in range(99)}))
    command = [sys.executable, "-B", "-c", FULL_DISK, workspace.path, tmp_path / "out/x.h5"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.count("Make room")) == (0, "", 4)
    assert os.listdir(tmp_path / "out") == []


@pytest.mark.parametrize("about", [[], {"modality": "sound"}, {"name": "x", "modality": "sound", "times": None}])
def test_a_damaged_export_is_named(workspace, tmp_path, about):
    (npy_folder(tmp_path / "f", VALUES) / "teachtext.json").write_text(json.dumps(about))
    with h5py.File(hdf5(tmp_path / "f.h5", VALUES), "a") as file:
        file.attrs["teachtext"] = json.dumps(about)
    for source in ("f", "f.h5"):
        with pytest.raises(InputError, match="is damaged"):
            workspace.import_("d", tmp_path / source)


@pytest.mark.parametrize(("pipe", "source"), [("a.h5", "a.h5"), ("a.pkl", "a.pkl"), ("f/teachtext.json", "f")])
def test_a_pipe_is_refused_without_waiting(workspace, tmp_path, pipe, source):
    npy_folder(tmp_path / "f", VALUES)
    os.mkfifo(tmp_path / pipe)
    with pytest.raises(InputError, match="not a plain file"):
        workspace.import_("d", tmp_path / source)


def test_a_pipe_among_the_arrays_is_passed_over_and_one_for_ids_refused(workspace, tmp_path):
    os.mkfifo(npy_folder(tmp_path / "f", VALUES) / "pipe.npy")
    assert workspace.import_("d", tmp_path / "f")["videos"] == 3
    with pytest.raises(InputError, match="not a plain file"):
        workspace.import_("d", tmp_path / "f/v1.npy", ids=tmp_path / "f/pipe.npy")


def test_an_array_larger_than_memory_is_refused_unread(workspace, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("v", (10**7, 10**7), "f4", chunks=(9, 9))
    with pytest.raises(InputError, match="must be read at once"):
        workspace.import_("d", tmp_path / "x.h5")
