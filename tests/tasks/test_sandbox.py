"""The budget refuses what runs away, and leaves Jinja as it is for all else."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment

from primacy.data.items import Item
from primacy.errors import InputError
from primacy.tasks import sandbox
from primacy.tasks.templates import Prompter

ITEM = Item(id="7", text="a b\n\tc " * 200, options=("x", "y"))
HUGE = 2_000_000_000


def rendered(template):
    return Prompter(template)(ITEM, (0, 1)).text


def doubled(start, step):
    return f"{{% set n = namespace(a={start}) %}}{{% for i in range(99) %}}{{% set n.a = {step} %}}{{% endfor %}}"


@pytest.mark.parametrize(
    "template",
    [
        *(
            "{{ " + expression.replace("HUGE", str(HUGE)) + " }}"
            for expression in (
                "'x' * HUGE",
                "HUGE * options",
                "9 ** HUGE",
                "text | center(HUGE)",
                "text | indent(width=HUGE)",
                "text.ljust(HUGE)",
                "text.expandtabs(HUGE)",
                "options | map('center', HUGE) | list",
                "options | batch(HUGE, 0) | list",
                "options | tojson(HUGE)",
                "1.5 | round(HUGE, 'ceil')",
                "'%HUGEs' % text",
                "'%*s' | format(HUGE, text)",
                "'{:>HUGE}'.format(text)",
                "'{0:{1}}'.format(text, HUGE)",
                "('{0}' * 9999).format(text * 99)",
                "(text * 99).replace('', text * 99)",
                "range(99999) | join(text * 99)",
                "(text * 99).join(range(9999) | map('string'))",
            )
        ),
        doubled("text", "n.a ~ n.a"),
        doubled("text", "n.a + n.a"),
        doubled("text * 99", "[n.a, n.a]"),
        doubled("text * 99", "{1: n.a, 2: n.a}"),
        doubled("3", "n.a * n.a"),
        "{% set all %}{% for i in range(99999) %}" + "x" * 30_000 + "{% endfor %}{% endset %}",
        f"{{% filter center({HUGE}) %}}x{{% endfilter %}}",
    ],
    ids=lambda template: template[-60:],
)
def test_what_would_fill_the_memory_is_refused_first(template):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="item 7: it makes over 20,000,000 characters"):
            rendered(template)
        assert tracemalloc.get_traced_memory()[1] < 1e8
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "template",
    [
        "{% for a in range(100000) %}{% for b in range(100000) %}{% endfor %}{% endfor %}",
        "{% for a in text %}{% for b in text %}{% for c in text %}{% for d in text if false %}" + "{% endfor %}" * 4,
        "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
        "{% for a in text recursive %}{% if loop.depth < 9 %}{{ loop(text) }}{% endif %}{% endfor %}",
    ],
)
def test_what_would_never_end_is_stopped_on_any_thread(template, monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_SECONDS", 0.02)
    with ThreadPoolExecutor(1) as pool, pytest.raises(InputError, match="item 7: it ran for over"):
        pool.submit(rendered, template).result()


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% for a in options %}" * 25 + "{% endfor %}" * 25, "nested too deeply"),
        ("{% if text %}" * 200 + "{% endif %}" * 200, "nested too deeply"),
        ("{{ " + "(" * 500 + "1" + ")" * 500 + " }}", "nested too deeply"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("{{ text }}" * 7000, "over 20,000 names and signs"),
        ("{{ " + "9" * 5000 + " }}", "too many digits"),
    ],
    ids=range(6),
)
def test_what_is_too_deep_or_too_long_is_explained(template, cause):
    with pytest.raises(InputError, match=cause):
        rendered(template)


@pytest.mark.parametrize(
    "template",
    [
        "{% for o in options if o != 'y' %}{{ loop.index }}/{{ loop.length }} {{ o }}{% else %}none{% endfor %}",
        "{% for a, b in {'k': 1, 'l': (2, 3)} | dictsort %}{% set c, d = a, b %}{{ c ~ d }}{% endfor %}",
        "{% for o in options %}{% endfor %}{{ options[::-1] + [1] }} {{ 2 ** 10 * 3 % 7 }} {{ '-' * 9 }} {{ 2 ** -1 }}",
        "{{ '5551234567: %5s %d' % ('a', 10 ** 12) }} {{ '{:>4}{n}'.format(1, n=10 ** 12) }} {{ '%s' | format(1) }}",
        "{{ text | truncate(10 ** 9) | replace('a', 'bb') | indent(2) | wordwrap(60) | center(80) }}",
        "{{ options | map('upper') | select('ne', 'X') | join(', ') }} {{ '; '.join(options | reverse) }}",
        "{{ options | batch(3, '') | list | tojson(2) }} {{ 1e12 | round(2) }} {{ options | sort(reverse=true) }}",
        "{% macro m(x) %}<{{ x }}{{ caller() }}>{% endmacro %}{% call m(1) %}in{% endcall %} {{ no | default('d') }}",
        "{% set s | upper %}a{{ options[0] }}{% endset %}{{ s }}{% filter title %}b{% endfilter %}{{ no is defined }}",
        "{% autoescape true %}<b>{{ '<' ~ options[0] }}{{ ('<i>%s' | safe) % '<' }}{% endautoescape %}",
        "{% raw %}{{{% endraw %}",
        "{% for o in options %}{{ o.center(5, '*') }}{{ loop.cycle('a', 'b') }}{% endfor %}",
    ],
)
def test_an_ordinary_template_renders_as_jinja_alone_would(template):
    plain = ImmutableSandboxedEnvironment().from_string(template)
    assert rendered(template) == plain.render(text=ITEM.text, options=list(ITEM.options))


def test_each_prompt_has_a_budget_of_its_own():
    prompter = Prompter("{{ 'x' * 20000000 }}")
    assert [len(prompter(ITEM, (0, 1)).text) for _ in range(4)] == [sandbox.MAX_PROMPT] * 4
