from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, JsonResponse
from django.urls import path

from apps.core import money
from apps.ui.amounts import read_amount
from apps.ui.money import read_money


@login_required
def amount(request: HttpRequest, dollars: bool = False) -> JsonResponse:
    """What an amount field will make of the text so far, so that the browser needs no parser of its own."""
    text = request.GET.get("text", "")
    try:
        written = money.show_exact(read_money(text)) if dollars else f"{read_amount(text):,}"
        return JsonResponse({"understood": True, "text": "" if dollars and written == text else f"= {written}"})
    except ValueError as error:
        return JsonResponse({"understood": False, "text": str(error)})


urlpatterns = [
    path("amount/", amount, name="amount"),
    path("amount/dollars/", amount, {"dollars": True}, name="dollars"),
]
