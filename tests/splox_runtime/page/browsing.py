"""A page of the platform in the browser."""

from contextlib import contextmanager

from playwright.sync_api import expect

MARKUP = "</pre><script>document.title='run'</script><img src=x onerror=alert(1)>"

expect.set_options(timeout=30_000)


@contextmanager
def watched(browser, **options):
    """A page in a fresh profile, on which no script may fail and nothing may break the content security policy."""
    with browser.new_context(**{"reduced_motion": "reduce", **options}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        yield page
    assert faults == []


def visit(page, person, place=""):
    page.goto(f"{person.base_url}/healthz")  # a page that is polling would notice the new session, and leave its place
    keep_session(page, person)
    page.goto(f"{person.base_url}/#/{place}")


def keep_session(page, person):
    session = person.ok("POST", "/v1/session", {"token": person.token})
    page.evaluate("token => localStorage.setItem('session:/', token)", session["token"])


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def send(page, prompt):
    page.get_by_label("Message").fill(prompt)
    page.keyboard.press("Enter")
