"""Recognises a provider's refusal of a field that Runcap added to a request, in the words that servers use."""

import re

from runcap_metering.requests import LEAST_OUTPUT

_BAD_REQUEST = (400, 413, 416, 422)
_LONGEST_ERROR = 2000
_NAMES_THE_OUTPUT = re.compile(
    r"max[_ ]?(?:completion|output|new)?[_ ]?tokens|(?:in|for) the (?:completion|output)", re.I
)
_TOO_HIGH = re.compile(r"too (?:large|high|long)|exceed|at most|maximum|less than|greater than|range|<=", re.I)
# The number after these words is the most that the model can write, whatever its input.
_MODELS_MOST = re.compile(
    r"(?:supports at most|maximum context length (?:is|of)|> (?=\d+, which is the maximum)|less than or equal to|<="
    r"|\[1,|\(inclusive\) to)\W{0,3}(\d+)"
)
# The account's tokens for a minute count a request's output limit, at OpenAI and at Groq.
_ABOVE_THE_QUOTA = re.compile(r"Request too large.*?Limit (?P<quota>\d+), Requested (?P<asked>\d+)", re.DOTALL)


class Refusal:
    def __init__(self, status: int, error: str) -> None:
        self._status, self._error = status, error[:_LONGEST_ERROR]
        self._is_bad_request = status in _BAD_REQUEST

    @property
    def is_of_stream_options(self) -> bool:
        return self._is_bad_request and ("stream_options" in self._error or "include_usage" in self._error)

    @property
    def asks_for_the_newer_limit(self) -> bool:
        """OpenAI's reasoning models refuse `max_tokens`."""
        return self._is_bad_request and "max_completion_tokens' instead" in self._error

    @property
    def is_of_a_limit_above_the_models(self) -> bool:
        names_it = self._is_bad_request and _NAMES_THE_OUTPUT.search(self._error) and _TOO_HIGH.search(self._error)
        return bool(names_it) and not _ABOVE_THE_QUOTA.search(self._error)

    @property
    def models_most_output(self) -> int | None:
        match = _MODELS_MOST.search(self._error)
        return int(match[1]) if match else None

    def output_within_quota(self, output: int) -> int | None:
        """For a request that allowed `output` tokens: a limit that leaves half of the quota for others."""
        match = _ABOVE_THE_QUOTA.search(self._error) if self._status in (413, 429) else None
        room = int(match["quota"]) - max(int(match["asked"]) - output, 0) if match else 0
        return min(max(room // 2, LEAST_OUTPUT), room, output) if room > 0 else None
