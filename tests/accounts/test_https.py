"""Runcap behind a real nginx that provides TLS."""

import re
import ssl
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from tests.accounts.steps import NEW_PASSWORD
from tests.harness import free_port
from tests.processes import eventually, is_listening
from tests.tools import require_programs

pytestmark = pytest.mark.sqlite

NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  ssl_certificate certificate.pem; ssl_certificate_key key.pem;
  server {{
    listen 127.0.0.1:{https} ssl; listen 127.0.0.1:{http};
    location / {{ proxy_pass {runcap}; {headers} }}
  }}
}}
"""
FORWARDING = "proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Proto $scheme;"


@contextmanager
def nginx(folder, **values):
    (folder / "nginx.conf").write_text(NGINX.format(**values))
    with subprocess.Popen(["nginx", "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: is_listening(values["http"]))
            yield
        finally:
            process.terminate()


def test_the_deployment_check_is_clean(installation):
    installation.environment["RUNCAP_URL"] = "https://runcap.example.com"
    assert "no issues (2 silenced)" in installation.output("check", "--deploy", "--fail-level", "DEBUG")


def test_it_works_behind_a_proxy_whether_or_not_that_forwards_headers(installation, tmp_path):
    require_programs("nginx", "openssl")
    make_certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=runcap -days 1"
    make_certificate += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    subprocess.run(make_certificate.split(), cwd=tmp_path, check=True, capture_output=True)
    trust = ssl.create_default_context(cafile=tmp_path / "certificate.pem")
    https, http = free_port(), free_port()
    url = installation.environment["RUNCAP_URL"] = f"https://127.0.0.1:{https}"
    key = {"Authorization": f"Bearer {installation.new_workspace('--admin', 'admin@example.com', slug='acme')}"}
    server = installation.serve("--workers", "1", "--no-jobs")

    def visitor():
        return httpx.Client(base_url=url, verify=trust, trust_env=False, follow_redirects=True, timeout=60)

    for headers in ("", FORWARDING):
        with nginx(tmp_path, https=https, http=http, runcap=server.url, headers=headers), visitor() as web:
            page = web.get(installation.output("password", "admin@example.com").strip())
            form = dict.fromkeys(["password1", "password2"], NEW_PASSWORD)
            form["csrfmiddlewaretoken"] = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
            page = web.post(page.url, data=form, headers={"Origin": url})
            assert (page.status_code, page.url) == (200, f"{url}/w/acme/")
            assert page.headers["Strict-Transport-Security"] == "max-age=31536000"
            assert {cookie.name for cookie in web.cookies.jar if cookie.secure} >= {"sessionid", "csrftoken"}
            assert web.get("/api/v1/audit?page_size=1", headers=key).json()["next"].startswith(url)
            if headers:
                assert web.get(f"http://127.0.0.1:{http}/w/acme/runs/").url == f"{url}/w/acme/runs/"

    # A load balancer asks over plain HTTP, by address.
    for path in ("/healthz", "/readyz", "/api/v1/workspace"):
        headers = key | {"Host": "10.0.0.7:8000", "X-Forwarded-Proto": "http"}
        assert httpx.get(server.url + path, headers=headers, trust_env=False).status_code == 200
