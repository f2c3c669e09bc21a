from typing import Any, Self

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from apps.core.api.json import JSONRenderer, read_body
from apps.engine.commands import Command, Operation
from apps.engine.dispatch import submit
from apps.workspaces.api import ApiView

_renderer = JSONRenderer()


class CommandView(ApiView):
    def send(self, operation: Operation, target: str | None = None) -> HttpResponse:
        body = read_body(self.request, operation.body)
        answer = submit(self.unconfirmed_access, Command(operation, body, target))
        # There is one format, so the answer need not wait to be told it.
        return HttpResponse(_renderer.render(self.completed(answer.body)), _renderer.media_type, answer.status)

    def completed(self, answer: Any) -> Any:
        """Adds what is better read after the lock has been given up."""
        return answer

    @classmethod
    def on_one(cls, operation: Operation, operation_id: str, description: str, answer: type) -> type[Self]:
        """The view that sends this operation to the run or decision in its URL."""

        @extend_schema(operation_id, description=description, request=operation.body, responses=answer)
        def post(self: Self, request: Request, id: str) -> HttpResponse:
            return self.send(operation, id)

        return type(cls.__name__, (cls,), {"post": post})
