import asyncio

from loopkeeper_api.runtime.queue import WorkQueue


def test_a_key_that_becomes_due_goes_ahead_of_a_sweep_which_still_ends():
    async def story():
        seen, done = [], asyncio.Event()

        async def reconcile(key):
            seen.append(key)
            if key == "0":
                queue.add("new")
            if key == "99":
                done.set()

        queue = WorkQueue("test", reconcile, workers=2)
        queue.sweep(map(str, range(100)))
        running = asyncio.create_task(queue.run())
        await asyncio.wait_for(done.wait(), 60)
        running.cancel()
        return seen

    seen = asyncio.run(story())
    assert seen.index("new") <= 3 and sorted(seen) == sorted(["new", *map(str, range(100))])
