"""The `pdflow` command with a scripted model, for tests that need a process of its own.

Usage: scripted_command.py OPTIONS ARGUMENT..., where OPTIONS is a JSON object of:

- `journal`: a file that gets the key of each answered request
- `hang_after`: answer this many requests, then print "hanging" and answer no more
- `partner`: wait until this other journal has a line, then answer unlike any other process
- `signal_at`: [function, call, signal]: raise the signal just before that call of that function
- `file_limit`: the size past which no file can grow, as on a full disk
"""

import asyncio
import itertools
import json
import os
import pkgutil
import random
import resource
import signal
import sys
from pathlib import Path
from unittest import mock

import attrs

from pdflow.__main__ import main
from support import confident, scripted_service

options = json.loads(sys.argv.pop(1))
journal = os.open(options.get("journal", os.devnull), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
answers = itertools.count()


async def answer(request):
    number = next(answers)
    if number >= options.get("hang_after", sys.maxsize):
        print("hanging", flush=True)
        await asyncio.Event().wait()
    completion = confident(request)
    if "partner" in options:
        os.write(journal, b"\n")
        while not Path(options["partner"]).read_bytes():
            await asyncio.sleep(0.001)
        await asyncio.sleep(random.random() / 100)
        completion = attrs.evolve(
            completion, scores=[-1 - random.random() for _ in request.answers]
        )
    os.write(journal, f"{request.key}\n".encode())
    return completion


def signal_at(name, call, number):
    function, calls = pkgutil.resolve_name(name), itertools.count(1)

    def counted(*arguments, **keywords):
        if next(calls) == call:
            signal.raise_signal(number)
        return function(*arguments, **keywords)

    mock.patch(name, counted).start()


if "signal_at" in options:
    signal_at(*options["signal_at"])
if "file_limit" in options:
    resource.setrlimit(resource.RLIMIT_FSIZE, (options["file_limit"],) * 2)
with scripted_service(answer):
    main()
