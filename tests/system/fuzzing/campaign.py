"""Sends what schemathesis generates, steered towards objects that exist, and checks each answer."""

import random
from collections import Counter, defaultdict

import httpx
import schemathesis
from schemathesis.engine import events, from_schema

from tests.system.fuzzing.examples import AREAS, Example, seeded

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)
# What shows any object of any area, and so whatever odd thing a generated request has left behind.
OVERVIEWS = ("/audit", "/config", "/events")


class Campaign:
    def __init__(self, server, receiver_url, seed, examples, boundaries):
        self._server, self._receiver_url, self._random = server, receiver_url, random.Random(seed)
        self._faults, self._statuses = set(), defaultdict(Counter)
        self._api = self._example = None
        config = {
            "base-url": server.url,
            "seed": seed,
            "continue-on-failure": True,
            "max-redirects": 0,
            "request-timeout": 60,
            "suppress-health-check": ["all"],
            "cache": {"enabled": False},
            "checks": {"enabled": False} | {name: {"enabled": True} for name in CHECKS},
            "generation": {
                "max-examples": examples,
                "no-shrink": True,
                "database": "none",
                "with-security-parameters": False,
            },
            "phases": {
                "examples": {"enabled": False},
                "stateful": {"enabled": False},
                "coverage": {"enabled": boundaries, "unexpected-methods": []},
            },
        }
        document = httpx.get(f"{server.url}/api/v1/schema", trust_env=False, timeout=60).json()
        self._schema = schemathesis.openapi.from_dict(document, config=schemathesis.Config.from_dict(config))
        self._operations = {each.ok().label: each.ok() for each in self._schema.get_all_operations()}
        schemathesis.hook("before_call")(lambda context, case, kwargs: self._steer(case))
        schemathesis.hook("after_call")(lambda context, case, response: self._follow_renaming(case, response))

    def run(self, operation_ids=()):
        """Prints each kind of fault when it is found, and returns their number."""
        wanted = {
            label
            for label, operation in self._operations.items()
            if not operation_ids or operation.definition.raw["operationId"] in operation_ids
        }
        for area in AREAS:
            self._api, examples = seeded(area, self._server, self._receiver_url)
            untouched, sent = True, 0
            for index, label in enumerate([example.label for example in examples]):
                if label not in wanted or self._statuses.get(label):
                    continue
                if not untouched:
                    (self._api, examples), sent = seeded(area, self._server, self._receiver_url), 0
                for earlier in examples[sent:index]:
                    if earlier.method != "GET":
                        self._api.request(*earlier)
                sent, untouched = index + 1, examples[index].method == "GET"
                self._fuzz(examples[index])
                if not untouched:
                    self._read_back(examples)
        for label in sorted(wanted):
            if not any(status < 300 for status in self._statuses[label]):
                self._found((label, "unreached"), f"{label} never succeeded: {dict(self._statuses[label])}")
        return len(self._faults)

    def _found(self, kind, text):
        if kind not in self._faults:
            self._faults.add(kind)
            print(f"FAULT {text}", flush=True)

    def summary(self):
        answers = sum(self._statuses.values(), Counter())
        by_status = ", ".join(f"{count:,} of {status}" for status, count in sorted(answers.items()))
        return f"{answers.total():,} requests to {len(self._statuses)} operations ({by_status})"

    def _fuzz(self, example):
        self._example = example
        for event in from_schema(self._schema.include(name=example.label)).execute():
            self._note(event)
        # Last, or it would use up what can be done only once. If it fails, a generated request has done that.
        self._statuses[example.label][self._check(self._example)] += 1
        print(example.label, dict(sorted(self._statuses[example.label].items())), flush=True)

    def _note(self, event):
        label = self._example.label
        if isinstance(event, events.Interrupted):
            raise KeyboardInterrupt
        if isinstance(event, events.FatalError):
            raise event.exception
        if isinstance(event, events.NonFatalError):
            self._found((label, "error"), f"{label}: {event.info.format()}")
        if isinstance(event, events.ScenarioFinished):
            answers = (each.response for each in event.recorder.interactions.values())
            self._statuses[label].update(answer.status_code for answer in answers if answer is not None)
            for check in (check for checks in event.recorder.checks.values() for check in checks):
                if found := check.failure_info:
                    text = f"{label}: {found.failure.title}\n{found.failure.message}\n{found.code_sample[:2000]}"
                    self._found((label, check.name, found.failure.message[:40]), text)

    def _steer(self, case):
        """Left alone, nearly every request would name nothing that exists."""
        example = self._example
        case.headers["Authorization"] = f"Bearer {self._api.key}"
        if self._random.random() < 0.9:
            case.path_parameters = example.path_parameters
        case.query = self._blend(example.query, case.query)
        case.body = self._blend(example.body, case.body)
        if isinstance(case.query, dict) and "wait" in case.query:
            case.query["wait"] = _briefly(case.query["wait"])
        if isinstance(case.body, dict):
            case.body = self._with_our_addresses(case.body)

    def _follow_renaming(self, case, response):
        example = self._example
        if (case.method, response.status_code) == ("PATCH", 200) and case.path_parameters and "slug" in response.json():
            self._example = example._replace(url=f"{example.path.rpartition('/')[0]}/{response.json()['slug']}")

    def _blend(self, working, generated):
        """What was generated, or a request that works with some of the generated fields."""
        if not (working and isinstance(generated, dict)) or self._random.random() < 0.3:
            return generated
        if "commands" in working and isinstance(commands := generated.get("commands"), list):
            run = {"run": working["commands"][0]["run"]}
            return generated | {"commands": [c | run if isinstance(c, dict) and "run" in c else c for c in commands]}
        return working | {name: value for name, value in generated.items() if self._random.random() < 0.5}

    def _with_our_addresses(self, body):
        """No generated address is ever stored, so none can be looked up or sent to."""
        address = "alerts@example.com" if body.get("channel") == "email" else self._receiver_url
        return body | {name: ours for name, ours in (("url", self._receiver_url), ("address", address)) if name in body}

    def _read_back(self, examples):
        reads = {example.label: example for example in examples if example.method == "GET"}
        for example in (*reads.values(), *(Example("GET", url, None) for url in OVERVIEWS)):
            self._check(example)

    def _check(self, example):
        operation, response = self._operations[example.label], self._api.request(*example)
        try:
            assert str(response.status_code) in operation.definition.raw["responses"], response.text
            assert response.status_code < 500, response.text
            operation.validate_response(response)
        except (AssertionError, BaseExceptionGroup) as failure:
            text = f"{example.method} {example.url}, after fuzzing {self._example.label}: {failure}"
            self._found((example.label, str(failure)[:40]), text)
        return response.status_code


def _briefly(wait):
    """A wait that is taken lasts up to 30 seconds."""
    try:
        return 0.01 if float(wait[0] if isinstance(wait, list) and len(wait) == 1 else wait) > 0 else wait
    except (TypeError, ValueError, OverflowError):
        return 0.01 if isinstance(wait, int) else wait
