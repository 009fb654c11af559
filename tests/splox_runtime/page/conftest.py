import pytest

from splox.machine import current
from splox.platform._settings import load_settings
from tests.splox_runtime.page.browsing import watched
from tests.splox_runtime.platform.harness import running
from tests.support.browser import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def platform(tmp_path_factory):
    environ = {"SPLOX_HOME": str(home := tmp_path_factory.mktemp("home")), "OPENAI_API_KEY": "unused"}
    (home / "platform.yaml").write_text("models: [openai:large, openai:small]\n")
    with running(load_settings(current().replace(home=home, environ=environ))) as platform:
        yield platform


@pytest.fixture
def ada(platform):
    return platform.person()


@pytest.fixture
def page(browser):
    with watched(browser) as page:
        yield page
