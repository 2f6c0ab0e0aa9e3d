"""One durable 3-turn tool loop in each library, for journal.py. Usage: journal_clients.py NAME FOLDER RUNS

Each has a model that answers at once in the same process, calls one tool on each of two turns, and writes every step to
SQLite with `synchronous = FULL` before it goes on. It prints the CPU and wall milliseconds of one run, as JSON.
"""

import json
import sqlite3
import sys
import time

MESSAGE, ANSWER = "Refund both of my orders, please.", "Both refunds are on their way."
WARM_UP = 20
paid = []


def refund(order: int, amount: int) -> str:
    """Pay money back to the customer."""
    paid.append(order)
    return "refunded"


def nola(path):
    from nola_core import ask, configure
    from nola_providers import journal, mock_provider, tool_calls

    def answer(request):
        turn = len(request.transcript) // 2
        return tool_calls(("refund", {"order": turn, "amount": 900})) if turn < 2 else ANSWER

    configure(model=mock_provider(answer))
    runs = journal(path)
    return lambda key: ask("help with", {"message": MESSAGE}, [refund]).with_journal(runs, key).run()


def langgraph(path):
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    def model(state):
        turn = len(state["messages"]) // 2
        call = {"name": "refund", "args": {"order": turn, "amount": 900}, "id": f"call{turn}"}
        return {"messages": [AIMessage("", tool_calls=[call]) if turn < 2 else AIMessage(ANSWER)]}

    connection = sqlite3.connect(path, check_same_thread=False)
    connection.execute("PRAGMA synchronous = FULL")
    graph = StateGraph(MessagesState).add_node("model", model).add_node("tools", ToolNode([refund]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    agent = graph.compile(checkpointer=SqliteSaver(connection))

    def run(key):
        state = agent.invoke({"messages": [("user", MESSAGE)]}, {"configurable": {"thread_id": key}}, durability="sync")
        return state["messages"][-1].content

    return run


def dbos(path):
    import asyncio

    from dbos import DBOS, SetWorkflowID
    from pydantic_ai import Agent
    from pydantic_ai.durable_exec.dbos import DBOSDurability
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    async def answer(messages, info):
        turn = len(messages) // 2
        return ModelResponse([ToolCallPart("refund", {"order": turn, "amount": 900}) if turn < 2 else TextPart(ANSWER)])

    assert sqlite3.connect(path).execute("PRAGMA synchronous").fetchone() == (2,)  # DBOS leaves it at the default.
    quiet = {"enable_otlp": False, "run_admin_server": False, "log_level": "ERROR"}
    DBOS(config={"name": "benchmark", "system_database_url": f"sqlite:///{path}", **quiet})
    agent = Agent(FunctionModel(answer), name="desk", tools=[DBOS.step()(refund)], capabilities=[DBOSDurability()])

    @DBOS.workflow()
    async def desk(message):
        return (await agent.run(message)).output

    DBOS.launch()
    loop = asyncio.new_event_loop()

    async def run(key):
        with SetWorkflowID(key):
            return await desk(MESSAGE)

    return lambda key: loop.run_until_complete(run(key))


def main(name, folder, count):
    run = {"nola": nola, "langgraph": langgraph, "dbos": dbos}[name](f"{folder}/{name}.db")
    for number in range(WARM_UP):
        run(f"warm-up {number}")
    cpu, wall = time.process_time(), time.perf_counter()
    for number in range(count):
        assert run(f"run {number}") == ANSWER
    spent = time.process_time() - cpu, time.perf_counter() - wall
    assert len(paid) == 2 * (WARM_UP + count)
    print(json.dumps([seconds / count * 1000 for seconds in spent]))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
