"""Stage one: fill the cache."""

from functools import partial
from pathlib import Path
from typing import Any

from teachtext.base.devices import explain_gpu_memory
from teachtext.base.errors import InputError
from teachtext.base.files import checked_name, user_path
from teachtext.cluster.compute import Compute
from teachtext.datasets.catalog import Pins
from teachtext.datasets.scan import Scan, scan
from teachtext.embeddings.registry import OWN_WORDS, PRESETS, TUNED
from teachtext.embeddings.tuned import tuned
from teachtext.embeddings.tuning_options import Tuning
from teachtext.experts.registry import DEFAULT_EXPERT
from teachtext.pipeline.download import download, text_spec
from teachtext.pipeline.extract import carry_out, pinned
from teachtext.pipeline.pins import choose_pins
from teachtext.pipeline.plan import Plan
from teachtext.pipeline.shards import Shard, record, without_mark
from teachtext.pipeline.tokens import announce_disk
from teachtext.workspace.base import Base, Location, Names, split_names


class Features(Base):
    @explain_gpu_memory()
    def extract(
        self,
        dataset: str,
        *,
        videos: Location | None = None,
        captions: Location | None = None,
        benchmark: str | None = None,
        annotations: Location | None = None,
        experts: Names = None,
        text: Names = None,
        frames: int | None = None,
        frozen_blocks: int | None = None,
        drop: Names = None,
        run: str | None = None,
        refresh: bool = False,
        retry_failed: bool = False,
        dry_run: bool = False,
        shard: str | None = None,
        **compute: Any,
    ) -> dict[str, Any]:
        """Encode what the cache lacks. A bad video raises nothing: it is listed under "failures".

        `compute` takes the fields of `Compute`: device, precision, workers, scheduler and slurm.
        """
        where, part = Compute.take(compute), Shard.parse(shard)
        if compute:
            raise InputError(f"extract has no option {min(compute)!r}. See: teachtext extract --help")
        wanted = self.runs.finished(run).architecture.pins if run else Pins({}, {})
        before = without_mark(self.datasets.load(dataset)) if self.datasets.has(dataset) else None
        old_pins = self.datasets.pins(dataset)
        pins = old_pins.without(split_names(drop))
        look = partial(
            scan,
            dataset,
            user_path(videos) if videos else None,
            user_path(captions) if captions else None,
            before,
            self.cache.fingerprints,
            benchmark=benchmark,
            annotations=user_path(annotations) if annotations else None,
            # Word vectors are trained on the whole train split, which is known only once every file is hashed.
            only=(Shard() if OWN_WORDS in (*split_names(text), *pins.text) else part).owns,
        )
        found = look()
        if not (experts or run or drop or pins.labelled()) and "videos" in found.dataset.source:
            experts = DEFAULT_EXPERT
        pins = choose_pins(
            pins,
            found.dataset,
            self.cache,
            experts=split_names(experts),
            text=split_names(text),
            frames=frames,
            refresh=refresh,
            frozen_blocks=frozen_blocks,
        )
        make_plan = partial(Plan, found, pins.including(wanted, run or ""), self.cache, part, retry_failed)
        if dry_run:
            plan = make_plan()
            return plan.report(None) | announce_disk(plan, refuse=False)
        record(look, found, self.datasets)
        self.cache.register(self.path)
        with pinned(self.datasets, dataset, old_pins, pins, self.cache, alone=part.count == 1):
            plan = make_plan()
            disk = announce_disk(plan, refuse=True)
            return plan.report(carry_out(plan, where, self.datasets)) | disk

    def download(
        self, dataset: str | None = None, *, experts: Names = None, text: Names = None, refresh: bool = False
    ) -> list[dict[str, str]]:
        """Fetch the weights of the named encoders and of a dataset's, so that nothing later needs the network."""
        specs = self.datasets.pins(dataset).labelled() if dataset else {}
        if dataset and not (experts or text):
            self.datasets.current(dataset)
        return download(self.cache, specs, split_names(experts), split_names(text), refresh)

    @explain_gpu_memory("Free some, or use a smaller --batch-size or --device cpu.")
    def tune_text(
        self, dataset: str, *, text: str = "gpt2", name: str | None = None, device: str = "auto", **options: Any
    ) -> dict[str, Any]:
        """Tune a GPT-2 on the training captions, pin it under `name`, and extract it.

        The options are `epochs`, `batch_size`, `learning_rate` and `seed`.
        """
        data, pins = self._whole(dataset), self.datasets.pins(dataset)
        name = checked_name(name or f"{Path(text.removeprefix('hf:')).name}-finetune", "text embedding")
        tuning = Tuning.from_options(options)
        if name in PRESETS or name in pins.experts or (name in pins.text and pins.text[name].family != TUNED.name):
            raise InputError(f"{name!r} already names another encoder. Choose another --name.")
        self.cache.register(self.path)
        base = pins.text.get(text) or text_spec(text, data, self.cache, refresh=False)
        spec, record = tuned(base, data, tuning, self.cache, device)
        self.datasets.pin(dataset, f"text/{name}", spec)
        plan = Plan(Scan(dataset=data), Pins({}, {name: spec}), self.cache)
        carry_out(plan, Compute(device=device), self.datasets)
        return {"dataset": dataset, "text": name, **record}

    def import_(
        self,
        dataset: str,
        source: Location,
        *,
        captions: Location | None = None,
        benchmark: str | None = None,
        annotations: Location | None = None,
        only: Names = None,
        name: str | None = None,
        modality: str | None = None,
        key: str | None = None,
        ids: Location | None = None,
        rate: float | None = None,
    ) -> dict[str, Any]:
        """Bring features that were computed elsewhere into the cache. docs/import-export.md gives the options."""
        from teachtext.exchange import Options, import_features

        options = Options(
            captions=None if captions is None else user_path(captions),
            benchmark=benchmark,
            annotations=None if annotations is None else user_path(annotations),
            only=split_names(only),
            name=name,
            modality=modality,
            key=key,
            ids=None if ids is None else user_path(ids),
            rate=rate,
        )
        return import_features(self.datasets, self.cache, dataset, user_path(source), options)
