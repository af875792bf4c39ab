"""The trainer's ranks under torchrun, and on two hosts. `--nproc`, which the C++ tests cover, gives what to expect."""

import contextlib
import ipaddress
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

# Dropout and accumulation give each rank state of its own, which a resumed run must get back.
CONFIG = {
    "threads": 1,
    "device": "cpu",
    "data": {"type": "synthetic", "rows": 203},
    "model": {"type": "mlp", "hidden": [8], "activation": "tanh", "dropout": 0.2},
    "optimizer": {"type": "adam", "lr": 0.01},
    "train": {"batch_size": 20, "accumulate": 3},
    "distributed": {"timeout": 60},
    "handlers": [{"type": "checkpoint", "every": 20}],
}
ENDLESS = 1_000_000
PATIENCE = 120
ADDRESSES = ["10.77.0.1", "10.77.0.2"]


def config_of(epochs):
    return CONFIG | {"train": CONFIG["train"] | {"epochs": epochs}}


def results_in(run):
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["status"], summary["ranks"]) == ("completed", 2)
    return (run / "model.safetensors").read_bytes(), (run / "metrics.jsonl").read_text()


class Job:
    """A launcher or a rank, at work in a folder."""

    def __init__(self, folder, epochs, command, variables):
        folder.mkdir(exist_ok=True)
        self.run, self.log, self.config = folder / "run", folder / "log", folder / "config.json"
        self.config.write_text(json.dumps(config_of(epochs)))
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=log, stderr=log)

    def wait(self, status=0):
        assert self.process.wait(PATIENCE) == status, self.log.read_text()
        return self.log.read_text()

    def wait_for_checkpoint(self):
        deadline = time.monotonic() + PATIENCE
        while not any(self.run.glob("checkpoints/step-*.safetensors")):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.01)

    def epochs_logged(self):
        return (self.run / "metrics.jsonl").read_text().count("\n")

    def children(self):
        found = []
        for status in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError):
                if f"\nPPid:\t{self.process.pid}\n" in status.read_text():
                    found.append(int(status.parent.name))
        return found

    def pid_of_rank(self, rank):
        variable = f"RANK={rank}".encode()
        (pid,) = (pid for pid in self.children() if variable in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"))
        return pid

    def end(self):
        # torchrun's ranks would outlive it.
        for pid in [self.process.pid, *self.children()] if self.process.poll() is None else []:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()


@pytest.fixture
def start(tmp_path, binaries):
    """Starts the trainer behind a launcher's words, in a folder of the given name."""
    with contextlib.ExitStack() as jobs:

        def start_job(name, epochs, launcher, *arguments, **variables):
            trainer = [binaries.resolve() / "kindling", "train", "config.json", "--out", "run", "--resume"]
            job = Job(tmp_path / name, epochs, [*launcher, *trainer, *arguments], variables)
            jobs.callback(job.end)
            return job

        yield start_job


@pytest.fixture
def unbroken(train):
    return lambda epochs: results_in(train(config_of(epochs), "--nproc", "2"))


def torchrun(*options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        meeting = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    return [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *meeting, *options, "--no-python"]


def test_torchrun_gives_the_results_of_nproc(start, unbroken):
    job = start("job", 4, torchrun())
    job.wait()
    assert results_in(job.run) == unbroken(4)


@pytest.mark.parametrize("rank", [0, 1])
def test_torchrun_restarts_a_job_that_lost_a_rank_and_it_ends_as_an_unbroken_one(start, unbroken, rank):
    job = start("job", ENDLESS, torchrun("--max-restarts=1"))
    job.wait_for_checkpoint()
    # The first attempt is endless, so that the kill cannot come too late. It stands still while the next gets an end.
    pid = job.pid_of_rank(rank)
    os.kill(pid, signal.SIGSTOP)
    epochs = job.epochs_logged() + 6
    job.config.write_text(json.dumps(config_of(epochs)))
    os.kill(pid, signal.SIGKILL)
    assert "resuming   after iteration" in job.wait()
    assert results_in(job.run) == unbroken(epochs)


def ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True, text=True)


@pytest.fixture
def hosts():
    """Two network namespaces, joined to each other and to nothing else."""
    if not shutil.which("ip"):
        pytest.skip("two hosts need iproute2")
    names = [f"kindling-{os.getpid()}-{index}" for index in range(2)]
    with contextlib.ExitStack() as made:
        try:
            for name in names:
                ip("netns", "add", name)
                made.callback(ip, "netns", "delete", name)
            ip("-n", names[0], "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", names[1])
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces cannot be made here: {error.stderr.strip()}")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "wire")
            for link in ("lo", "wire"):
                ip("-n", name, "link", "set", link, "up")
        yield names


def test_two_hosts_that_share_no_folder_train_stop_and_resume(hosts, start, unbroken):
    def start_on_both(epochs):
        both = {"WORLD_SIZE": "2", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1", "MASTER_ADDR": ADDRESSES[0]}
        return [
            start(host, epochs, ["ip", "netns", "exec", host], RANK=str(rank), **both)
            for rank, host in enumerate(hosts)
        ]

    first, second = start_on_both(ENDLESS)
    first.wait_for_checkpoint()
    second.process.terminate()
    assert "interrupted after iteration" in first.wait(128 + signal.SIGTERM)
    second.wait(128 + signal.SIGTERM)

    epochs = first.epochs_logged() + 3
    first, second = start_on_both(epochs)
    assert "resuming   after iteration" in first.wait()
    second.wait()
    assert results_in(first.run) == unbroken(epochs)
    assert not second.run.exists()


def listening_addresses(pid):
    own = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            own.add(os.readlink(descriptor))
    for table in Path(f"/proc/{pid}/net").glob("tcp*"):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if fields[3] == "0A" and f"socket:[{fields[9]}]" in own:
                # The address is written as words of 32 bits, in the machine's order.
                text = fields[1].partition(":")[0]
                words = [int(text[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(text), 8)]
                yield ipaddress.ip_address(b"".join(words))


def test_nproc_listens_on_loopback_only(start):
    job = start("job", ENDLESS, [], "--nproc", "2")
    job.wait_for_checkpoint()
    addresses = [each for pid in (job.process.pid, *job.children()) for each in listening_addresses(pid)]
    assert addresses
    assert all(address.is_loopback for address in addresses), addresses
