"""A deterministic simulator that drives the real cores of agents and coordinator through faults.

``world`` has the processes, disks and network, and ``mishaps`` the faults. A seed picks a schedule
of one of two kinds. In ``schedules`` a fixed mesh runs to its end. In ``changes`` a live mesh stays
up while it is sent ``commands``. The watchers in ``invariants`` and ``split_invariants`` check
every step. ``scale`` measures large meshes.

    make faults ARGS=20000                       # That many schedules, on all cores.
    make faults ARGS='1 4711 --only changes'     # Replay one.
"""
