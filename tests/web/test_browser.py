"""The page in headless Chromium, against the real `teachtext serve`."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from teachtext import Workspace
from teachtext.base.fingerprints import file_key
from teachtext.datasets.dataset import Caption
from tests.media.files import FPS, tones, write
from tests.media.test_decode import ORDINARY
from tests.search.world import World
from tests.web.serving import served

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium or google-chrome on the PATH")

MARKUP = "<img src=x onerror=alert(1)>"
# By the word that finds each, at 5.5 s.
CLIPS = {"w0": "plain.mp4", "w1": "mpeg4.avi", "w2": "hevc_open_gop_10bit.mp4", "w3": "rotate90.mp4"}
FRAME_NUMBER = """video => {
    const pen = Object.assign(document.createElement("canvas"), {width: 128, height: 96}).getContext("2d");
    pen.drawImage(video, 0, 0, 128, 96);
    const bit = (index) => pen.getImageData(16 * index + 8, 48, 1, 1).data[0] > 128;
    return [[0, 1, 2, 3, 4, 5, 6, 7].reduce((number, index) => 2 * number + bit(index), 0), video.currentTime];
}"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    world = World(Workspace(folder / "workspace"))
    world.source = {"videos": str(folder)}
    world.add(32, "train").train()
    for word, name in enumerate(CLIPS.values()):
        write(folder / name, **{**ORDINARY[name], "frames": range(10 * FPS), "sound": tones(10, 48000)})
        rows = world.frames([word] * 2, 11 / 3)
        rows.values[1] = world.vectors["look"][word]
        world.put(name, rows, file_key(folder / name))
    world.captions.append(Caption(f"{MARKUP}.mp4", MARKUP))
    world.put(f"{MARKUP}.mp4", world.frames([4] * 9))
    with served("d", "--workspace", world.workspace.path) as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser, address):
    with browser.new_context(viewport={"width": 360, "height": 700}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("request", lambda own: own.url.removeprefix("blob:").startswith(address) or faults.append(own.url))
        page.goto(address)
        expect(page.locator("#message")).to_contain_text("Type a sentence")
        yield page
    assert not faults


def ask(page, query):
    page.get_by_role("searchbox").fill(query)
    page.keyboard.press("Enter")
    expect(page.locator(".card").first).to_be_visible()
    expect(page.locator("[aria-busy]")).to_have_count(0)


def played_past(page, seconds):
    """The frame on screen and the player's time, once it has played that far."""
    video = page.locator("video")
    video.evaluate(
        """(video, seconds) => new Promise((done, fail) => {
            setTimeout(() => fail(new Error(`stuck at ${video.currentTime}`)), 30000);
            setInterval(() => video.readyState > 2 && !video.paused && video.currentTime > seconds && done(), 20);
        })""",
        seconds,
    )
    return video.evaluate(FRAME_NUMBER)


@pytest.mark.parametrize("word", CLIPS)
def test_a_typed_query_shows_results_and_a_click_plays_from_the_moment(page, word):
    ask(page, word)
    expect(page.locator(".name").first).to_have_text(CLIPS[word])
    expect(page.locator(".card img").first).to_have_js_property("naturalWidth", 128)
    page.locator("video").evaluate("video => { video.onplaying = () => (window.began ??= video.currentTime); }")
    page.locator(".card").first.click()
    number, time = played_past(page, 5.7)
    assert page.evaluate("began") == pytest.approx(5.5, abs=0.5)
    assert number / FPS == pytest.approx(time, abs=1)


def test_a_converted_video_plays_across_pieces_and_seeks(page):
    ask(page, "w1")
    page.locator(".card").first.click()
    played_past(page, 8.3)
    page.locator("video").evaluate("video => { video.currentTime = 1; }")
    number, time = played_past(page, 1.2)
    assert number / FPS == pytest.approx(time, abs=1)
    assert time < 4


def test_two_runs_stand_side_by_side_at_phone_width_and_the_keyboard_reaches_everything(page):
    ask(page, "w0")
    page.get_by_label("Compare with").select_option("run")
    expect(page.locator("section h2")).to_have_text(["(zero-shot)", "run"])
    expect(page.locator(".experts li")).to_have_text(["look 100%", *[re.compile(r"(look|hear) \d+%")] * 2])
    expect(page.locator(".elsewhere").first).to_contain_text("for run")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for key in ("/", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    played_past(page, 5.6)
    page.keyboard.press("Escape")
    expect(page.locator(".card").first).to_be_focused()
    page.get_by_text("Show more").click()
    expect(page.locator(".card")).to_have_count(2 * 37)
    page.go_back()
    expect(page.locator("section")).to_have_count(1)


def test_names_and_captions_stay_text_and_faults_are_explained(page):
    ask(page, "w4")
    expect(page.locator(".name").first).to_have_text(f"{MARKUP}.mp4")
    expect(page.locator(".caption").first).to_have_text(MARKUP)
    page.locator(".card").first.click()
    expect(page.locator("#note")).to_contain_text(f"{MARKUP}.mp4 is not in the videos folder")
    expect(page.locator("img[src=x]")).to_have_count(0)
    page.keyboard.press("Escape")
    held = []
    page.route("**/api/search*", lambda route: held.append(route))
    with page.expect_request("**/api/search*"):
        page.get_by_role("button", name="Search", exact=True).click()
    expect(page.locator(".remark")).to_contain_text("earching")
    held[0].abort()
    expect(page.locator(".remark")).to_contain_text("The server does not answer")
