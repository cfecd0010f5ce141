"""Runs the spawner, which ``meshbandit run`` starts with the descriptor of a socket to it."""

import os
import sys

from meshbandit_deploy._process.spawner import main

if __name__ == "__main__":
    main(int(sys.argv[1]))
    os._exit(0)  # There is nothing to flush, and unloading numpy takes a while.
