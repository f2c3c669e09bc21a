"""The sidebar and the tabs. `apps.console.menus` lists their items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


@dataclass(frozen=True)
class Link:
    label: str
    url: str
    icon: str = ""
    count: int = 0
    group: int = 0
    current: bool = False


@dataclass(frozen=True)
class Item:
    label: str
    url_name: str
    icon: str = ""
    # Shown to whoever holds any of these anywhere; with none, to everyone.
    permissions: Sequence[Permission] = ()
    # A number beside the label. It is asked for on every page, so it must be cheap.
    count: Callable[[Access], int] | None = None
    # Holding the permission on a project is not enough.
    workspace_wide: bool = False
    group: int = 0  # the sidebar sets each group apart

    def is_for(self, access: Access) -> bool:
        holds = access.has if self.workspace_wide else access.has_anywhere
        return not self.permissions or any(holds(permission) for permission in self.permissions)


def links_to(items: Sequence[Item], access: Access, url_of: Callable[[str], str]) -> list[Link]:
    return [
        Link(item.label, url_of(item.url_name), item.icon, item.count(access) if item.count else 0, item.group)
        for item in items
        if item.is_for(access)
    ]


sidebar: list[Item] = []


def marking_current(links: Sequence[Link], path: str) -> list[Link]:
    """The current link is the one with the longest URL that begins the path."""
    current = max((link.url for link in links if path.startswith(link.url)), key=len, default=None)
    return [replace(link, current=link.url == current) for link in links]
