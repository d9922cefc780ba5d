"""The JSON endpoint."""

from typing import Any

from flask import Flask, abort, request, url_for

from teachtext.base.devices import explain_gpu_memory
from teachtext.base.errors import InputError
from teachtext.search.queries import checked_query
from teachtext.web import parameters
from teachtext.web.shelf import Shelf

MOST_RESULTS = 1000


class Api:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf

    def add_to(self, app: Flask) -> None:
        app.add_url_rule("/api/about", view_func=self.about)
        app.add_url_rule("/api/search", view_func=self.search)

    def about(self) -> dict[str, Any]:
        shelf = self.shelf
        state = {
            "ready": shelf.ready,
            "bundle": shelf.bundled,
            "revision": shelf.revision(),
            "indexing": shelf.stages(),
        }
        if not state["ready"]:
            return {"dataset": shelf.name, "videos": 0, "runs": [None], **state}
        dataset = shelf.library.dataset()
        return {"dataset": dataset.name, "videos": len(dataset.videos), "runs": shelf.runs(), **state}

    @explain_gpu_memory()
    def search(self) -> dict[str, Any]:
        parameters.only("q", "run", "top", "qb_norm", "windows")
        query, top = checked_query(request.args.get("q", "")), request.args.get("top", "10")
        if not (top.isdecimal() and len(top) < 9 and 1 <= int(top) <= MOST_RESULTS):
            raise InputError(f"top is {top[:20]!r}. Ask for 1 to {MOST_RESULTS} results.")
        with self.shelf.searching:
            run = self._run()
            searcher = self.shelf.library.searcher(run)
            (answer,) = searcher.search([query], int(top), parameters.switch("qb_norm"), parameters.switch("windows"))
        captions = {caption.video: caption.text for caption in reversed(searcher.dataset.captions)}
        for result in answer["results"]:
            key = result["key"]
            result["caption"] = captions.get(result["video"])
            result["thumbnail"] = url_for("thumbnail", key=key, time=result["time"])
            result["playback"] = url_for("video", key=key)
        self.shelf.files().mark_stale(answer["results"])
        return {**answer, "run": run, "left_out": len(searcher.index.left_out)}

    def _run(self) -> str | None:
        runs = self.shelf.runs()
        run = request.args["run"] or None if "run" in request.args else runs[0]
        if run not in runs:
            abort(404, f"There is no run {run or ''!r} here. It may have been deleted. Choose another model.")
        return run
