LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}

_OVERFLOWING = """selector => [...document.querySelectorAll(selector)]
    .filter(element => element.scrollWidth > element.clientWidth && element.clientWidth > 1)
    .map(element => `${element.scrollWidth - element.clientWidth} px: ${element.localName}.${element.className}`
        + ` ${element.innerText.slice(0, 60)}`)"""


def overflowing(page, selector="html, dialog, .card:not(dialog form), .notice, .gauge, .table"):
    """The elements whose content is wider than they are."""
    return page.evaluate(_OVERFLOWING, selector)
