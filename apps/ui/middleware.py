from csp.middleware import CSPMiddleware, PolicyParts
from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.utils.deprecation import MiddlewareMixin

from apps.ui.forms import beside_the_button


class ContentSecurityPolicy(CSPMiddleware):
    def get_policy_parts(
        self, request: HttpRequest, response: HttpResponseBase, report_only: bool = False
    ) -> PolicyParts:
        parts = super().get_policy_parts(request, response, report_only)
        if request.path_info.startswith("/admin/") and not report_only:
            parts.update = settings.ADMIN_CONTENT_SECURITY_ADDITIONS
        return parts


class BoundedForms(MiddlewareMixin):
    """Holds forms to their bounds, before anything else reads them. Django's own refusal would not say why."""

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        try:
            if int(request.META.get("CONTENT_LENGTH") or 0) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
                raise RequestDataTooBig
            _ = request.POST
        except RequestDataTooBig:
            return _refused(f"A form holds at most {settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 2**20} MiB.")
        except TooManyFieldsSent:
            return _refused(f"A form holds at most {settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} fields.")
        except TooManyFilesSent:
            return _refused("Runcap takes no files.")
        return None


def _refused(reason: str) -> HttpResponse:
    return HttpResponse(f"{reason} Nothing was changed.\n", "text/plain; charset=utf-8", 413)


class HtmxRedirects(MiddlewareMixin):
    """The browser would follow a redirect unseen, and htmx would put a whole page inside this one."""

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if "HX-Request" not in request.headers or not isinstance(response, HttpResponseRedirect):
            return response
        if request.method == "POST" and response.url == redirect_to_login(request.get_full_path()).url:
            return beside_the_button("You have been signed out.", 401)  # leaving would lose what was typed
        response.status_code, response["HX-Redirect"] = 204, response.url
        del response["Location"]
        return response
