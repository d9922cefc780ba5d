"""A small archive behind a server, and headless Chromium."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from teachtext import Workspace
from teachtext.base.files import text_key
from teachtext.base.fingerprints import file_key
from teachtext.datasets.dataset import Caption
from teachtext.store.segment import ABSENT, Rows
from teachtext.store.spec import Spec
from tests.media.files import FPS, tones, write
from tests.media.test_decode import ORDINARY
from tests.search.world import World
from tests.web.pages import CLIPS, LONG, MARKUP, SAID
from tests.web.serving import in_a_thread

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """Each of `CLIPS` shows its word from 5 s on. `LONG` shows w5 three times, and says `SAID`."""
    folder = tmp_path_factory.mktemp("archive")
    world = World(Workspace(folder / "workspace"))
    world.source = {"videos": str(folder)}
    world.add(32, "train").train()
    keys, world.videos, world.captions = {}, [], []
    for index in range(26):  # They fill a page, and show none of the words that the tests ask for.
        world.put(f"{index}.mp4", world.frames(world.random.integers(10, 22, 8)))

    def put(name, words, seconds):
        starts = np.arange(len(words)) * seconds
        rows = Rows(world.vectors["look"][words], starts + seconds / 2, spans=np.stack([starts, starts + seconds], 1))
        keys[name] = world.put(name, rows, file_key(folder / name)).key

    for word, name in enumerate(CLIPS.values()):
        write(folder / name, **{**ORDINARY[name], "frames": range(10 * FPS), "sound": tones(10, 48000)})
        put(name, [23, *[word] * 4], 5)  # The rows outlast the file, since a short video would be one moment.
    (folder / LONG).parent.mkdir()
    write(folder / LONG, frames=range(60 * FPS))
    put(LONG, [22, 5, 22, 22, 22, 5, 22, 22, 22, 22, 5, 22], 5)
    Image.new("RGB", (64, 48), "teal").save(folder / "photo.png")
    shutil.copy(folder / "photo.png", folder / "photo copy.png")
    for name in ("photo.png", "photo copy.png"):
        put(name, [6], 0)
    write(folder / "memo.m4a", frames=(), sound=tones(10, 48000))
    memo = world.put("memo.m4a", ABSENT, file_key(folder / "memo.m4a"))
    world.captions.append(Caption(f"{MARKUP}.mp4", MARKUP))
    for spec in world.texts.values():
        world.workspace.cache.write(spec, {text_key(MARKUP): Rows(world.vectors["look"][[23]])})
    world.put(f"{MARKUP}.mp4", world.frames([4] * 9))
    world.put("broken.mp4", None)

    text = world.texts["look"]
    speech = Spec(family="synthetic", version=1, modality="speech", checkpoint=text.checkpoint, base=text)
    spoken = {keys[LONG]: SAID, memo.key: [(2.0, 4.0, "buy turnips w9")]}
    items = {video.key: ABSENT for video in world.videos}
    for key, lines in spoken.items():
        spans, words = np.array([line[:2] for line in lines]), [line[2] for line in lines]
        values = world.vectors["look"][[int(own.rpartition("w")[2]) for own in words]]
        items[key] = Rows(values, spans.mean(1), spans=spans, words=words)
    world.workspace.cache.write(speech, items)
    world.workspace.datasets.pin("d", "experts/speech", speech)

    shelf = world.workspace._shelf("d", "cpu", [], None)
    shelf.load()
    with in_a_thread(shelf) as address:
        yield SimpleNamespace(address=address, folder=folder, keys=keys, workspace=world.workspace)


@pytest.fixture(scope="module")
def browser():
    """A click waits for two drawn frames. If it times out on "stable", Chromium's compositor may have stalled."""
    if not CHROMIUM:
        pytest.skip("needs chromium or google-chrome on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic", ONLY_LOOPBACK]
        )


@pytest.fixture
def tab(browser):
    """Fails after an error in a script, or a request that leaves this machine."""
    with browser.new_context(viewport={"width": 360, "height": 700}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("request", lambda own: "://127.0.0.1:" in own.url or faults.append(own.url))
        yield page
    assert not faults


@pytest.fixture
def page(tab, archive):
    tab.goto(archive.address)
    expect(tab.locator("#message")).to_contain_text("press Enter")
    return tab
