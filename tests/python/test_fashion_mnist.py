"""The real Fashion-MNIST files, as Debian ships them, are downloaded from a loopback server and pass verification."""

import functools
import http.server
import json
import os
import threading
from pathlib import Path

import pytest

FILES = Path("/usr/share/datasets/fashion-mnist")


@pytest.mark.skipif(not FILES.exists(), reason="needs Debian's package dataset-fashion-mnist")
def test_download_is_verified_and_cached(train, tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=FILES)
    environment = {**os.environ, "KINDLING_CACHE": str(tmp_path / "cache"), "no_proxy": "127.0.0.1"}
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        data = {"type": "fashion_mnist", "url": f"http://127.0.0.1:{server.server_port}"}
        config = {"data": data, "model": "mlp", "train": {"epochs": 1}}
        try:
            run = train(config, env=environment)
        finally:
            server.shutdown()
    assert (tmp_path / "stderr").read_text().count("downloading") == 4
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["rows"]["train"], summary["rows"]["val"]) == (60000, 10000)
    assert summary["metrics"]["val/accuracy"] > 0.75

    train(config, env=environment, out="again")
    assert "downloading" not in (tmp_path / "stderr").read_text()
