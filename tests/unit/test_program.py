import subprocess
import sys

QUIET_PROGRAM = """
import asyncio, gc, weakref
from loopkeeper_api.runtime import program

class Listener:
    pass

async def main():
    for _ in range(2):
        listener, freed = Listener(), asyncio.Event()
        listener.itself = listener
        weakref.finalize(listener, freed.set)
        gc.collect()  # it is old now
        del listener
        await freed.wait()
        print("freed")

program._COLLECT_EVERY = 0.01
program.run_program(main)
"""


def test_a_quiet_program_frees_old_reference_cycles_again_and_again():
    done = subprocess.run([sys.executable, "-c", QUIET_PROGRAM], capture_output=True, text=True, timeout=120)
    assert done.stdout == "freed\nfreed\n", done.stderr
