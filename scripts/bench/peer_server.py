"""llama.cpp's server on Granite 3.1 1B. LLAMA_SERVER names that program."""

import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

from harness import THREADS, WORK

MODEL = WORK / "granite-converted-q8_0.gguf"
PEER = os.environ.get("LLAMA_SERVER", "llama-server")


def check_model() -> None:
    if not MODEL.exists():
        raise SystemExit(f"write {MODEL} from granite-3.1-1b-a400m-instruct, with llama.cpp's converter in Q8_0")


@contextmanager
def serving(context: int) -> Iterator[str]:
    """Gives its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [PEER, "--jinja", "-m", str(MODEL), "-t", str(THREADS), "-c", str(context), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_up(f"http://127.0.0.1:{port}/health"):
                if server.poll() is not None:
                    raise SystemExit(f"{PEER} has ended")
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def is_up(url: str) -> bool:
    try:
        urllib.request.urlopen(url).close()
    except OSError:
        return False
    return True
