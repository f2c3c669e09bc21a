"""A workspace with one of everything, in which every name is long and holds markup."""

from apps.limits.models import Increase
from apps.runs.models import Run, RunStatus
from tests.api import Api
from tests.console.world import address, fill, pages
from tests.factories import WorkspaceFactory
from tests.people import member

WORD = "customer-success-emea"
LONG_NAME = "Customer Success Engineering EMEA Internationalisation_and_localisation_platform"


class Sample:
    def __init__(self):
        self.workspace = WorkspaceFactory(slug="acme")
        self.arguments = arguments = fill(self.workspace, WORD, LONG_NAME)
        self.api = Api.of(self.workspace)
        self.admin = member(self.workspace, email="admin@example.com")
        self.colleague = member(self.workspace, email="colleague@example.com")
        self.api.report({"id": arguments["run_id"]}, 7, f"{WORD}-estimate", estimated=True)
        self.api.limit(25_000_000_000, subject=f"{arguments['project']}/{arguments['workflow']}", period="month")
        arguments |= {
            ("void_report", "report_id"): f"{WORD}-estimate",
            ("stop_run", "run_id"): Run.objects.filter(status=RunStatus.ON_HOLD).earliest("pk").external_id,
            ("end_increase", "increase_id"): Increase.objects.get(status=Increase.Status.GRANTED).pk,
        }

    def url(self, name):
        return address(name, dict(pages())[name], self.arguments)
