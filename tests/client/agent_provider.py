"""The local provider for agents: over the Responses API, it calls each tool that it is offered before it answers."""

import json

from tests.client.provider import Handler, chat, embeddings, messages, responses


def with_tool_calls(body):
    answer = responses(body)
    whole = answer if isinstance(answer, dict) else answer[-1]["response"]
    whole["created_at"] = 1
    if isinstance(answer, list):
        answer[0]["response"]["created_at"] = 1
    if not body.get("tools") or "function_call_output" in json.dumps(body["input"]):
        return answer
    call = {"type": "function_call", "arguments": '{"input": "hi"}', "status": "completed"}
    whole["output"] = [
        call | {"id": f"fc_{number}", "call_id": f"call_{number}", "name": tool["name"]}
        for number, tool in enumerate(body["tools"])
    ]
    if isinstance(answer, dict):
        return answer
    items = [
        {"type": f"response.output_item.{stage}", "output_index": number, "item": item}
        for number, item in enumerate(whole["output"])
        for stage in ("added", "done")
    ]
    return [event | {"sequence_number": number} for number, event in enumerate([answer[0], *items, answer[-1]])]


def completions(body):
    """The older API, which takes a `prompt`, has `text` where Chat Completions has a message."""
    answer = chat(body)
    for part in () if "messages" in body else [answer] if isinstance(answer, dict) else answer[:-1]:
        for choice in part["choices"]:
            choice["text"] = (choice.pop("message", None) or choice.pop("delta")).get("content", "")
    return answer


ANSWERS = {"completions": completions, "responses": with_tool_calls, "messages": messages, "embeddings": embeddings}


class AgentHandler(Handler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = ANSWERS.get(self.path.partition("?")[0].rpartition("/")[2])
        if answer is None:
            return self.send_json(404, {})
        self.server.requests.append(body)
        self.server.on_request()
        if body.get("model") == "broken":
            return self.send_json(503, {"error": {"message": "No."}})
        answer = answer(body)
        return self.send_json(200, answer) if isinstance(answer, dict) else self.send_stream(answer, None)

    def do_GET(self):
        self.server.requests.append({"upgrade": self.headers["Upgrade"]})
        self.send_json(404, {})


class ClosingAgentHandler(AgentHandler):
    """Leaves no connection in a client's pool, so that a test can use one asyncio client in loop after loop."""

    def begin(self, status, headers):
        super().begin(status, headers | {"Connection": "close"})
