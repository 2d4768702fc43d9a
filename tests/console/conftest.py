import pytest
from playwright.sync_api import expect

from tests.console.console_node import ConsoleNode
from tests.console.console_page import DEVICES, ConsolePage
from tests.support.browser import TIMEOUT_MILLISECONDS, launch_chromium


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop on this thread, so a wider scope would break `asyncio.run`."""
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def device():
    """A key of DEVICES. `on_each_device` overrides it."""
    return "desktop"


@pytest.fixture
def open_console(browser, device):
    """Opens a console in a new browser context.

    The test fails on an uncaught exception, a native dialog, or a request to another origin.
    """
    contexts, errors = [], []

    def open_page(client, fragment="", credentials=None, init_script=None, **options):
        context = browser.new_context(**DEVICES[device] | options)
        contexts.append(context)
        context.set_default_timeout(TIMEOUT_MILLISECONDS)
        if init_script:
            context.add_init_script(init_script)
        page = context.new_page()

        def check_request(request):
            if client.url not in request.url and not request.url.startswith("data:"):
                errors.append(request.url)

        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: (errors.append(dialog.type), dialog.dismiss()))
        page.on("request", check_request)
        page.goto(client.url + fragment)
        console = ConsolePage(page, is_phone=device == "phone")
        if credentials:
            console.log_in(*credentials)
        if credentials is not False:
            expect(page.locator("#node")).not_to_be_empty()
        return console

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def start_node(tmp_path):
    """Starts a ConsoleNode with the given arguments."""
    nodes = []

    def start(**arguments):
        nodes.append(node := ConsoleNode(tmp_path / f"node-{len(nodes)}", **arguments))
        node.start()
        return node

    yield start
    for node in nodes:
        node.stop()
