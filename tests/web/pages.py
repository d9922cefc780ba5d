"""What the archive of the browser tests holds, and what a user does on the page."""

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>"
# By the word that finds each.
CLIPS = {"w0": "plain.mp4", "w1": "mpeg4.avi", "w2": "hevc_open_gop_10bit.mp4", "w3": "rotate90.mp4"}
LONG = "talks/quarterly-review-of-the-whole-team-part-2.mp4"
SAID = [(2.0, 6.0, "good morning w7"), (41.0, 45.0, f"the zebra {MARKUP} escaped w8")]

# Gives the number of the frame on screen and the player's time, once it has played past some seconds.
PLAYED_PAST = """seconds => new Promise((done, fail) => {
    const video = document.querySelector("video");
    setTimeout(() => fail(new Error(`stuck at ${video.currentTime}: ${note.textContent}`)), 30000);
    const waiting = setInterval(() => {
        if (video.readyState < 2 || video.seeking || video.currentTime <= seconds) return;
        clearInterval(waiting);
        const pen = Object.assign(document.createElement("canvas"), {width: 128, height: 96}).getContext("2d");
        pen.drawImage(video, 0, 0, 128, 96);
        const bit = (index) => pen.getImageData(16 * index + 8, 48, 1, 1).data[0] > 128;
        done([[0, 1, 2, 3, 4, 5, 6, 7].reduce((number, index) => 2 * number + bit(index), 0), video.currentTime]);
    }, 20);
})"""


def ask(page, query):
    page.locator("#query").fill(query)
    page.keyboard.press("Enter")
    settled(page)


def settled(page):
    expect(page.locator(".card").first).to_be_visible()
    expect(page.locator("[aria-busy]")).to_have_count(0)


def result(page, name):
    return page.locator(".result").filter(has=page.locator(".name").get_by_text(name.rpartition("/")[2], exact=True))


def played_past(page, seconds):
    return page.evaluate(PLAYED_PAST, seconds)


def played_from(page):
    """Where each stretch that has been played began."""
    return page.locator("video").evaluate("({played}) => Array.from(played, (_, index) => played.start(index))")
