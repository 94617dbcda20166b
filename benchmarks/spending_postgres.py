"""The benchmark of the Spending page, on a Postgres server that it starts."""

from benchmarks import spending
from benchmarks.figures import Figure
from engine.values import new_id
from scripts.servers import Servers


async def measure(runs_a_day: int = 1000) -> list[Figure]:
    servers = Servers.create()

    def new_database() -> str:
        servers.sql(f"CREATE DATABASE {(name := f'spending_{new_id()}')}")
        return servers.database_url(name)

    with servers.remove_when_this_process_ends():
        servers.start_postgres()
        return await spending.measure(runs_a_day, new_database=new_database)
