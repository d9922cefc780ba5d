"""Reports on a series of students, whose seeds have teachers and hub corrections of their own."""

import csv
import io
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from teachtext import Workspace
from teachtext.base.errors import InputError
from teachtext.cli.results import show_evaluation
from teachtext.evaluate.hubness import Bank
from teachtext.report.table import cells, rows_of
from tests.report.reading import table_of, text_of
from tests.search.world import QUICK, World

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
A4_PIXELS = 703  # 210 mm, less the margins.
STUDENT = "student-with-a-name-as-long-as-those-that-a-sweep-gives"


def correct_hubs(workspace, name, beta):
    run, retriever = workspace.runs.finished(name), workspace.retriever(name, device="cpu")
    examples, _ = retriever.loader("d").examples(workspace.datasets.load("d").clips("train"), "the bank")
    replace(retriever, bank=replace(Bank.of(retriever.model, examples), beta=beta)).save(run.folder, run.identity)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """The baseline is one of the two teachers."""
    workspace = Workspace(tmp_path_factory.mktemp("series"))
    World(workspace).add(32, "train").add(24, "test")
    options = {**QUICK, "model": "ce+", "text": "words", "seeds": 3}
    workspace.train("d", name="base", **options)
    workspace.distill("d", name=STUDENT, teachers="look,words", denoise=5, **options)
    for name, beta in (("base-seed0", 100.0), ("base-seed2", 10.0), *((f"{STUDENT}-seed{n}", None) for n in range(3))):
        correct_hubs(workspace, name, beta)
    return workspace


def report(workspace, *runs, **options):
    workspace.report(*runs, to=workspace.path / "report.html", **options)
    return (workspace.path / "report.html").read_text()


@pytest.fixture(scope="module")
def page(workspace):
    return report(workspace, STUDENT)


def evaluated(workspace, *runs, **options):
    header, body = cells(list(rows_of(workspace.evaluate(*runs, **options))), "t2v", all_counts=False)
    shown = [column for column in header if column not in ("run", "seeds", "videos")]
    return {row[0]: {column: row[header.index(column)] for column in shown} for row in body if row[0][0] != "("}


@pytest.mark.parametrize("against", ["base", "base-seed1", "d"])
def test_against_means_what_it_means_in_evaluate(workspace, against):
    page, expected = report(workspace, STUDENT, against=against), evaluated(workspace, STUDENT, against=against)
    assert {name: table_of(page)[name] for name in expected} == expected
    assert f"Against {list(expected)[1]}," in page


def test_a_baseline_that_does_not_exist_is_refused(workspace):
    with pytest.raises(InputError, match="no run 'bsae'"):
        report(workspace, STUDENT, against="bsae")


def test_a_dataset_stands_for_its_untrained_scorer(workspace):
    page, expected = report(workspace, "d"), evaluated(workspace, "d")
    assert {name: table_of(page)[name] for name in expected} == expected != {}
    assert "None of these runs was trained" in page
    assert "one run alone" in report(workspace, "d", "base")


def test_hub_corrections_are_not_counted_as_distillation(workspace, page):
    def examples(page):
        return page[page.index("Helped most") : page.index("Captions that denoising")]

    plain = report(workspace, STUDENT, qb_norm=False)
    assert table_of(page)[STUDENT] != table_of(plain)[STUDENT]
    assert examples(page) == examples(plain)
    evaluations, _ = workspace._evaluations(workspace._run_names(["base", STUDENT]), None, "test", "cpu", False)
    before, after = np.array([own.t2v.tolist() for own in evaluations]).reshape(2, 3, -1).mean(axis=1)
    assert f"ranks better for {sum(after < before)} (" in text_of(page)
    assert f"moves by {table_of(plain)[STUDENT]['geomean less base [95%]']}" in text_of(page)


def test_teachers_and_dropped_captions_are_those_of_every_seed(workspace, page):
    students = [workspace.runs.finished(name) for name in workspace.runs.seeds(STUDENT)]
    teachers = [name for run in students for name in run.teachers if name.startswith("teacher-look")]
    row = table_of(page)["teacher-look"]
    assert len(set(teachers)) == 3
    assert row["geomean"] == evaluated(workspace, *teachers)["teacher-look"]["geomean"]
    assert re.search(rf"<td>teacher-look</td><td>[\d.]+ \({row['R@1'].split()[0]}%\)", page)
    dropped = [{(own["video"], own["caption"]) for own in run.dropped()} for run in students]
    assert set.union(*dropped) > dropped[0]
    assert all(f"<td>{caption}</td><td>{video}</td>" in page for video, caption in set.union(*dropped))


def test_a_series_has_one_line_in_each_chart(page):
    charts = re.findall("<figure>.*?</figure>", page, re.DOTALL)
    assert len(charts) == 3
    for chart in charts:
        assert re.findall("<title>(.*?)</title>", chart) == [STUDENT, "base", "teacher-look"]
        assert chart.count('class="band"') == 3


def test_hub_corrections_are_named_in_the_order_of_the_seeds_and_explained(workspace, page):
    results = workspace.evaluate("base-seed2", "base-seed0", "base-seed1", STUDENT)
    assert [table_of(page)[name]["hub correction"] for name in ("base", STUDENT)] == ["β=100, off, β=10", "neighbours"]
    assert "β=100, off, β=10" in show_evaluation(results)
    for text in (page, show_evaluation(results)):
        assert all(term in text_of(text) for term in ("β marks QB-Norm", "nearest-neighbour normalisation"))
    rows = list(csv.DictReader(io.StringIO(show_evaluation(results, "csv"))))
    assert [row["qb_norm"] for row in rows[:2]] == ["100/off/10", "neighbours"]


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium or google-chrome on the PATH")
def test_nothing_is_cut_off_on_paper_or_on_a_screen(page):
    cut_off = """[...document.querySelectorAll("html, table, td, th, q, li")].filter(own =>
        own.getBoundingClientRect().right > innerWidth + 1 || own.scrollWidth > own.clientWidth + 1 ||
        (own.matches("q") && own.scrollHeight > own.clientHeight + 1)).map(own => own.outerHTML.slice(0, 80))"""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"]).new_page()
        tab.set_content(page.replace("<q>", "<q>" + "a long caption " * 40, 1))
        for media, width in (("screen", 360), ("screen", 900), ("screen", 1280), ("print", A4_PIXELS)):
            tab.emulate_media(media=media)
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate(cut_off) == [], (media, width)
        assert tab.evaluate("[...document.querySelectorAll('td')].every(own => own.checkVisibility())")
        assert tab.evaluate("getComputedStyle(document.querySelector('.bar i')).printColorAdjust") == "exact"
