"""Suspends each server that tests share while a test runs that does not use it.

An idle server polls its queues, and a dozen of them add up. One on PostgreSQL must go on, to keep its leases.
"""

import signal

_by_fixture = {}


def suspend_unless_used(fixture, running):
    _by_fixture[fixture] = running.process


def suspend_all_but(fixtures):
    for fixture, process in _by_fixture.items():
        if fixture not in fixtures:
            process.send_signal(signal.SIGSTOP)


def wake_all():
    for process in _by_fixture.values():
        process.send_signal(signal.SIGCONT)
