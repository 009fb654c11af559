import html
import random

import pytest

from tests.splox_runtime.page.browsing import MARKUP, watched

RENDER = """async (texts) => {
    const [{ markdown }, { h }] = await Promise.all([import("/page/markdown.js"), import("/page/dom.js")]);
    return texts.map((text) => {
        const box = h("div", markdown(text));
        for (const control of box.querySelectorAll("button")) control.remove();
        for (const a of box.querySelectorAll("a")) ["title", "target", "rel"].map((name) => a.removeAttribute(name));
        return box.innerHTML;
    });
}"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def render(browser, platform):
    with watched(browser) as page:
        page.goto(platform.url)
        yield lambda *texts: page.evaluate(RENDER, texts)


def code(text):
    return f'<div class="code"><pre><code>{text}</code></pre></div>'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Title\r\none\r\ntwo\n\n---", "<h2>Title</h2><p>one\ntwo</p><hr>"),
        ("**a *b* c** _d_ ~~e~~", "<p><strong>a <em>b</em> c</strong> <em>d</em> <s>e</s></p>"),
        ("crm__find_all, setup.py, 2 * 3 * 4, \\*a\\*", "<p>crm__find_all, setup.py, 2 * 3 * 4, *a*</p>"),
        ("`**a**` ``b`c``", "<p><code>**a**</code> <code>b`c</code></p>"),
        ("````\n```\n<b>\n```\n````", code("```\n&lt;b&gt;\n```")),
        ("So:\n```\nstill coming", "<p>So:</p>" + code("still coming")),
        ("3. a\n   - b\n\n4. c", '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol>'),
        ("> a\n> b", "<blockquote><p>a\nb</p></blockquote>"),
        (
            "| a | b |\n|--|:-:|\n| 1 \\| 2 | |",
            '<div class="table"><table><thead><tr><th>a</th><th data-align="center">b</th></tr></thead>'
            '<tbody><tr><td>1 | 2</td><td data-align="center"></td></tr></tbody></table></div>',
        ),
        (
            "[**a**](https://a.example/) **b *c*** __d__\n\n* * *",
            '<p><a href="https://a.example/"><strong>a</strong></a> <strong>b <em>c</em></strong> '
            "<strong>d</strong></p><hr>",
        ),
        ("[a][1]\n\n[1]: https://a.example/", '<p><a href="https://a.example/">a</a></p>'),
        (
            "- [x] a\n\t- [ ] b\n- \\[x] c",
            '<ul><li><p><input type="checkbox" checked="" disabled="">a</p><ul><li><p>'
            '<input type="checkbox" disabled="">b</p></li></ul></li><li><p>[x] c</p></li></ul>',
        ),
        (
            "```py title\nif '<b>'\n```",
            code('<span><span data-token="keyword">if</span> <span data-token="string">\'&lt;b&gt;\'</span></span>'),
        ),
        ("```diff\n-a\n+b\n```", code("<del>-a\n</del><ins>+b\n</ins>")),
        ("```constructor\na\n```", code("a")),
        ("(https://a.example/x_y_z).", '<p>(<a href="https://a.example/x_y_z">https://a.example/x_y_z</a>).</p>'),
        ("![chart](https://a.example/c_(1).png)", '<p><a href="https://a.example/c_(1).png">chart</a></p>'),
        ("[a](JavaScript:alert(1)) [b](/v1/me)", "<p>[a](JavaScript:alert(1)) [b](/v1/me)</p>"),
        (MARKUP, f"<p>{html.escape(MARKUP, quote=False)}</p>"),
    ],
)
def test_what_models_write(render, text, expected):
    assert render(text) == [expected]


def test_what_is_nested_past_the_limit_stays_text(render):
    drawn = render(*(f"{mark * depth}a" for mark, most in (("- ", 24), ("> ", 49)) for depth in (most, most + 1)))
    assert [each.startswith("<p>") for each in drawn] == [False, True, False, True]


def test_no_word_is_lost_among_any_marks(render):
    marks = ["*", "**", "_", "`", "~~", "[", "]", "> ", "- ", "1. ", "# ", "|", "|-|", "\\", "\n", "\n\n", "  ", "word"]
    chance = random.Random(1)
    texts = ["".join(chance.choices(marks, k=30)) for _ in range(300)]
    for text, rendered in zip(texts, render(*texts), strict=True):
        if "```" not in text and "~~~" not in text:  # a fence's own line names a language, which is not shown
            assert rendered.count("word") == text.count("word"), text


@pytest.mark.parametrize("mark", ["[", "[a](", "[a]: ", "**a ", " _a", "`", "> ", "- ", " ", "~"])
def test_a_text_of_the_largest_size_in_marks_that_never_close(render, mark):
    assert "end" in render(mark * (999_000 // len(mark)) + "`\nend")[0]
