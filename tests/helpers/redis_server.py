"""Real Redis servers on free loopback ports. Set REDIS_SERVER to try another build, like Valkey.

Both classes are context managers and have `url` and `client()`.
"""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

HOST = "127.0.0.1"


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def wait_until(condition, what, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.02)


class RedisServer:
    """`options` go on the command line. Nothing is saved unless `restart(keep_data=True)` asks."""

    def __init__(self, *options):
        self.port = free_port()
        self.url = f"redis://{HOST}:{self.port}"
        self._options = [str(option) for option in options]
        self._folder = tempfile.TemporaryDirectory()
        self.folder = self._folder.name
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()

    def client(self, **options):
        return redis.Redis(HOST, self.port, retry=Retry(NoBackoff(), 0), **options)

    def start(self):
        program = os.environ.get("REDIS_SERVER", "redis-server")
        if shutil.which(program) is None:
            pytest.skip(f"{program} is not on PATH")
        place = ["--bind", HOST, "--port", str(self.port), "--dir", self.folder, "--save", ""]
        self._process = subprocess.Popen(
            [program, *self._options, *place], stdout=subprocess.DEVNULL
        )
        wait_until(self._answers, "the server answers")

    def stop(self):
        """Kill the server, as a crash would."""
        self._process.kill()
        self._process.wait()

    def restart(self, keep_data=False):
        if keep_data:
            with self.client() as client:
                client.save()
        self.stop()
        self.start()
        if keep_data:
            os.remove(os.path.join(self.folder, "dump.rdb"))

    @contextmanager
    def stalled(self):
        """The server accepts connections and commands, and runs them only after the block."""
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self._process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _answers(self):
        assert self._process.poll() is None, "the server exited"
        try:
            with self.client() as client:
                return client.ping()
        except redis.AuthenticationError:
            return True
        except (redis.ConnectionError, redis.TimeoutError):
            return False


class RedisCluster:
    """Three primaries, in `nodes`, with a third of the slots each."""

    def __enter__(self):
        with ExitStack() as self._stack:
            self.nodes = []
            for first, last in [(0, 5460), (5461, 10922), (10923, 16383)]:
                self.add_node().client().execute_command("CLUSTER ADDSLOTSRANGE", first, last)
            self.url = self.nodes[0].url
            self.wait_until_whole()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def client(self):
        return redis.RedisCluster(HOST, self.nodes[0].port)

    def add_node(self):
        """Start a node with no slots, and introduce it to the others."""
        bus = free_port()
        node = RedisServer(
            *("--cluster-enabled", "yes", "--cluster-port", bus, "--repl-diskless-sync-delay", 0)
        )
        self._stack.enter_context(node)
        node.client().execute_command("CLUSTER SET-CONFIG-EPOCH", len(self.nodes) + 1)
        for other in self.nodes:
            other.client().execute_command("CLUSTER MEET", HOST, node.port, bus)
        self.nodes.append(node)
        return node

    def wait_until_whole(self):
        def whole(node):
            info = node.client().execute_command("CLUSTER INFO")
            known = int(info["cluster_known_nodes"])
            return info["cluster_state"] == "ok" and known == len(self.nodes)

        wait_until(lambda: all(map(whole, self.nodes)), "the cluster is whole")
