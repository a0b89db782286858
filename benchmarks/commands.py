"""Each command in a process of its own: start-up, and growth with the size of its input."""

import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path

from .harness import Comparison, row

# The child reports its own peak, since `ru_maxrss` would include the memory of this process.
_MAIN = """
import atexit, os, re, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
atexit.register(lambda peak=os.path.abspath("peak"): open(peak, "w").write(
    re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
from operon_runtime.cli import main
raise SystemExit(main())
"""
_APP = """
import os
from operon_poly import diagram
from operon_runtime import MockProvider, approve, ask, tool

model, polish = MockProvider(str.upper), ask("{{text}}", max_tokens=50)

@tool
def post(text: str) -> str:
    if text == "CRASH":
        os._exit(9)
    return f"posted {text}"

def chain(steps):
    @diagram
    def flow(text: str) -> str:
        for _ in range(steps):
            text = polish(text)
        return post(approve(text))
    return flow

flow = chain(STEPS)
refunds = MockProvider(lambda email: '{"order": "K-1", "amount": 5, "payee": "a@example.org"}')
"""
_RUN = "run app.py:flow hello --model app.py:model --run-id"
_COMMANDS = {  # In order of use: the words, the exit code, and something that it must print.
    "certify": ("certify app.py:flow --json", 0, '"hash"'),
    "verify": ("verify certify.out", 0, "flow: certified"),
    "diff": ("diff certify.out app.py:flow --check", 0, ""),
    "draw": ("draw app.py:flow", 0, "</svg>"),
    "compile": ("compile app.py:flow --to swarms -o out", 1, "integrity"),
    "run": (f"{_RUN} a", 3, "To approve"),
    "runs": ("runs", 0, "paused"),
    "show": ("show a", 0, "HELLO"),
    "resume": ("resume a", 3, "To approve"),
    "approve": ("approve a", 0, "posted HELLO"),
    "run again": (f"{_RUN} b", 3, "To approve"),
    "deny": ("deny b", 0, "blocked"),
    "run to crash": ("run app.py:flow crash --model app.py:model --run-id c", 3, "To approve"),
    "run and crash": ("approve c", 9, "Approved"),
    "run in doubt": ("resume c", 3, "If it happened"),
    "settle": ("settle c --happened --result sent", 0, "sent"),
    "delete": ("delete a b", 0, "Deleted 2"),
}


def _cost(folder, words, code, printed, serve=None):
    """One command's CPU milliseconds, its peak MiB and its output. A server ends after `serve`."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("OPERON", "PYTHONDONT"))}
    with subprocess.Popen(
        [sys.executable, "-c", _MAIN, *words.split()],
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        if serve:
            try:
                serve()
            finally:
                process.send_signal(signal.SIGINT)
        output = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != code or printed not in output:
        raise AssertionError(f"operon {words} gave a wrong result: {output:.500}")
    peak = int(Path(folder, "peak").read_text()) / 1024
    return (used.ru_utime + used.ru_stime) * 1e3, peak, output


@row
def startup():
    cases = {
        "--help": (150, "certify"),
        "certify operon_runtime.demo.agent:refunds": (500, "refunds: certified"),
    }
    with tempfile.TemporaryDirectory() as folder:
        for words, (limit, printed) in cases.items():
            least = min(_cost(folder, words, 0, printed)[0] for _ in range(5))
            figures = {"operon": least, "the limit": limit}
            yield Comparison(f"operon {words}", "CPU ms", figures, at_most=1)


@row
def commands():
    """The first pass fills the caches of bytecode, and the second replaces its figures."""
    costs = {}
    for steps in (1, 1, 90, 900):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "app.py").write_text(_APP.replace("STEPS", str(steps)))
            for name, case in _COMMANDS.items():
                *costs[name, steps], output = _cost(folder, *case)
                Path(folder, f"{name}.out").write_text(output)
    for name in _COMMANDS:
        if not name.startswith("run "):  # Those only prepare the next.
            yield _compared(name, "steps", {n: costs[name, n] for n in (1, 90, 900)})


def _compared(name, unit, costs):
    (*_, (usual, _), (most, (cpu, peak, *_))) = costs.items()
    figures = {f"at {size:,}": cost[0] for size, cost in costs.items() if size != most}
    figures |= {"operon": cpu, "its peak MiB": peak}
    return Comparison(f"operon {name}, {most:,} {unit}", "CPU ms", figures, f"at {usual:,}", 10)


def _demo(folder, size):
    for i in range(size):
        Path(folder, f"{i}.txt").write_text(f"Please refund order K-{i}.")
    emails = " ".join(f"{i}.txt" for i in range(size))
    return _cost(folder, f"demo {emails} --model app.py:refunds", 0, "holds 0 payment")


def _batch(folder, size):
    Path(folder, "rows.csv").write_text("text\n" + "".join(f"row {i}\n" for i in range(size)))
    words = "run app.py:polish --batch rows.csv --model app.py:model"
    return _cost(folder, words, 0, f"ROW {size - 1}")


def _worker(folder, size):
    from operon_runtime.workers import Queue
    from tests.databases import new_database

    with new_database() as url:
        queue, polish = Queue(url), runpy.run_path(f"{folder}/app.py")["polish"]
        runs = [queue.enqueue(polish, "hello") for _ in range(size)]

        def serve():
            assert all(queue.wait(run, 60).detail == '"HELLO"' for run in runs)

        words = f"worker app.py:polish --model app.py:model --journal {url}"
        return _cost(folder, words, 130, "Taking runs", serve)


def _app(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def serve():
        for _ in range(600):
            with suppress(OSError), closing(HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", "/")
                assert b"Plasmids" in connection.getresponse().read()
                return time.sleep(0.5)  # Until it waits for Ctrl-C.
            time.sleep(0.1)
        raise AssertionError("The app did not answer.")

    return _cost(folder, f"app --port {port}", 0, str(port), serve)


@row
def long_commands():
    """The commands that take many inputs, or that serve. Start-up and exit count too."""
    cases = [
        ("demo", "emails", _demo, (1, 10, 100)),
        ("run --batch", "rows", _batch, (1, 30, 300)),
    ]
    if "OPERON_TEST_POSTGRES" in os.environ:
        cases.append(("worker", "runs", _worker, (3, 30)))
    else:
        print(
            "worker is not measured: set OPERON_TEST_POSTGRES to what `.ci/postgres start` prints."
        )
    for name, unit, measure, sizes in cases:
        costs = {}
        for size in (1, *sizes):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "app.py").write_text(_APP.replace("STEPS", "1"))
                costs[size] = measure(folder, size)
        yield _compared(name, unit, costs)
    if not find_spec("gradio"):
        print("app is not measured: it needs gradio.")
        return
    with tempfile.TemporaryDirectory() as folder:
        cpu, peak, _ = min(_app(folder) for _ in range(2))
    yield Comparison(
        "operon app, to its first page", "CPU ms", {"operon": cpu, "its peak MiB": peak}
    )
