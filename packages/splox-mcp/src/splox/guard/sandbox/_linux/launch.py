"""Turn a confinement into a command line and the supervisor's config."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from splox.machine import current

from ..._network.hosts import split
from .._denials import Denials, PathJudge
from .._launch import Launch
from .._paths import DEVICES, Access
from .._plan import planned, supervisor_command
from .._spec import Confinement
from .._supervisor.linux.config import SOCKET_NAME, Config
from . import bubblewrap, landlock, seccomp
from .channel import Channel

_ABOVE_EPHEMERAL_PORTS = 61_873


@contextmanager
def launch(
    command: Sequence[str],
    env: Mapping[str, str],
    cwd: Path,
    confinement: Confinement,
    *,
    bwrap: str | None,
    abi: int,
    mediates: bool = True,
) -> Iterator[Launch]:
    """Use the program `bwrap`, or Landlock if that is None. `abi` is the version of Landlock that may be relied on."""
    open_network = confinement.open_network
    keychain, is_abstract = _ways_to_keychain() if bwrap and open_network else ([], False)
    confinement = replace(confinement, hidden=[*confinement.hidden, *keychain])
    with planned(command, env, cwd, confinement, mounts=bool(bwrap)) as plan:
        view, cwd, folder, scratch = plan.view, plan.cwd, plan.folder, plan.scratch
        holders = [path for path in view.protected if view.inherited(path) is Access.WRITE]
        # Bubblewrap can protect a folder that exists by itself. The mount on a file is lost when that is replaced.
        needs_supervisor = any(not (bwrap and (path in view.hidden or path.is_dir())) for path in holders)
        mediated = mediates and abi >= landlock.ABI_REFER and bool(confinement.code_files or needs_supervisor)
        code = confinement.code_files if mediated else None
        writable = {str(path): view.access(path) is Access.WRITE for path in view.paths} | {"/proc": False}
        access = {str(path): int(view.access(path)) for path in view.paths}
        reports = mediates and confinement.report_paths
        tmp, guarded = plan.lasting or scratch, []
        supervisor = supervisor_command("linux")
        if bwrap:
            mounted = replace(view, frozen=view.frozen.difference(holders)) if mediated else view
            bubblewrap.reserve(mounted, folder)
            options = bubblewrap.arguments(
                mounted, cwd=cwd, tmp=tmp, shm=scratch, socket=folder / SOCKET_NAME, open_network=open_network
            )
            argv, guarded = [bwrap, *options, "--", *supervisor, bubblewrap.SOCKET_FOLDER], bubblewrap.guarded(mounted)
            private = bubblewrap.private_folders(view)
            writable |= dict.fromkeys(private, True)
            access |= bubblewrap.private_access(view, cwd)
            temporary = str(tmp) if plan.lasting else private[-1]
            direct = [] if mediated else [path for path, is_open in writable.items() if is_open]
            ruleset = landlock.inside_bubblewrap(direct, abi, open_network=open_network, abstract=not is_abstract)
        else:
            argv, temporary = [*supervisor, str(folder)], str(tmp)
            access |= dict.fromkeys(DEVICES, int(Access.WRITE))
            ruleset = landlock.for_view(view, abi, mediated=mediated)

        program = partial(
            seccomp.program,
            namespaces=bool(bwrap),
            open_network=open_network,
            abi=abi,
            mediated=mediated,
            listen=confinement.listen,
            reports=reports,
        )
        config = Config(
            command=plan.command,
            env=plan.variables(temporary),
            cwd=str(cwd),
            namespaces=bool(bwrap),
            proxy_port=None if open_network else _proxy_port(plan.confinement.network) if bwrap else 0,
            memory=confinement.memory,
            processes=confinement.processes,
            kernel_counts_processes=bool(bwrap) and counts_per_namespace(),
            guarded=[str(path) for path in guarded],
            writable=writable,
            mediated=mediated,
            access=access if reports else None,
            code_files=([str(path) for path in code.folders], [*code.places]) if code else ([], []),
            code_inodes=[*code.inodes] if code else [],
            serves_reads=mediated and not bwrap and not view.hidden.isdisjoint(holders),
            landlock=ruleset and (ruleset.handled, ruleset.scoped, ruleset.rules),
            notify_filter=None if bwrap and open_network and not (mediated or reports) else program(notify=True),
            plain_filter=program(notify=False) if bwrap and not mediated else None,
            calls=seccomp.numbers(),
        )
        denials, judge = Denials(confinement.on_blocked), PathJudge(view, cwd, plan.env["PATH"])
        with Channel(folder, config, plan.confinement, denials, judge) as channel:
            yield Launch(argv, {}, "bubblewrap" if bwrap else "landlock", channel.send_signal, denials)


def _proxy_port(grants: Sequence[str]) -> int:
    """A port that is free in the sandbox's own network may be that of a server outside, which the proxy would hide."""
    granted = {split(grant)[1] for grant in grants}
    return next(port for port in count(_ABOVE_EPHEMERAL_PORTS) if port not in granted)


def _ways_to_keychain() -> tuple[list[Path], bool]:
    """The sockets of the session bus and of GNOME's keyring, and whether the bus has an address without a path."""
    environ = current().environ
    address, runtime = environ.get("DBUS_SESSION_BUS_ADDRESS", ""), environ.get("XDG_RUNTIME_DIR", "")
    folders = [folder for folder in (runtime, f"/run/user/{os.getuid()}") if folder]
    paths = [f"{folder}/{name}" for folder in folders for name in ("bus", "keyring")]
    paths += map(unquote, re.findall(r"[:,]path=([^,;]+)", address))
    return [Path(os.path.realpath(path)) for path in filter(os.path.exists, paths)], "abstract=" in address


def counts_per_namespace() -> bool:
    """Whether the kernel's own cap on processes counts the sandbox alone. It never applies to root."""
    return os.getuid() != 0 and [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 14]
