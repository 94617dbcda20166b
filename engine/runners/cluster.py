"""What a gateway and a worker both do on joining a cluster."""

import sys
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from engine import questions
from engine.presence import SHARED_FOLDER
from engine.services import Services
from engine.store import facts
from engine.store.postgres.leader import Leader
from engine.store.postgres.store import PostgresStore
from engine.store.postgres.upgrading import require_no_older
from engine.values import Refusal, new_id

SWITCH_SECONDS = 0.0002


async def join(services: Services) -> None:
    """Leaves this process's new jobs to the workers, and lets it hear every process's signals."""
    await require_no_older(_postgres(services).url)
    await services.store.write(partial(_require_shared, services.workspaces.data_dir))
    # The writer's thread holds locks in the database, and would wait 5 ms for Python's own after each statement.
    sys.setswitchinterval(SWITCH_SECONDS)
    services.join_cluster()
    _postgres(services).shares_signals = True
    await services.store.write(questions.recheck_limits)


def leader_election(services: Services, name: str) -> Leader:
    """Returns this process's part in electing one leader among all that use this name."""
    return Leader(_postgres(services).url, name)


def _postgres(services: Services) -> PostgresStore:
    assert isinstance(services.store, PostgresStore)  # the settings allow no cluster without it
    return services.store


def _require_shared(data_dir: Path, connection: Connection) -> None:
    """Refuses a data folder that is not the cluster's, where a run that moved here would find its files gone."""
    if (mark := facts.get(connection, SHARED_FOLDER)) is None:
        facts.put(connection, SHARED_FOLDER, mark := f"cluster-{new_id()}")
        (data_dir / mark).touch()
    elif not (data_dir / mark).exists():
        raise Refusal(
            f"data_dir: {data_dir} is not the folder that the rest of the cluster shares. Mount that one here. "
            f"If the whole cluster has moved to this one, make an empty file named {mark} in it."
        )
