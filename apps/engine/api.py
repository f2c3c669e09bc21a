from rest_framework.response import Response

from apps.core.api.json import read_body
from apps.engine.commands import Command, Operation
from apps.engine.dispatch import submit
from apps.workspaces.api import ApiView


class CommandView(ApiView):
    def send(self, operation: Operation, target: str | None = None) -> Response:
        body = read_body(self.request, operation.body)
        answer = submit(self.unconfirmed_access, Command(operation, body, target))
        return Response(answer.body, answer.status)
