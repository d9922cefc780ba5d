import pytest

from teachtext.workspace import features


def interrupted(workspace, **options):
    """An extract that stores two videos, and is then stopped."""
    compute_missing = features.compute_missing

    def two_videos(plan, *arguments):
        plan.todo = {key: wanted & (wanted.cumsum() <= 2) for key, wanted in plan.todo.items()}
        compute_missing(plan, *arguments)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(features, "compute_missing", two_videos)
        workspace.extract("d", **options)
