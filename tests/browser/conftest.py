import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

APP = Path(__file__).parents[2] / "examples" / "chat" / "app.py"

expect.set_options(timeout=20_000)


@contextmanager
def running(database, *options):
    command = [sys.executable, APP, "--port", "0", "--db", database, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            yield url
        finally:
            server.terminate()


@pytest.fixture
def serve(tmp_path):
    """Runs the example by its command line, always on the same database."""
    return partial(running, tmp_path / "chat.db")


@pytest.fixture(scope="module")  # Playwright's event loop must end before any async test starts
def chromium():
    path = shutil.which("chromium")
    assert path, "these tests need Debian's chromium package"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@pytest.fixture
def tab(chromium):
    """A blank tab. A script error or a dialog in it fails the test."""
    page = chromium.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def page(serve, tab):
    """The example, open on an empty topic."""
    with serve() as url:
        tab.goto(url)
        expect(tab.locator("#badge summary")).to_have_text("0 / 128,000")
        yield tab
