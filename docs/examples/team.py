"""One teammate's correction reaches another's prompt. Two files stand for two machines."""

from claude_flow import AgentExecutor, ReasoningBank

job = {"agent": "coder", "enable_memory": True, "memory_domain": "sql"}

ReasoningBank("alice.db").sync()  # Each machine joins once.
with AgentExecutor(env={"CLAUDE_FLOW_DB_PATH": "alice.db"}) as alice:
    result = alice.execute(job, task="Create a table of orders")
    alice.feedback(result.task_id, False, "Table names start with shop_.")

ReasoningBank("bob.db").sync()
with AgentExecutor(env={"CLAUDE_FLOW_DB_PATH": "bob.db"}) as bob:
    print(bob.execute(job, task="Create a table of customers").prompt)
