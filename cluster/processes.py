"""Kill the processes that a driver started, and no others."""

import os
import time
from contextlib import suppress

import psutil


def kill_session(leader_pid: int) -> None:
    """Kill every other process in the driver's session, which all that Ray starts for it inherit.

    The leader is killed last, so that it can finish the job if this process is killed meanwhile.
    """
    while pids := [pid for pid in psutil.pids() if pid != os.getpid() and _is_in_session(pid, leader_pid)]:
        member_pids = [pid for pid in pids if pid != leader_pid]
        for pid in member_pids or pids:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()
        time.sleep(0.02)


def _is_in_session(pid: int, session: int) -> bool:
    try:
        return pid > 0 and os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False
