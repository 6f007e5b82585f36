"""Real Chromium, which can resolve no name and so reaches only loopback addresses."""

import contextlib
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from tests.support.shared import program

AXE = Path("/var/cache/mailguard-ci/axe-core/node_modules/axe-core/axe.min.js")


@contextlib.contextmanager
def chromium(*arguments):
    options = webdriver.ChromeOptions()
    options.binary_location = str(program("chromium"))
    for argument in (
        "--headless=new",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--hide-scrollbars",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *arguments,
    ):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, Service(str(program("chromedriver")))) as browser:
        yield browser


def emulate(browser, width=1280, height=900, scheme="light"):
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def assert_accessible(browser):
    """Fail on whatever axe-core finds serious or critical in the open page. Frames hold mail, not ours."""
    if not AXE.exists():
        pytest.skip("axe-core is not installed; .ci/run does that")
    # Buttons are faint while they are disarmed.
    browser.execute_script("document.getAnimations().forEach((animation) => animation.finish())")
    browser.execute_script(AXE.read_text())
    found = browser.execute_script("return axe.run({iframes: false, resultTypes: ['violations']})")
    serious = [
        f"{violation['id']}: {node['html'][:200]}\n{node['failureSummary']}"
        for violation in found["violations"]
        for node in violation["nodes"]
        if node["impact"] in ("serious", "critical")
    ]
    assert not serious, "\n".join([browser.current_url, *serious])
