"""The person and the machine of `splox up`, which need no enrolment: whoever can write the database owns it."""

import socket

from ._database import Database
from ._settings import Settings
from ._store import machines, people
from ._store.credentials import identify

PERSON = "local"


def set_up_local(settings: Settings, machine_token: str = "") -> tuple[str, machines.MachineLogin]:
    """Return a day's token for the person, and the machine, which keeps `machine_token` if that is still its own."""
    with Database(settings.database) as database, database.transaction() as db:
        person_id = people.add(db, PERSON) or people.named(db, PERSON)["id"]
        token = people.issue_token(db, person_id, "splox up", seconds=86400).token
        known = identify(db, machine_token)
        if known and known.machine_id and known.person_id == person_id:
            machines.drop_links(db, known.machine_id)  # those of a platform that was killed
            return token, machines.MachineLogin(machine_id=known.machine_id, machine_token=machine_token)
        name = socket.gethostname()
        query = "SELECT id FROM machines WHERE person_id = ? AND name = ? AND token_hash IS NOT NULL"
        earlier = db.one(f"{query} ORDER BY created_at", person_id, name)
        return token, machines.renew(db, earlier["id"]) if earlier else machines.add(db, person_id, name)
