from apps.workspaces.models import Workspace
from tests.api import Api
from tests.policies.calls import publish, refund, refund_request, refunds, report


def seed(api, mark):
    agent = Api.of(Workspace.objects.get(slug=mark), "Services", name=f"{mark}-agent")
    publish(api, refunds(name=mark), mark)
    report(agent, refund(agent, 1, mark))
    refund(agent, 1, f"{mark} " * 5000, id=f"{mark}-open")
    refund(agent, 1, mark, id=f"{mark}-stuck")
    refund(agent, 60_000, mark, id=f"{mark}-large", managed=True)
    api.post(f"/decisions/{refund(agent, 1, mark)['id']}/resolution", outcome="failure", reason=mark)
    policy = f"/policies/{mark}"

    def on_decision(name, step, **body):
        return {f"decisions/<id:id>/{step}": [("POST", f"/decisions/{mark}-{name}/{step}", body)]}

    return {
        "decisions": [("GET", "/decisions", None), ("POST", "/decisions", refund_request(1))],
        "decisions/<id:id>": [("GET", f"/decisions/{mark}-open", None)],
        **on_decision("open", "outcome", outcome="success"),
        **on_decision("stuck", "resolution", outcome="failure", reason="Never sent"),
        **on_decision("large", "approval", approve=True),
        **on_decision("large", "claim", claim_id="secret"),
        **on_decision("large", "execution", claim_id="secret", outcome="success"),
        "policies": [("GET", "/policies", None)],
        "policies/<id:slug>/publish": [("POST", f"{policy}/publish", None)],
        "policies/<id:slug>/test": [("POST", f"{policy}/test", refund_request(1))],
        "policies/<id:slug>/versions": [("GET", f"{policy}/versions", None)],
        "policies/<id:slug>/discard": [("POST", f"{policy}/discard", None)],
        "policies/<id:slug>/versions/<int:number>/restore": [("POST", f"{policy}/versions/1/restore", None)],
        "policies/<id:slug>/counters/<id:name>": [("GET", f"{policy}/counters/refunded", None)],
        "policies/<id:slug>": [("GET", policy, None), ("DELETE", policy, None), ("PUT", policy, refunds())],
    }
