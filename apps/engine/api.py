from typing import Self

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from apps.core.api.json import JSONRenderer, read_body
from apps.core.deferred import DeferredResponse
from apps.engine.commands import Answer, Command, Operation
from apps.engine.dispatch import Submission, only_answer
from apps.workspaces.api import ApiView

_renderer = JSONRenderer()


class CommandView(ApiView):
    """Its `post` runs on the server's event loop, so it reads the database only after `defer_to_thread`."""

    # Whether a small body is always quick to decode. If not, `post` runs in a thread.
    is_quick = True

    def send(self, operation: Operation, target: str | None = None) -> DeferredResponse:
        command = Command(operation, read_body(self.request, operation.body), target)
        submission = Submission(self.unconfirmed_access, [command])
        return self.defer(submission, lambda results: self.respond(only_answer(results)))

    def respond(self, answer: Answer) -> HttpResponse | DeferredResponse:
        # There is one format, so the answer need not wait to be told it.
        return HttpResponse(_renderer.render(answer.body), _renderer.media_type, answer.status)

    @classmethod
    def on_one(cls, operation: Operation, operation_id: str, description: str, answer: type) -> type[Self]:
        """The view that sends this operation to the run or decision in its URL."""

        @extend_schema(operation_id, description=description, request=operation.body, responses=answer)
        def post(self: Self, request: Request, id: str) -> DeferredResponse:
            return self.send(operation, id)

        return type(cls.__name__, (cls,), {"post": post})
