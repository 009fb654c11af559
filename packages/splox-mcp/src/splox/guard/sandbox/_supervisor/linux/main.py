"""Start the program under its restrictions, wait for it, and end all that it leaves running."""

import _socket
import _thread
import marshal
import os
import resource
import select
import time

from ..process import (
    CHECK_SECONDS,
    KILLED,
    become_program,
    detach,
    ended_for,
    exit_after,
    exit_code,
    lower,
    proxy_variables,
)
from . import kernel
from .calls import Calls
from .config import SOCKET_NAME, Config
from .denials import Denials
from .files import Files
from .rights import Rights
from .sockets import Sockets
from .watch import Watch, descendants


def main(folder: str) -> None:
    exit_after(lambda: _connect(folder))


def _connect(folder: str) -> int:
    os.chdir(folder)
    owner = _socket.socket(_socket.AF_UNIX)
    owner.connect(SOCKET_NAME)
    lock, control = kernel.receive_descriptor(owner), kernel.receive_descriptor(owner)
    if lock is None or control is None:
        raise OSError("its owner has left")
    with open(owner.fileno(), "rb", closefd=False) as stream:
        config = Config(**marshal.load(stream))
    return _run(config, owner, lock, control)


def _run(config: Config, owner: _socket.socket, lock: int, control: int) -> int:
    lifelines = [owner.fileno()]
    if not config.namespaces:
        lifelines.append(detach())
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    kernel.drop_privileges()
    watch = Watch(config)
    proxy_port = 0 if config.proxy_port is None else _open_proxy(owner, config.proxy_port)

    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)  # or the program could trace us, and act through us
    ours, theirs = _socket.socketpair()
    if not (child := os.fork()):
        become_program(config.command, config.cwd, lambda: _enter(config, proxy_port, theirs))
    try:
        theirs.close()
        if (listener := kernel.receive_descriptor(ours)) is not None:
            files, sockets = Files(config, Rights(config, control), lock), Sockets(config.namespaces, proxy_port)
            denials = Denials(config.access, control) if config.access else None
            _thread.start_new_thread(Calls(listener, config.calls, files, sockets, denials).serve, ())
        return _supervise(child, lifelines, control, watch)
    finally:
        if not config.namespaces:
            _end_descendants()
        elif os.getpid() == 1:
            _end_namespace()


def _open_proxy(owner: _socket.socket, wanted: int) -> int:
    """Listen on the sandbox's own loopback, and let our owner accept from outside."""
    listener = _socket.socket()
    listener.bind(("127.0.0.1", wanted))
    listener.listen(128)
    kernel.send_descriptor(owner, listener.fileno())
    port: int = listener.getsockname()[1]
    listener.close()
    return port


def _enter(config: Config, proxy_port: int, supervisor: _socket.socket) -> dict[str, str]:
    kernel.prctl(kernel.PR_SET_PDEATHSIG, kernel.SIGKILL)
    kernel.restore_signals()
    notifies = _restrict(config, supervisor)
    return config.env | (proxy_variables(proxy_port, redirects=notifies) if proxy_port else {})


def _restrict(config: Config, supervisor: _socket.socket) -> bool:
    """Apply every restriction to this process. Returns whether the supervisor is notified of its system calls."""
    lower(resource.RLIMIT_DATA, config.memory)  # not RLIMIT_AS: Node reserves tens of gigabytes that it never uses
    lower(resource.RLIMIT_NPROC, config.processes if config.kernel_counts_processes else None)
    if config.landlock:
        kernel.apply_landlock(*config.landlock)
    if config.notify_filter:
        try:
            listener = kernel.apply_notify_filter(config.calls["seccomp"], config.notify_filter)
        except OSError:  # a process can have one listener, and some containers have taken it
            if not config.plain_filter:
                raise
        else:
            kernel.send_descriptor(supervisor, listener)
            os.close(listener)
            return True
    kernel.apply_filter(config.calls["seccomp"], config.plain_filter or b"")
    return False


def _supervise(child: int, lifelines: list[int], control: int, watch: Watch) -> int:
    events = [kernel.pidfd_open(child), control, *lifelines]
    while True:
        ready, _, _ = select.select(events, [], [], CHECK_SECONDS)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return exit_code(ended[1])
        if set(ready) & set(lifelines):
            return KILLED
        if control in ready:
            try:
                os.killpg(child, os.read(control, 1)[0])
            except IndexError:  # our owner has left
                return KILLED
            except OSError:
                pass  # it has just ended, or that is no signal
        if breach := watch.breach():
            return ended_for(breach)


def _end_namespace() -> None:
    """Our exit would end the others too, but only after it has cut their connections, which they would report."""
    try:
        os.kill(-1, kernel.SIGKILL)
    except ProcessLookupError:  # none is left
        return


def _end_descendants() -> None:
    while True:
        for pid, _ in descendants():
            try:
                os.kill(pid, kernel.SIGKILL)
            except OSError:
                continue
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        time.sleep(0.001)
