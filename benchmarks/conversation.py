"""The input tokens of a 20-turn chat under a 1,000-token policy, beside pydantic-ai.

    python benchmarks/conversation.py [PYTHON_WITH_PYDANTIC_AI]

Each library talks to the same local Chat Completions server, which adds up the text of the messages that it is sent.
A token is counted as four bytes of that text. journal.py says how to install the peer.
"""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from report import table

TURNS = 20
POLICY = " ".join(f"Rule {n}: a repair of kind {n} is under warranty for {n + 2} months." for n in range(80))[:4000]
MESSAGES = [f"This is question {n}: is my repair of kind {n} from last spring still covered?" for n in range(TURNS)]
SENTENCE = "Yes, that repair is covered, so bring it in."
SENTENCES = (1, 3, 10)
"""In a reply. Nola's tags around each message weigh most where the turns are short."""


def nola(url: str) -> None:
    from nola_core import Context, Conversation, ask, configure, infer
    from nola_providers import openai

    @infer
    def desk(policy: Context[str], message: str) -> str:
        return ask("a reply to", {"message": message}).run()

    configure(model=openai("local", base_url=url, api_key="made-up"))
    chat = Conversation()
    for message in MESSAGES:
        assert desk(POLICY, message).with_conversation(chat).run().startswith(SENTENCE)
        chat = Conversation.model_validate_json(chat.model_dump_json())  # As a web service would, between requests.


def pydantic_ai(url: str) -> None:
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("local", provider=OpenAIProvider(base_url=url, api_key="made-up"))
    agent, history = Agent(model, instructions=POLICY), []
    for message in MESSAGES:
        result = agent.run_sync(message, message_history=history)
        assert result.output.startswith(SENTENCE)
        history = result.all_messages()


def tokens_sent(python: str, client: str, text: str) -> int:
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
            sent.append(sum(len(message["content"].encode()) for message in messages) // 4)
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
            reply = {"id": "r", "object": "chat.completion", "created": 1, "model": "local", "choices": [choice]}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        subprocess.run([python, __file__, "--client", client, f"http://127.0.0.1:{server.server_port}/v1"], check=True)
        server.shutdown()
    assert len(sent) == TURNS
    return sum(sent)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--client"]:
        {"Nola": nola, "pydantic-ai": pydantic_ai}[sys.argv[2]](sys.argv[3])
    else:
        pythons = zip(("Nola", "pydantic-ai"), (sys.executable, *sys.argv[1:]), strict=False)
        clients = dict(pythons)
        rows = []
        for sentences in SENTENCES:
            text = " ".join([SENTENCE] * sentences)
            sent = [tokens_sent(python, name, text) for name, python in clients.items()]
            rows.append((len(MESSAGES[0] + text) // 4, *sent, sent[0] / sent[-1]))
        table(["Tokens in an exchange", *clients, "ratio"], rows)
