"""Reads a page's forms as a browser would, to send them back."""

from collections import defaultdict
from html.parser import HTMLParser

from tests.console.world import text_of


class _Forms(HTMLParser):
    def __init__(self):
        super().__init__()
        self.forms, self._values, self._open = [], defaultdict(list), None

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        name, value = attributes.get("name"), attributes.get("value") or ""
        if tag == "form":
            self._values = defaultdict(list)
            if attributes.get("method") == "post" and not attributes.get("action", "").endswith("/logout/"):
                self.forms.append((attributes.get("action"), self._values))
        elif tag in ("select", "textarea"):
            self._open = tag, name
        elif tag == "option" and ("selected" in attributes or not self._values[self._open[1]]):
            self._values[self._open[1]] = [value]
        elif tag == "input" and name and "disabled" not in attributes:
            if attributes.get("type") not in ("checkbox", "radio"):
                self._values[name].append(value)
            elif "checked" in attributes:
                self._values[name].append(value or "on")

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self._values[self._open[1]] = [data.removeprefix("\n")]

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None


def forms_in(response):
    """The action and values of each form that changes something."""
    parser = _Forms()
    parser.feed(text_of(response))
    return [(action, dict(values)) for action, values in parser.forms]


def send(client, response, changes=None):
    """Sends the page's first form, with these values typed into it."""
    action, values = forms_in(response)[0]
    return client.post(action or response.wsgi_request.get_full_path(), values | (changes or {}))


def submit(client, url, **changes):
    """A prefixed field is written with __ for its dash, as in new1__maximum."""
    return send(client, client.get(url), {name.replace("__", "-"): value for name, value in changes.items()})
