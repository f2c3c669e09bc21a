"""Small pieces of input for `runcapctl usage`."""

import json

from tests.runs.samples import agent, claude

GEMINI = {"promptTokenCount": 20, "candidatesTokenCount": 100, "thoughtsTokenCount": 400}


def lines(*documents):
    return "".join(f"{json.dumps(document, ensure_ascii=False)}\n" for document in documents)


def assistant(id, *figures):
    message = {"id": id, "model": "claude-opus-4-6", "usage": claude(*figures)}
    return {"type": "assistant", "session_id": "s", "message": message}


def result(**models):
    return {"type": "result", "session_id": "s", "usage": claude(1, 1), "modelUsage": models}


# It adds up to 1,300 tokens.
CLAUDE_CODE = [
    {"type": "system", "subtype": "init", "session_id": "s", "model": "claude-opus-4-6[1m]"},
    assistant("m1", 100, 1),
    assistant("m1", 100, 50),
    {"type": "user", "session_id": "s", "message": {"role": "user"}, "tool_use_result": {"usage": claude(9, 9)}},
    assistant("m2", 10, 1, 1000),
    result(**{"claude-opus-4-6[1m]": agent(110, 90, 1000), "claude-haiku-4-5": agent(90, 10)}),
]
