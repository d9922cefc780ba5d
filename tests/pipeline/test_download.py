import os
import socket
import subprocess
import sys

import pytest


@pytest.mark.pretrained
def test_after_download_the_main_job_never_asks_the_hub(workspace, clips):
    fetched = workspace.download(experts="dinov2", text="minilm,w2v-captions")
    assert [own["weights"] for own in fetched] == ["facebook/dinov2-small", "sentence-transformers/all-MiniLM-L6-v2"]
    script = (
        f"import teachtext; workspace = teachtext.Workspace({str(workspace.path)!r}); "
        f"workspace.extract('d', videos={str(clips.videos)!r}, captions={str(clips.captions)!r}, "
        "experts='dinov2', text='minilm', frames=1); "
        "workspace.train('d', name='run', epochs=1, width=8); print(len(workspace.search('d', 'red', run='run')))"
    )
    with socket.create_server(("127.0.0.1", 0)) as hub:
        environment = {**os.environ, "HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}"}
        assert subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=180) == b"6\n"
        hub.setblocking(False)
        with pytest.raises(BlockingIOError):
            hub.accept()
    assert workspace.download("d") == fetched
