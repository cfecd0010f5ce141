"""The reader's thread stands still while a choice or a snapshot is under way."""

import threading

from meshbandit._api.http.aside import aside


async def test_a_reader_waits_for_the_agents_lock_at_each_call():
    class Counting:
        def __enter__(self):
            turns.append(threading.current_thread())

        def __exit__(self, *details):
            pass

    def step():
        return len(turns)

    turns = []
    first, second = await aside(lambda: (step(), step()), Counting())
    assert second == first + 1 and threading.current_thread() not in turns
