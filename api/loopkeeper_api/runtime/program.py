"""Starting and stopping a long-running program: logs, metrics and signals."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import prometheus_client
import structlog

from loopkeeper_api.runtime.settings import address, on_both_families, setting

_COLLECT_EVERY = 60.0  # seconds between two full collections, at the least
_COLLECTING_SHARE = 0.0005  # of a core, which spaces the collections of a large heap


def run_program(main: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Run until SIGTERM or SIGINT. /metrics is served at LOOPKEEPER_METRICS_ADDRESS, if that is set."""
    gc.freeze()  # what the imports made is most of the heap, and each full collection would walk it
    gc.set_threshold(10_000)  # by default, parsing a few resources sets off a collection
    _log_as_json()
    if listen := address("METRICS_ADDRESS"):
        both = on_both_families(listen[0]) is None and socket.has_dualstack_ipv6()
        prometheus_client.start_http_server(listen[1], addr="::" if both else listen[0])

    async def until_signalled() -> None:
        task = asyncio.create_task(main())
        asyncio.get_running_loop().call_later(_COLLECT_EVERY, _collect_garbage)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await task

    asyncio.run(until_signalled())


def _collect_garbage() -> None:
    """At our threshold, Python itself would keep the reference cycles of closed sessions for hours."""
    began = time.thread_time()
    gc.collect()
    pause = max(_COLLECT_EVERY, (time.thread_time() - began) / _COLLECTING_SHARE)
    asyncio.get_running_loop().call_later(pause, _collect_garbage)


def _log_as_json() -> None:
    level = logging.getLevelNamesMapping()[(setting("LOG_LEVEL") or "info").upper()]
    steps: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    render = structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*steps, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=steps))
    logging.basicConfig(level=logging.WARNING, handlers=[libraries])


async def until_one_ends(*parts: Awaitable[object]) -> None:
    """Run the parts side by side. When one returns or raises, cancel the others and do the same."""
    tasks = [asyncio.ensure_future(part) for part in parts]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    done.pop().result()
