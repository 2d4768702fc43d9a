"""The console in a browser page, operated by mouse on a desktop and by touch on a phone."""

import pytest
from playwright.sync_api import expect

DEVICES = {
    "desktop": {"viewport": {"width": 1366, "height": 768}},
    "phone": {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True},
}
on_each_device = pytest.mark.parametrize("device", DEVICES)

_IS_TOPMOST = """element => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}"""


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def is_topmost(locator):
    """Whether the element is in the viewport, and neither covered nor inert."""
    return locator.evaluate(_IS_TOPMOST)


class ConsolePage:
    def __init__(self, page, is_phone):
        self.page = page
        self.is_phone = is_phone
        self.dialog = page.get_by_role("dialog").last
        self.summary = page.locator("#summary")
        self.toast = page.locator("#toast")
        self.alerts = page.locator("#alerts")
        self.view = page.locator("#view")

    def get_button(self, name, container=None):
        return (container or self.page).get_by_role("button", name=name, exact=True)

    def activate(self, locator):
        locator.tap() if self.is_phone else locator.click()

    def press_button(self, name, container=None):
        self.activate(self.get_button(name, container))

    def press_at(self, x, y):
        self.page.touchscreen.tap(x, y) if self.is_phone else self.page.mouse.click(x, y)

    def confirm(self, label, expected_title):
        expect(self.dialog.get_by_role("heading")).to_have_text(expected_title)
        dialog = self.page.get_by_role("dialog", name=expected_title)
        self.press_button(label, dialog)
        expect(dialog).to_be_hidden()

    def navigate(self, name):
        """A desktop has no page of alerts, because it always shows them."""
        if self.is_phone or name != "Alerts":
            self.activate(self.page.get_by_role("navigation").get_by_role("link", name=name))

    def log_in(self, user, password):
        self.page.get_by_label("User").fill(user)
        self.page.get_by_label("Password").fill(password)
        self.press_button("Log in")

    def assert_fits_viewport(self):
        """Asserts that nothing scrolls horizontally."""
        overflowing = self.page.evaluate(
            """() => [...document.querySelectorAll("html, #view, #alert-panel, .backdrop")]
                .filter((element) => element.scrollWidth > element.clientWidth)
                .map((element) => element.id || element.tagName)"""
        )
        assert not overflowing
