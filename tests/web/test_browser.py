"""The search form and its results, in headless Chromium at the width of a phone."""

import re

from playwright.sync_api import expect

from tests.web.pages import LONG, MARKUP, ask, played_past, result, settled
from tests.web.serving import in_a_thread


def test_two_runs_stand_side_by_side_and_the_keyboard_reaches_both(page):
    ask(page, "w0")
    page.get_by_role("button", name="Filters").click()
    page.get_by_label("Compare with").select_option("run")
    expect(page.locator("section h2")).to_have_text(["(untrained)", "run"])
    expect(page.locator(".experts li")).to_have_text([re.compile(r"(look|hear) \d+%")] * 2)
    expect(page.locator(".elsewhere").first).to_contain_text("for run")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for key in ("/", "ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("section").last.locator(".card").first).to_be_focused()
    for key in ("ArrowLeft", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    played_past(page, 5.1)
    page.keyboard.press("Escape")
    expect(page.locator(".card").first).to_be_focused()
    expect(page).not_to_have_url(re.compile("v="))
    page.go_back()
    expect(page.locator("section")).to_have_count(1)


def test_back_closes_the_player_and_reload_and_back_keep_the_place(page):
    ask(page, "w0")
    page.locator(".card").first.click()
    played_past(page, 5.1)
    page.go_back()
    expect(page.locator("#player")).to_be_hidden()
    expect(page.locator("video")).to_have_js_property("paused", True)
    page.get_by_text("Show more").click()
    expect(page.locator(".card").nth(24)).to_be_focused()
    expect(page.get_by_text("Show more")).to_be_hidden()
    cards = page.locator(".card").count()
    page.evaluate("scrollTo(0, 1500)")
    page.wait_for_function("() => history.state.scroll === 1500")
    page.reload()
    page.wait_for_function("() => scrollY === 1500")
    page.locator(".result:nth-child(16) .like").dispatch_event("click")
    expect(page.locator(".card")).not_to_have_count(cards)
    page.go_back()
    expect(page.locator(".card")).to_have_count(cards)
    page.wait_for_function("() => scrollY === 1500")


def test_a_card_says_why_and_filters_narrow(page):
    ask(page, "zebra")
    card = page.locator(".result").first
    expect(card.locator(".name")).to_have_text(LONG)
    assert card.locator(".file").evaluate("name => name.scrollWidth <= name.clientWidth")
    expect(card.locator(".evidence").first).to_contain_text(f"Speech the zebra {MARKUP}")
    expect(card.locator("mark").first).to_have_text("zebra")
    expect(page.locator(".nothing")).to_be_hidden()
    page.get_by_role("button", name="Filters").click()
    page.get_by_role("checkbox", name="Pictures").check()
    settled(page)
    expect(page.locator(".why [data-source=speech]")).to_have_count(0)
    page.get_by_label("Folder").fill("talks")
    page.keyboard.press("Enter")
    expect(page.locator(".name")).to_have_text([LONG])
    page.get_by_label("before").fill("1990-01-01")
    expect(page.locator(".card")).to_have_count(0)
    page.reload()
    page.get_by_role("button", name="Filters (3)").click()
    page.get_by_text("Clear filters").click()
    expect(page.locator(".card")).to_have_count(24)


def test_more_like_this_and_nothing_matches(page):
    ask(page, "w0")
    result(page, "plain.mp4").get_by_text("More like this").click()
    expect(page.locator("section .remark")).to_contain_text("Like plain.mp4 at 0:07")
    settled(page)
    answer = page.request.get(f"{page.url.partition('?')[0]}api/search?q=w0").json()
    page.route("**/api/search*", lambda route: route.fulfill(json={**answer, "nothing_matches": True}))
    ask(page, "nonsense")
    expect(page.locator(".nothing")).to_contain_text("Nothing matches well")


def test_names_stay_text_and_faults_are_named(page, archive):
    ask(page, "w4")
    card = result(page, f"{MARKUP}.mp4")
    expect(card.locator(".caption")).to_have_text(MARKUP)
    expect(card.locator(".stale")).to_be_visible()
    page.get_by_text("1 file left out").click()
    expect(page.locator(".left-out li")).to_have_text(["broken.mp4"])
    card.locator(".card").click()
    expect(page.locator("#note")).to_contain_text(f"{MARKUP}.mp4 is not in the videos folder")
    expect(page.locator("img[src=x]")).to_have_count(0)
    page.goto(f"{archive.address}?q=w0&run=deleted")
    expect(page.locator("section .remark")).to_contain_text("no run 'deleted'")
    expect(page.locator(".card")).to_have_count(0)
    page.goto(archive.address)
    expect(page.locator("#message")).to_contain_text("press Enter")
    page.keyboard.insert_text("x" * 20_001)
    page.keyboard.press("Enter")
    expect(page.locator("section .remark")).to_contain_text("has 20001 characters")
    page.route("**/api/search*", lambda route: route.abort())
    page.keyboard.press("Enter")
    expect(page.locator("section .remark")).to_contain_text("The server does not answer")


def test_an_open_tab_follows_indexing_new_videos_and_new_runs(tab, workspace, world):
    stage = {"title": "Pictures", "state": "encoding", "done": 3, "total": 49, "error": None, "failures": []}
    shelf = workspace._shelf("d", "cpu", [], None)
    shelf.stages = lambda: [stage]
    with in_a_thread(shelf) as address:
        tab.goto(f"{address}?q=w1")
        expect(tab.locator("#stages")).to_have_text("Pictures 3 of 49")
        expect(tab.locator("section .remark")).to_contain_text("on their way")
        shelf.load()
        expect(tab.locator(".card")).to_have_count(24)
        world.train()
        world.put("new.mp4", world.frames([1] * 9))
        expect(tab.locator("#about")).to_have_text("d · 49 files")
        expect(tab.locator("#run option")).to_have_text(["(untrained)", "run"])
        tab.get_by_text("Show new results").click()
        expect(result(tab, "new.mp4")).to_be_visible()
        stage.update(state="done", failures=[{"video": "bad.mp4", "reason": "it is empty"}])
        tab.get_by_text("1 file could not be read").click()
        expect(tab.locator("#troubles li")).to_have_text(["bad.mp4: it is empty"])
        expect(tab.locator("#stages")).to_be_hidden()
