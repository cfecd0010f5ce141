"""A live mesh of real processes, kept under traffic and faults for a long time: `make soak`."""
