from apps.limits.increases.selectors import count_awaiting
from apps.ui.navigation import Item, Menu
from apps.workspaces.permissions import Permission

limit_tabs = Menu()
limit_tabs.add(Item("Limits", "limits", 10))
limit_tabs.add(Item("Increases", "increases", 20, count=count_awaiting))
limit_tabs.add(Item("Prices", "prices", 30, permissions=[Permission.LIMIT_READ]))
