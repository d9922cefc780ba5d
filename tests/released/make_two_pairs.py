"""Make two_pairs.tar.xz with the released code, commit 5dc4ca0: runs on a dataset with two aligned experts.

git worktree add /tmp/release 5dc4ca0
PYTHONPATH=/tmp/release python tests/released/make_two_pairs.py
"""

import tarfile
import tempfile
from pathlib import Path

from teachtext import Workspace
from tests import synthetic

QUICK = {"epochs": 1, "batch_size": 16, "device": "cpu", "workers": 1}
MIXTURE = {"text": "words", "text_clusters": 2, "expert_clusters": 2, "experts": "look"}
COMMANDS = {
    "plain": ("train", {"seeds": 1}),
    "both": ("train", {"text": "look,second"}),
    "student": ("distill", {}),
    "light": ("distill", {**MIXTURE, "teachers": "words", "teacher_model": "aligned", "width": 8, "seeds": 1}),
}


def run(workspace, name, **changes):
    method, options = COMMANDS[name]
    return getattr(workspace, method)("toy", name=name, **{**QUICK, **options, **changes})


def main():
    synthetic.EXPERTS["second"], synthetic.TEXTS["second"] = ("picture", 12), ("sentence", 12)
    del synthetic.EXPERTS["move"], synthetic.TEXTS["pieces"]
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        synthetic.fill(workspace, train=16, val=4, test=4)
        for name in COMMANDS:
            run(workspace, name)
        with tarfile.open(Path(__file__).with_name("two_pairs.tar.xz"), "w:xz") as archive:
            archive.add(folder, "workspace")


if __name__ == "__main__":
    main()
