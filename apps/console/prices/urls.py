from django.urls import path

from apps.console.prices import lists, views

urlpatterns = [
    path("limits/prices/", lists.Prices.as_view(), name="prices"),
    path("limits/prices/new/", views.AddPrice.as_view(), name="add_price"),
    path("limits/prices/fallback/", views.EditFallbackRate.as_view(), name="edit_fallback_rate"),
    path("limits/prices/<int:price_id>/", views.EditPrice.as_view(), name="edit_price"),
    path("limits/prices/<int:price_id>/remove/", views.RemovePrice.as_view(), name="remove_price"),
]
