"""Moves on the clock of any Python process that has this folder on its PYTHONPATH."""

import os
import time

import time_machine

time_machine.travel(time.time() + 3600 * float(os.environ["HOURS_AHEAD"]), tick=True).start()
