"""A batch on Dask, whose workers learn from each other through the team's server.

`Client()` starts workers on this machine. Give it a scheduler's address to use a cluster.
"""

from pathlib import Path

from distributed import Client, get_worker

from claude_flow import AgentExecutor, ReasoningBank


def database(worker):
    return Path(worker.local_directory) / "memory.db"


def sync(dask_worker):
    ReasoningBank(database(dask_worker)).sync()


def create_table(subject):
    result = AgentExecutor().execute(
        agent="coder",
        task=f"Write the SQL to create a table of {subject}",
        enable_memory=True,
        memory_database=database(get_worker()),
        memory_domain="sql",
        verify=lambda result: ("shop_" in result.output, "Table names must start with shop_."),
        attempts=2,
    )
    return get_worker().name, result.attempts, result.output


if __name__ == "__main__":
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        client.run(sync)  # Join, and start from what the team knows.
        subjects = ["orders", "customers", "invoices", "refunds", "carts", "coupons"]
        for worker, attempts, sql in client.gather(client.map(create_table, subjects)):
            print(worker, attempts, sql)
        client.run(sync)  # Dask may end a worker before its last changes have gone.
