import random

import pytest

from teachtext.base.files import text_key
from teachtext.search.words import Hit, quoted_phrases
from teachtext.store.segment import Rows
from tests.search.words.archive import ENCODER, Archive, embed, find, found

WRITTEN = {
    "ERR_4012": "request died with err_4012, retrying",
    "err4013": "code ERR-4013",
    "econnreset": "ERROR ECONNRESET in payments",
    "zoe malecka": "Our guest is Zoë Małecka.",
    "STRASSENBAHN": "Die Straßenbahn kommt",
    "getInvoiceTotal": "x = getInvoiceTotal(order)",
    "invoice total": "x = getInvoiceTotal(order)",
    "東京タワー": "昨日は東京タワーに行きました",
    "ประเทศไทย": "ฉันอยู่ที่ประเทศไทยมานาน",
    "ПЕТЕРБУРГ": "Мы приехали в Петербург",
    "kubectl": "\uff4b\uff55\uff42\uff45\uff43\uff54\uff4c get pods",
    "o'reilly's almanac": "It is in O\u2019Reilly\u2019s almanac",
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    archive = Archive(tmp_path_factory.mktemp("words"))
    archive.add("written.mp4", *dict.fromkeys(WRITTEN.values()), source="ocr", step=60)
    archive.add("hiring.mp4", "Hello there.", "We interview every", "candidate twice.", "Thanks.")
    archive.add("paused.mp4", "We interview every", "candidate twice.", step=60)
    archive.add("german.mp4", "Guten Tag.", "Jeder Mitarbeiter hat Urlaub.")
    archive.add("old.mp4", "the server crashed", keep_words=False)
    archive.add("pets/dog.mp4", captions=["a parrot whistles on a perch"])
    archive.add("race_car video.mp4")
    return archive.index()


@pytest.mark.parametrize("query", WRITTEN)
def test_names_and_codes_match_however_they_are_written(index, query):
    best = find(index, query)[0]
    assert (best.video, best.source, best.text) == ("written.mp4", "ocr", WRITTEN[query])
    assert best.strength > 0.5


@pytest.mark.parametrize("query", ["ERR_4012", "econnreset", "we interview every candidate twice", '"hello"'])
def test_a_quote_or_a_rare_code_is_nearly_certain(index, query):
    assert find(index, query)[0].strength >= 0.95


def test_a_phrase_runs_across_lines_but_not_across_a_pause(index):
    (hit,) = find(index, '"every candidate"')
    assert hit[:5] == ("hiring.mp4", "speech", "We interview every candidate twice.", 4.0, 12.0)


@pytest.mark.parametrize(
    "query",
    [
        "ERR_4014",
        '"candidate every"',
        '"view"',
        "京都",
        "the",
        "a video of a woman who throws a ball to her dog",
        "",
        "?!",
    ],
)
def test_words_that_have_nothing_to_say_give_no_hit(index, query):
    assert find(index, query) == []


def test_a_paraphrase_matches_in_another_language_unless_it_is_quoted(index):
    (hit,) = find(index, "vacation for employees")
    assert hit[:5] == ("german.mp4", "speech", "Jeder Mitarbeiter hat Urlaub.", 4.0, 8.0)
    assert 0.3 < hit.strength <= 0.5
    assert find(index, '"vacation for employees"') == []


def test_rows_that_were_stored_without_words_match_by_meaning(index):
    (hit,) = find(index, "machine failed")
    assert hit[:5] == ("old.mp4", "speech", None, 2.0, 2.0)


def test_captions_and_paths_have_no_time_and_load_no_encoder(archive, monkeypatch):
    monkeypatch.setattr("teachtext.search.words.index.load_text_encoder", None)
    index = archive.add("trips/race_car.mp4", captions=["a parrot whistles"]).index()
    assert index.sources == ["captions", "paths"]
    assert find(index, "racecars")[0][:5] == ("trips/race_car.mp4", "paths", "trips/race_car.mp4", None, None)
    assert find(index, "parrots")[0][:5] == ("trips/race_car.mp4", "captions", "a parrot whistles", None, None)


def test_captions_match_by_meaning_once_the_cache_has_their_vectors(archive):
    archive.add("a.mp4", captions=["staff holiday"]).pins.text["multilingual"] = ENCODER
    assert found(archive.index(), "employees vacation") == []
    archive.cache.write(ENCODER, {text_key("staff holiday"): Rows(embed("staff holiday")[None])})
    assert found(archive.index(), "employees vacation") == ["a.mp4"]


def test_a_word_that_every_path_has_moves_none_of_them(archive):
    for number in range(200):
        archive.add(f"holiday/video{number}.mp4")
    index = archive.index()
    assert found(index, "holiday video") == found(index, "mp4") == []
    assert found(index, "video123") == ["holiday/video123.mp4"]


def test_sources_videos_and_limit_narrow_the_hits(archive):
    for number in range(5):
        archive.add(f"{number}.mp4", "the zeppelin landed", "nothing", "a zeppelin again", step=60)
    index = archive.add("zeppelin.mp4").index()
    assert found(index, "zeppelin", sources=["paths"]) == ["zeppelin.mp4"]
    assert [hit.start for hit in find(index, "zeppelin", videos=["3.mp4"], limit=1)] == [0, 120]
    assert len(found(index, "zeppelin", limit=2)) == 2


def test_lines_are_in_order_of_time(index):
    assert index.lines("german.mp4", "speech") == [
        Hit("german.mp4", "speech", "Guten Tag.", 0, 4, 1),
        Hit("german.mp4", "speech", "Jeder Mitarbeiter hat Urlaub.", 4, 8, 1),
    ]
    assert index.lines("german.mp4", "ocr") == index.lines("old.mp4", "speech") == index.lines("none", "speech") == []


@pytest.mark.parametrize("seed", range(4))
def test_a_quoted_phrase_finds_the_videos_that_a_plain_scan_finds(archive, seed):
    generator = random.Random(seed)
    vocabulary = ["the", "of", "zebra", "kiln", "quartz", "4012", "naive", "москва", "東", "京", "塔"]
    spellings = [str, str.upper, lambda word: word.replace("i", "ï"), "({}),".format]
    said = {}
    for number in range(12):
        lines = [generator.choices(vocabulary, k=generator.randint(3, 6)) for _ in range(generator.randint(1, 6))]
        archive.add(f"{number}.mp4", *(" ".join(generator.choice(spellings)(word) for word in line) for line in lines))
        said[f"{number}.mp4"] = " ".join(word for line in lines for word in line)
    index = archive.index()
    for _ in range(60):
        phrase = " ".join(generator.choices(vocabulary, k=generator.randint(1, 3)))
        expected = {video for video, text in said.items() if f" {phrase} " in f" {text} "}
        assert set(found(index, f'"{phrase}"', sources=["speech"])) == expected, phrase


@pytest.mark.parametrize(
    "query",
    ["zebra NOT quartz", "NEAR(zebra quartz)", "line:zebra", "zebra* ^quartz", 'zebra" OR "', "zebra'); --\0\udcff"],
)
def test_text_that_looks_like_query_syntax_stays_text(archive, query):
    index = archive.add("a.mp4", captions=[query]).add("b.mp4", captions=["zebrafish"]).index()
    assert [(hit.video, hit.text) for hit in find(index, query)] == [("a.mp4", query)]


def test_quoted_phrases():
    assert quoted_phrases('say "a b" or “c”, „d“, «e» and 「東京」') == ["a b", "c", "d", "e", "東京"]
    assert quoted_phrases('a 27" screen and a 32" one, "" and "open') == []
