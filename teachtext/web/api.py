"""The JSON endpoint."""

from typing import Any

from flask import Flask, abort, request, url_for

from teachtext.base.devices import explain_gpu_memory
from teachtext.base.errors import InputError
from teachtext.search.queries import Options, checked_query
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
            library = self.shelf.library
            options = Options(top=int(top), qb_norm=parameters.switch("qb_norm"), windows=parameters.switch("windows"))
            (answer,) = library.search(run, [query], options)
        results = [
            {
                **result,
                "caption": library.caption(result["video"]),
                "thumbnail": url_for("thumbnail", key=result["key"], time=result["time"]),
                "playback": url_for("video", key=result["key"]),
            }
            for result in answer["results"]
        ]
        return {**answer, "results": results, "run": run, "left_out": len(answer["left_out"])}

    def _run(self) -> str | None:
        runs = self.shelf.runs()
        run = request.args["run"] or None if "run" in request.args else runs[0]
        if run not in runs:
            abort(404, f"There is no run {run or ''!r} here. It may have been deleted. Choose another model.")
        return run
