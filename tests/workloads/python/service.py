"""A service with known stacks and waits. Its first argument names a mode. See ../truth.h for what it prints."""

import asyncio
import ctypes
import gc
import os
import queue
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

now = time.monotonic_ns
ledger, audit = threading.Lock(), threading.Lock()


def tell(name, value):
    os.write(1, f"{name} {value}\n".encode())


def await_go():
    tell("ready", os.getpid())
    os.read(0, 1)


def start(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def status(thread):
    with open(f"/proc/self/task/{thread.native_id}/status") as lines:
        return [line for line in lines if line.startswith(("State", "voluntary"))]


def await_asleep(thread):
    """The GIL is free during the nap, so a thread that has slept through it waits for something else."""
    while True:
        before = status(thread)
        time.sleep(0.002)
        if "sleeping" in before[0] and status(thread) == before:
            return


def not_waiting():
    """The time that this thread has run or been runnable, and that a hypervisor has held up CPUs and their timers."""
    with open("/proc/thread-self/schedstat") as numbers, open("/proc/stat") as totals:
        stolen = int(totals.readline().split()[8]) * 10**9 // os.sysconf("SC_CLK_TCK")
        return int(numbers.read().split()[1]) + time.thread_time_ns() + stolen


def for_ever():
    os.read(os.pipe()[0], 1)


class Shelf:
    def __init__(self):
        next(self.größen())

    def größen(self):
        yield [for_ever() for _ in range(1)]


def compare(_left, _right):
    for_ever()


def sort_in_c():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), ctypes.c_size_t(2), ctypes.c_size_t(4), callback)


async def fetch():
    for_ever()


def descend(depth):
    return descend(depth - 1) if depth else for_ever()


def take_job(jobs):
    jobs.get()


def wait_audit():
    with audit:
        pass


def hold_ledger():
    with ledger:
        waiter = start(wait_ledger)
        await_asleep(waiter)
        began = now()
        time.sleep(0.3)
        tell("ledger least", now() - began)
    waiter.join()


def wait_ledger():
    began = now()
    with ledger:
        tell("ledger most", now() - began)


def park_threads():
    pool = ThreadPoolExecutor(1)
    pool.submit(int).result()
    threads = [
        start(Shelf),
        start(sort_in_c),
        start(asyncio.run, fetch()),
        start(descend, 100),
        start(take_job, queue.Queue()),
        start(threading.Event().wait),
    ]
    for thread in [*threads, start(threads[0].join)]:
        await_asleep(thread)
    return pool


def waits():
    """Threads are parked before the trace, and as many again within it. One waits for a lock throughout."""
    audit.acquire()
    await_asleep(start(wait_audit))
    pools = [park_threads()]
    await_go()
    pools.append(park_threads())
    hold_ledger()
    tell("done", len(pools))
    os.read(0, 1)


def render_report(is_done):
    while not is_done:
        sum(number * number for number in range(1000))


def render_in_c(is_done):
    """It keeps the GIL for many of the waiter's timeouts."""
    while not is_done:
        sum(range(3_000_000))


def ping(naps):
    for _ in range(naps):
        time.sleep(0.002)


def gil():
    """Each nap ends in a wait for the GIL. A timer may end a nap late, and the switch back takes a moment."""
    await_go()
    for hog, naps in [(render_report, 120), (render_in_c, 6)]:
        is_done, before = [], not_waiting()
        thread = start(hog, is_done)
        began = now()
        ping(naps)
        waited = now() - began - naps * 2_000_000
        is_done.append(True)
        thread.join()
        tell("gil least", waited - (not_waiting() - before) - naps * 250_000)
        tell("gil most", waited)
    tell("done", 0)
    os.read(0, 1)


def churn():
    """Each function is freed before the next is made, which mostly gets its address."""
    await_go()
    for number in range(200):
        names = {"time": time}
        exec(compile(f"def made_{number}(): time.sleep(0.004)", f"made_{number}.py", "exec"), names)
        names.pop(f"made_{number}")()
    tell("done", 0)
    os.read(0, 1)


def watch_clock(depth):
    """Gives the time in the gaps between two readings, which is what interrupts and stops have taken."""
    if depth:
        return watch_clock(depth - 1)
    lost, last = 0, now()
    end = last + 2_000_000_000
    while last < end:
        before, last = last, now()
        if last - before > 1500:
            lost += last - before
    return lost


def interrupts():
    await_go()
    tell("lost", watch_clock(30))
    tell("done", 0)
    os.read(0, 1)


def pass_bytes(depth, there, back, turns):
    if depth:
        pass_bytes(depth - 1, there, back, turns)
        return
    for _ in range(turns):
        os.write(there, b"x")
        os.read(back, 1)


def exchange():
    """With whoever is at the other ends of two FIFOs."""
    there, back, turns = os.open("there", os.O_WRONLY), os.open("back", os.O_RDONLY), 50_000
    await_go()
    start = now()
    pass_bytes(15, there, back, turns)
    tell("elapsed", now() - start)
    tell("turns", turns)
    tell("done", 0)
    os.read(0, 1)


def nap_under(previous):
    """Makes the outermost frame's link to its caller `previous(address of that frame)`."""
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
    word = ctypes.c_uint64.from_address
    address, link = id(frame), 24
    if sys.version_info >= (3, 11):
        address, link = word(address + 24).value, 8 if sys.version_info >= (3, 12) else 48
    word(address + link).value = previous(address)
    while True:
        time.sleep(0.01)


def in_circle():
    nap_under(lambda own: own)


def into_nowhere():
    nap_under(lambda _own: 8)


def damaged():
    gc.disable()
    for work in [in_circle, into_nowhere]:
        await_asleep(start(work))
    await_go()


def fetch_row():
    time.sleep(0.002)


def fetch_each_row():
    for _ in range(60):
        fetch_row()


def requests():
    """One in a hundred is slow, by many short waits."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        await_go()
        for number in range(200):
            pool.submit(fetch_each_row if number % 100 == 50 else fetch_row).result()
            # Both threads go idle in between, even if a busy machine holds one of them up.
            threading.Event().wait(0.01)
        tell("done", 0)
        os.read(0, 1)


def answer(connection):
    with connection:
        time.sleep(0.05)


def serve(listener):
    for queued in reversed(range(4)):
        connection, ran = listener.accept()[0], time.thread_time_ns()
        answer(connection)
        tell("held up", queued * (50_000_000 - (time.thread_time_ns() - ran)))


def forked():
    """A worker is forked within the trace, and keeps its clients queued."""
    await_go()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"socket-{os.getpid()}")
        listener.listen()
        clients = [socket.socket(socket.AF_UNIX) for _ in range(4)]
        for client in clients:
            client.connect(listener.getsockname())
        if os.fork() == 0:
            serve(listener)
            os._exit(0)
        os.wait()
    tell("done", 0)
    os.read(0, 1)


globals()[sys.argv[1]]()
