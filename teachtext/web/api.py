"""The JSON endpoint."""

from typing import Any

from flask import Flask, abort, request, url_for

from teachtext.base.devices import explain_gpu_memory
from teachtext.base.errors import InputError
from teachtext.datasets.dataset import Dataset
from teachtext.search.queries import Options, checked_query
from teachtext.web import parameters
from teachtext.web.shelf import Shelf

MOST_RESULTS = 1000
MOST_FOLDERS = 500
MOST_LEFT_OUT = 100
PARAMETERS = ("q", "like", "time", "run", "top", "qb_norm", "windows", "only", "in", "video", "after", "before")


class Api:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf
        self._folders: tuple[Dataset, list[str]] | None = None

    def add_to(self, app: Flask) -> None:
        app.add_url_rule("/api/about", view_func=self.about)
        app.add_url_rule("/api/search", view_func=self.search)

    def about(self) -> dict[str, Any]:
        shelf = self.shelf
        state = {
            "ready": shelf.ready,
            "waiting": shelf.waiting,
            "bundle": shelf.bundled,
            "revision": shelf.revision(),
            "indexing": shelf.stages(),
        }
        if not state["ready"]:
            return {"dataset": shelf.name, "videos": 0, "runs": [None], "sources": [], "folders": [], **state}
        dataset = shelf.library.dataset()
        if not self._folders or self._folders[0] is not dataset:  # Every open tab keeps asking.
            self._folders = dataset, _folders(dataset)
        return {
            "dataset": dataset.name,
            "videos": len(dataset.videos),
            "runs": shelf.runs(),
            "sources": shelf.sources(),
            "folders": self._folders[1],
            **state,
        }

    @explain_gpu_memory()
    def search(self) -> dict[str, Any]:
        parameters.only(*PARAMETERS, repeatable=("only", "in"))
        unwanted = "q" if "like" in request.args else "time"
        if unwanted in request.args:
            raise InputError("Give either q, or like with its time.")
        like = self.shelf.names_of(request.args["like"])[0] if "like" in request.args else None
        query = "" if like else checked_query(request.args.get("q", ""))
        options, library = self._options(), self.shelf.library
        with self.shelf.searching:
            run = self._run()
            if like:
                answer = library.like(run, like, parameters.seconds("time"), options)
            else:
                (answer,) = library.search(run, [query], options)
        results = [self._for_page(result) for result in answer["results"]]
        left_out = {"left_out": len(answer["left_out"]), "left_out_videos": answer["left_out"][:MOST_LEFT_OUT]}
        return {**answer, **left_out, "results": results, "run": run, "like": like}

    def _options(self) -> Options:
        top, within = request.args.get("top", "10"), [name for name in request.args.getlist("in") if name]
        if not (top.isdecimal() and len(top) < 9 and 1 <= int(top) <= MOST_RESULTS):
            raise InputError(f"top is {top[:20]!r}. Ask for 1 to {MOST_RESULTS} results.")
        if "video" in request.args:
            if within:
                raise InputError("Give either video or in.")
            within = self.shelf.names_of(request.args["video"])
        return Options(
            top=int(top),
            qb_norm=parameters.switch("qb_norm"),
            windows=parameters.switch("windows"),
            only=[name for names in request.args.getlist("only") for name in names.split(",") if name],
            within=within,
            after=request.args.get("after") or None,
            before=request.args.get("before") or None,
        )

    def _run(self) -> str | None:
        run = (request.args["run"] or None) if "run" in request.args else self.shelf.default_run()
        if not self.shelf.offers(run):
            abort(404, f"There is no run {run or ''!r} here. It may have been deleted. Choose another model.")
        return run

    def _for_page(self, result: Any) -> dict[str, Any]:
        key = result["key"]
        return {
            **result,
            "caption": self.shelf.library.caption(result["video"]),
            "thumbnail": None if result["kind"] == "audio" else url_for("thumbnail", key=key, time=result["time"]),
            "playback": url_for("video", key=key),
        }


def _folders(dataset: Dataset) -> list[str]:
    """The folders to suggest as a filter. If there are too many, those nearest the top."""
    folders = set()
    for video in dataset.videos:
        folder = video.name
        while (folder := folder.rpartition("/")[0]) and folder not in folders:
            folders.add(folder)
    return sorted(sorted(folders, key=lambda folder: (folder.count("/"), folder))[:MOST_FOLDERS])
