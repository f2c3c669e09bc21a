from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, JsonResponse
from django.urls import path

from apps.ui.amounts import read_amount


@login_required
def amount(request: HttpRequest) -> JsonResponse:
    """What an amount field will make of the text so far, so that the browser needs no parser of its own."""
    try:
        return JsonResponse({"understood": True, "text": f"= {read_amount(request.GET.get('text', '')):,}"})
    except ValueError as error:
        return JsonResponse({"understood": False, "text": str(error)})


urlpatterns = [path("amount/", amount, name="amount")]
