"""Long calls let other threads run, and answer Ctrl-C."""

import gc
import os
import signal
import socket
import sys
import threading
import time
import weakref

import pytest
from helpers import noise, run_python

from flashstore import InvalidError, Store, describe_system
from flashstore._convert import struct
from flashstore._library import c
from flashstore._waiting import Switch


@pytest.fixture
def lineage(store):
    opened = store.lineage("run")
    opened.add("data", noise(8 << 20))
    return opened


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell starts its background jobs with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def press_ctrl_c_once(condition):
    def watch():
        condition()
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()


def test_python_runs_while_a_save_is_in_c(lineage):
    saver, ran_meanwhile = threading.Thread(target=lineage.save), False
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the saver gives the GIL up only by its own doing
    try:
        saver.start()
        while saver.is_alive() and not ran_meanwhile:
            time.sleep(0)
            ran_meanwhile = lineage._handle._calls == 1
    finally:
        sys.setswitchinterval(interval)
    saver.join()
    assert ran_meanwhile


def test_ctrl_c_cancels_a_save_and_the_next_one_works(store, lineage):
    has_begun = threading.Event()
    press_ctrl_c_once(has_begun.wait)
    with pytest.raises(KeyboardInterrupt):
        lineage.save(progress=lambda *_: (has_begun.set(), time.sleep(0.5)))
    assert store.snapshots() == []
    assert lineage.save() == 1


def test_ctrl_c_cancels_a_call_that_has_no_progress_function():
    store = Store("store", staging_bytes=64 << 20)
    lineage = store.lineage("run")
    lineage.add("data", noise(40 << 20))
    checkpoint = lineage.checkpoint(background_bytes_per_second=100_000)
    checkpoint.cut()
    press_ctrl_c_once(lambda: time.sleep(0.2))
    with pytest.raises(KeyboardInterrupt):
        checkpoint.commit()
    assert store.snapshots() == []
    assert lineage.save() == 1


def test_a_call_that_was_abandoned_keeps_the_flag_that_cancels_it():
    """After a second Ctrl-C, only the options that C reads are left of it."""
    switch = Switch()
    options, flag = struct(c.save_options, **switch.fields), weakref.ref(switch._is_set)
    switch.cancel()
    del switch
    gc.collect()
    assert flag() is not None
    assert not options.progress(options.context, 0, 1)


def test_ctrl_c_is_answered_while_a_server_is_silent(monkeypatch):
    if "s3" not in describe_system().storage_backends:
        pytest.skip("this build has no S3")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
            monkeypatch.setenv(name, "test")
        source = """
            import signal, flashstore
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            try:
                flashstore.Store("s3://bucket/prefix")
            except KeyboardInterrupt:
                print("interrupted")
        """
        assert run_python(source) == "interrupted\n"


def test_progress_counts_up_and_its_exception_cancels(store, lineage):
    with pytest.raises(ZeroDivisionError):
        lineage.save(progress=lambda *_: 1 / 0)
    with pytest.raises(InvalidError, match="in use by another call"):
        lineage.save(progress=lambda *_: lineage.remove("data"))
    assert store.snapshots() == []
    reports = []
    lineage.save(progress=lambda *report: reports.append(report))
    assert reports == sorted(reports) and reports[-1] == (8 << 20, 8 << 20)


def test_closing_waits_for_the_call_that_is_under_way(store, lineage):
    assert lineage.save(progress=lambda *_: lineage.close()) == 1
    assert store.snapshot("run").read("data") == noise(8 << 20)


def test_exits_cleanly_in_mid_checkpoint_and_can_save_on_the_way_out():
    run_python("""
        import atexit, os, flashstore
        store = flashstore.Store("store")
        lineage = store.lineage("run")
        lineage.add("data", bytearray(os.urandom(32 << 20)))
        checkpoint = lineage.checkpoint(progress=print, background_bytes_per_second=100_000)
        atexit.register(lambda: store.lineage("last").save())
    """)
    assert [each.lineage for each in Store("store").snapshots()] == ["last"]
