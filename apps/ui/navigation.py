"""The sidebar and the tabs. An app adds its own items from its `urls` module."""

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
    # Lowest first. In the sidebar, each hundred is a group.
    order: int
    icon: str = ""
    # Shown to whoever holds any of these anywhere; with none, to everyone.
    permissions: Sequence[Permission] = ()
    # A number beside the label. It is asked for on every page, so it must be cheap.
    count: Callable[[Access], int] | None = None
    # Holding the permission on a project is not enough.
    workspace_wide: bool = False

    def is_for(self, access: Access) -> bool:
        holds = access.has if self.workspace_wide else access.has_anywhere
        return not self.permissions or any(holds(permission) for permission in self.permissions)


class Menu:
    def __init__(self) -> None:
        self._items: dict[str, Item] = {}

    def add(self, item: Item) -> None:
        self._items[item.url_name] = item

    def links(self, access: Access, url_of: Callable[[str], str]) -> list[Link]:
        return [
            Link(item.label, url_of(item.url_name), item.icon, item.count(access) if item.count else 0, group)
            for item in sorted(self._items.values(), key=lambda item: item.order)
            if item.is_for(access)
            for group in [item.order // 100]
        ]


sidebar = Menu()
settings_tabs = Menu()


def marking_current(links: Sequence[Link], path: str) -> list[Link]:
    """The current link is the one with the longest URL that begins the path."""
    current = max((link.url for link in links if path.startswith(link.url)), key=len, default=None)
    return [replace(link, current=link.url == current) for link in links]
