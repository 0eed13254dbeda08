"""Signals, exit and fork, each in a process of its own."""

import signal

import pytest

import headrace
from support import SIZE, passes_in_a_process, run_script

START = """
import atexit, os, signal, threading, time
import headrace
from support import SIZE, StalledMemory, fails

engine = headrace.Engine()
disk = engine.open(sys.argv[1], "r+", cache="use")

def later(seconds, action, *arguments):
    timer = threading.Timer(seconds, action, arguments)
    timer.daemon = True
    timer.start()

def press_ctrl_c(seconds):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    later(seconds, os.kill, os.getpid(), signal.SIGINT)
"""


@pytest.mark.usefixtures("stalled")
@pytest.mark.parametrize(
    "call",
    [
        "batch.wait()",
        "batch.wait(1000)",
        "batch.wait(stream=0)",
        "batch.results()",
        "disk.flush()",
        "disk.resize(SIZE - 1)",
        "disk.close()",
        "engine.close()",
    ],
)
def test_ctrl_c_interrupts_and_the_write_goes_on(path, call):
    script = f"""
stalled = StalledMemory()
batch = disk.write(stalled.buffer)
press_ctrl_c(0.05)
try:
    {call}
except KeyboardInterrupt:
    print("interrupted", batch.done())
stalled.resume()
batch.wait()
"""
    assert passes_in_a_process(START + script, path) == "interrupted False\n"
    assert path.read_bytes() in (bytes(SIZE), bytes(SIZE - 1))


@pytest.mark.usefixtures("stalled")
@pytest.mark.parametrize("block", ["engine", "disk"])
def test_ctrl_c_in_a_with_block_cancels_reads_and_finishes_writes(path, block):
    script = f"""
engine = headrace.Engine(threads=1)
disk = engine.open(sys.argv[1], "r+", cache="use")
stalled = StalledMemory()
try:
    with {block}:
        ahead = disk.read(stalled.buffer)
        read = disk.read(bytearray(SIZE), priority="low")
        write = disk.write(bytes(SIZE))
        later(0.1, stalled.resume)
        raise KeyboardInterrupt
except KeyboardInterrupt:
    print(read.result(0).error.code, write.result(0).ok)
"""
    assert passes_in_a_process(START + script, path) == "canceled True\n"
    assert path.read_bytes() == bytes(SIZE)


@pytest.mark.usefixtures("stalled")
@pytest.mark.parametrize(
    "start",
    [
        "disk.write(stalled.buffer)",
        "batch = disk.write(stalled.buffer)",
        "batch = disk.write(stalled.buffer); later(0, batch.wait); later(0, disk.flush)",
        "disk.write(stalled.buffer); del disk, engine",
    ],
)
def test_exit_finishes_the_work_in_flight(path, start):
    script = f"stalled = StalledMemory()\n{start}\nlater(0.2, stalled.resume)"
    passes_in_a_process(START + script, path)
    assert path.read_bytes() == bytes(SIZE)


@pytest.mark.usefixtures("stalled")
def test_exit_waits_for_callbacks(path):
    script = """
stalled = StalledMemory()
disk.read(stalled.buffer).on_done(lambda batch: print(batch.result(0).bytes))
later(0.1, stalled.resume)
"""
    assert passes_in_a_process(START + script, path) == f"{SIZE}\n"


@pytest.mark.usefixtures("stalled")
def test_ctrl_c_at_exit_cancels_what_has_not_been_sent(path):
    first = """
import atexit
atexit.register(lambda: (stalled.resume(), print(queued.result(0).error.code)))
"""
    script = """
disk = headrace.Engine(threads=1).open(sys.argv[1], cache="use")
stalled = StalledMemory()
ahead = disk.read(stalled.buffer)
queued = disk.read(bytearray(SIZE), priority="low")
press_ctrl_c(0.5)
"""
    process = run_script(first + START + script, path)
    assert process.stdout == "canceled\n"
    assert "KeyboardInterrupt" in process.stderr


def test_an_exit_handler_from_before_the_import_can_still_write(path):
    script = "import atexit; atexit.register(lambda: disk.write(bytes(SIZE)))\n"
    passes_in_a_process(script + START, path)
    assert path.read_bytes() == bytes(SIZE)


@pytest.mark.parametrize("attempt", range(5))
def test_exit_is_clean_under_daemon_threads_that_keep_submitting(path, attempt):
    script = """
def churn(size, wait):
    while True:
        batch = disk.read(bytearray(size))
        if wait:
            batch.wait()
for size, wait in [(4096, True), (4096, False), (SIZE, True), (1 << 19, False)]:
    later(0, churn, size, wait)
time.sleep(0.05)
"""
    passes_in_a_process(START + script, path)


@pytest.mark.usefixtures("stalled")
def test_an_unhandled_ctrl_c_ends_the_process_by_its_signal(path):
    script = """
stalled = StalledMemory()
press_ctrl_c(0.05)
atexit.register(stalled.resume)
disk.read(stalled.buffer).wait()
"""
    process = run_script(START + script, path)
    assert process.returncode == -signal.SIGINT
    assert process.stderr.endswith("KeyboardInterrupt\n")


@pytest.mark.usefixtures("stalled")
def test_a_forked_child_is_refused_the_old_engine_and_can_make_a_new_one(path, data):
    script = """
import asyncio, warnings
warnings.simplefilter("ignore", DeprecationWarning)
stalled = StalledMemory()
batch = disk.read(stalled.buffer)
batch.on_done(lambda _: None)
disk.read(bytearray(SIZE))
engine.register(bytearray(4096))

async def wait_for(batch):
    await batch

if os.fork() == 0:
    stalled.resume()
    for use in [
        lambda: disk.read(bytearray(1)), lambda: engine.open(sys.argv[1]), disk.flush,
        lambda: engine.submit([]), batch.wait, batch.results, lambda: asyncio.run(wait_for(batch)),
    ]:
        with fails("invalid_argument", "fork"):
            use()
    disk.close()
    engine.close()
    del disk, engine, batch
    fresh = headrace.Engine().open(sys.argv[1])
    back = headrace.empty(SIZE)
    fresh.read(back).on_done(lambda _: print(headrace.crc32c(back), flush=True))
    sys.exit()
assert os.wait()[1] == 0
stalled.resume()
batch.wait()
print(headrace.crc32c(stalled.buffer))
"""
    assert passes_in_a_process(START + script, path).split() == [str(headrace.crc32c(data))] * 2
