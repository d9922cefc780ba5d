"""The player, in headless Chromium and Firefox."""

import re
import shutil

import av
import pytest
from playwright.sync_api import expect

from tests.media.files import FPS, number_of
from tests.web.pages import CLIPS, LONG, PLAYED_PAST, SAID, ask, played_from, played_past, result

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
SPAN = "0:05\N{EN DASH}0:10"


@pytest.mark.parametrize("word", CLIPS)
def test_a_typed_query_shows_results_and_a_click_plays_from_the_moment(page, word):
    ask(page, word)
    expect(page.locator(".name").first).to_have_text(CLIPS[word])
    expect(page.locator(".card img").first).to_have_js_property("naturalWidth", 128)
    page.locator(".card").first.click()
    number, time = played_past(page, 5.2)
    assert played_from(page) == [pytest.approx(5, abs=0.2)]
    assert number / FPS == pytest.approx(time, abs=1)


@pytest.mark.parametrize("media_source", [True, False], ids=["pieces", "hls"])
def test_a_converted_video_plays_across_pieces_and_seeks(tab, archive, media_source):
    if not media_source:  # As on an iPhone.
        if not tab.evaluate("document.createElement('video').canPlayType('application/vnd.apple.mpegurl')"):
            pytest.skip("this Chromium does not play HLS")
        tab.add_init_script("delete window.MediaSource")
    tab.goto(f"{archive.address}?v={archive.keys['mpeg4.avi']}&t=7")
    tab.wait_for_function("() => document.querySelector('video').currentTime >= 7")
    for seconds in (8.2, 1.2):
        tab.locator("video").evaluate("video => video.play()")
        number, time = played_past(tab, seconds)
        assert number / FPS == pytest.approx(time, abs=1)
        tab.locator("video").evaluate("video => { video.currentTime = 1; }")
    assert played_from(tab) == pytest.approx([1, 7], abs=0.2)
    assert tab.locator("video").evaluate("video => video.src").endswith(".m3u8") != media_source


@pytest.mark.skipif(not (FIREFOX and shutil.which("ffmpeg")), reason="needs Firefox, and FFmpeg for its H.264")
def test_firefox_plays_files_and_converted_videos(archive, tmp_path):
    preferences = {"media.autoplay.default": 0, "fission.autostart": False, "dom.ipc.processPrelaunch.enabled": False}
    preferences["network.dns.disabled"] = True  # Firefox would ask its makers' servers for settings.
    marionette = pytest.importorskip("marionette_driver.marionette", reason="it needs Python 3.12 or older")
    firefox = marionette.Marionette(
        bin=FIREFOX, port=0, headless=True, prefs=preferences, gecko_log=str(tmp_path / "log")
    )
    script = f"({PLAYED_PAST})(arguments[0]).then(arguments[1], (error) => arguments[1]([error.message]))"
    try:
        firefox.start_session({"timeouts": {"script": 60_000}})
        for name in ("plain.mp4", "hevc_open_gop_10bit.mp4", "mpeg4.avi"):
            firefox.navigate(f"{archive.address}?v={archive.keys[name]}&t=7")
            number, time = firefox.execute_async_script(script, [8.2], sandbox=None)
            assert number / FPS == pytest.approx(time, abs=1)
        firefox.execute_script("document.querySelector('video').currentTime = 1")
        number, time = firefox.execute_async_script(script, [1.2], sandbox=None)
        assert number / FPS == pytest.approx(time, abs=1)
        assert time < 7
    finally:
        firefox.cleanup()


def test_each_moment_plays_is_saved_and_has_a_link(page, archive):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    ask(page, "w5")
    expect(result(page, LONG).locator(".moments button")).to_have_text(["0:05", "0:25", "0:50"])
    result(page, LONG).get_by_role("button", name="0:25", exact=True).click()
    played_past(page, 25.1)
    page.locator("#moments").get_by_text(SPAN).click()
    with page.expect_download() as saving:
        page.get_by_role("button", name=f"Save {SPAN}").click()
    assert saving.value.suggested_filename.startswith("quarterly-review-of-the-whole-team-part-2_5.0-10.0_")
    with av.open(saving.value.path()) as saved:
        assert [number_of(own.to_ndarray(format="rgb24")) for own in saved.decode()] == [*range(5 * FPS, 10 * FPS)]
    page.get_by_text("Copy link").click()
    expect(page.locator("#note")).to_contain_text("Copied")
    page.goto(page.evaluate("navigator.clipboard.readText()"))
    expect(page.locator("#playing")).to_have_text(LONG)
    expect(page.locator("#save")).to_have_text(f"Save {SPAN}")
    page.locator("video").evaluate("video => video.play()")
    played_past(page, 5.1)
    assert played_from(page) == [pytest.approx(5, abs=0.2)]
    page.get_by_text("Close").click()
    expect(page).to_have_url(re.compile(r"/\??$"))


def test_a_click_in_the_transcript_seeks_and_one_video_is_searched(page):
    ask(page, "w5")
    result(page, LONG).get_by_role("button", name="0:05", exact=True).click()
    expect(page.locator("#transcript li")).to_contain_text([text for _, _, text in SAID])
    page.locator("#transcript").get_by_text("zebra").click()
    played_past(page, 41.1)
    assert played_from(page)[-1] == pytest.approx(41, abs=0.2)
    page.locator("video").evaluate("video => { video.pause(); video.currentTime = 42; }")
    expect(page.locator("#transcript .playing")).to_contain_text("zebra")
    page.get_by_placeholder("Search inside").fill("good morning")
    page.keyboard.press("Enter")
    expect(page.locator("#moments li").first).to_contain_text("Speech good morning")
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_a_photo_is_shown_once_and_an_audio_file_plays(page):
    ask(page, "w6")
    expect(page.locator(".copies:not(:empty)")).to_have_text(re.compile(r"Same as photo( copy)?\.png"))
    expect(page.locator(".result[data-kind=photo]")).to_have_count(1)
    page.locator(".result[data-kind=photo] .card").click()
    expect(page.locator("#photo")).to_have_js_property("naturalWidth", 64)
    expect(page.locator("video")).to_be_hidden()
    page.go_back()
    ask(page, "turnips")
    result(page, "memo.m4a").locator(".card").click()
    played_past(page, 2.1)
    assert played_from(page) == [pytest.approx(2, abs=0.2)]
    assert page.locator("video").evaluate("video => video.src").endswith("/file")
