import httpx
import pytest


@pytest.mark.parametrize("parameter", ["charset=utf-16", "charset=hex", "name*=unknown''%ff"])
def test_the_content_type_does_not_change_how_a_request_is_read(cluster, apis, parameter):
    server, headers = cluster.servers[0], {"Content-Type": f"application/json; {parameter}"}
    with server.client(apis[0].key) as http:
        assert http.post("/runs", content=b'{"workflow": "core/review"}', headers=headers).status_code == 201
        assert http.get("/runs?status=running", headers=headers).json() == http.get("/runs?status=running").json()
    assert httpx.get(f"{server.url}/nothing?q=1", headers=headers).status_code == 404
