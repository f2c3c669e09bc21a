"""Paging and filters, which every list of the API shares."""

from tests.policies.calls import publish, refund_request


def test_the_pages_of_a_list_add_up_to_the_list(api):
    publish(api)
    for number in range(3):
        api.workflow(f"p{number}/review")
        api.limit(10, subject=f"p{number}")
        api.report(api.start(), 1, None, f"unknown-{2 - number}")
        api.create("/decisions", **refund_request(1, f"c{number}"))
    for path in (
        *("/projects?", "/models?", "/unmatched-models?", "/limits?", "/limits?kind=tokens&", "/audit?"),
        *("/runs?", "/runs?status=running&", "/decisions?", "/decisions?policy=refunds&"),
        "/policies/refunds/counters/refunded?",
    ):
        page = api.get(f"{path}page_size=2")
        assert page["next"], path
        rows = page["results"]
        while page["next"]:
            page = api.get(page["next"].partition("/api/v1")[2])
            assert page["results"], path
            rows += page["results"]
        assert rows == api.results(f"{path}page_size=1000"), path


def test_a_bad_filter_is_refused_in_the_words_of_a_bad_field(api):
    for query, code, detail in [
        ("/runs?status=100%25s", "invalid_choice", '"100%s" is not a valid choice.'),
        ("/runs?project=%20", "blank", "This field may not be blank."),
        ("/decisions?exceeded=maybe", "invalid", "Must be a valid boolean."),
        ("/increases?limit_id=0", "min_value", "Ensure this value is greater than or equal to 1."),
        ("/audit?entity_id=1.5", "invalid", "A valid integer is required."),
        ("/limits?kind=cost&kind=cost", "invalid", "Give this parameter once."),
        ("/projects?ordering=name", "unknown_field", "There is no such field."),
    ]:
        attr = query.partition("?")[2].partition("=")[0]
        assert api.refused(400, "GET", query) == {"code": code, "detail": detail, "attr": attr}


def test_only_the_list_takes_the_lists_parameters(api):
    limit = f"/limits/{api.limit(10)['id']}"
    for method, path in (("GET", limit), ("DELETE", limit), ("POST", "/limits"), ("POST", "/runs")):
        for name in ("status", "page_size"):
            assert api.refused(400, method, f"{path}?{name}=")["attr"] == name


def test_the_schema_has_each_lists_parameters_and_no_pattern_of_what_is_forbidden(client):
    schema = client.get("/api/v1/schema").json()
    increases = schema["paths"]["/api/v1/increases"]["get"]
    assert {each["name"] for each in increases["parameters"]} == {"cursor", "page_size", "limit_id", "status"}
    assert "pattern" not in schema["components"]["schemas"]["LimitRequest"]["properties"]["name"]


def test_the_schema_gives_a_filters_longest_value(api, client):
    paths = client.get("/api/v1/schema").json()["paths"]
    for path, name in (("/limits", "search"), ("/decisions", "attribute")):
        (parameter,) = (each for each in paths[f"/api/v1{path}"]["get"]["parameters"] if each["name"] == name)
        longest = "x" * parameter["schema"]["maxLength"]
        assert api.results(f"{path}?{name}={longest}") == []
        assert api.refused(400, "GET", f"{path}?{name}={longest}x")["code"] == "max_length"
