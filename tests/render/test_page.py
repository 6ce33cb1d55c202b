import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from report_runs import listed, simulate
from rich.console import Console

from primacy.experiments.audit import examples, wording
from primacy.experiments.audit.page import audit_page
from primacy.experiments.audit.summary import summarise
from primacy.render.html import render_card, render_pages
from primacy.render.terminal import print_page
from primacy.render.text import plain

MARKUP = '<img src=x onerror="f()">[red]{{ 7*7 }}[/b]:smile:'
UNPRINTABLE = "\x1b[2J\x00\ud800\u202e"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def render_page(run, summary):
    return render_pages(audit_page(run, summary))["report.html"]


def card(run, summary):
    return render_card(audit_page(run, summary))


def printed(run, summary, encoding="utf-8", width=80):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    print_page(audit_page(run, summary), Console(file=stream, width=width, force_terminal=False))
    stream.seek(0)
    return stream.read()


def hostile(payload, **settings):
    """A run with the payload, tagged with its place, in every field that a user fills."""
    run = simulate(
        2,
        labels=(f"L0{payload}", f"L1{payload}"),
        text=f"text{payload}",
        reply=f"reply{payload}",
        unread=0.2,
        model={"name": f"model{payload}"},
        versions={f"lib{payload}": f"version{payload}"},
        **{name: name + payload for name in ("data", "credit", "template", "example_prompt")},
        **settings,
    )
    remarks = {"warnings": [f"warning{payload}"], "notes": [f"note{payload}"], "skipped": {f"reason{payload}": 3}}
    return run, summarise(run).model_copy(update=remarks)


def test_markup_stays_text_on_the_page():
    page = Page("".join(render_pages(audit_page(*hostile(MARKUP))).values()))
    assert "img" not in page.tags
    places = "L0 L1 text reply model lib version data credit template example_prompt warning note reason"
    assert [place for place in places.split() if place + MARKUP not in page.text] == []


def test_markup_in_a_candidates_name_stays_text_everywhere():
    run, summary = hostile(MARKUP, judge=True, shipped=True, candidates=(f"A{MARKUP}", f"B{MARKUP}"))
    for html in (render_page(run, summary), card(run, summary)):
        assert "img" not in Page(html).tags and f'{MARKUP}" wins' in Page(html).text
    text = " ".join(printed(run, summary).split())
    assert all(place + MARKUP in text for place in ("warning", "note", "reason", "model", "data"))
    assert f'{MARKUP}" wins' in text


def test_control_characters_are_spelt_out():
    run, summary = hostile("")
    run = replace(run, config=run.config.model_copy(update={"data": UNPRINTABLE}))
    for shown in (render_page(run, summary), card(run, summary), printed(run, summary)):
        assert rb"\x1b[2J\x00\ud800\u202e" in shown.encode()
        assert not set("\x1b\x00\u202e") & set(shown)


def test_plain_keeps_ordinary_text():
    assert plain("naïve 猫 👩‍💻\n\tC:\\new") == "naïve 猫 👩‍💻\n\tC:\\new"
    assert plain("a\rb\x9b\x07") == r"a\rb\x9b\x07"


def test_an_ascii_terminal_gets_warnings_first_within_80_columns():
    run, summary = hostile("猫é " * 40, judge=True, shipped=True, repeats=2, candidates=("猫 " * 90, "x " * 90))
    text = printed(run, summary, "ascii")
    assert "".join(text.split()).startswith(r"Warning:warning\u732b\xe9")
    assert max(map(len, text.splitlines())) <= 80


def test_the_page_refers_to_nothing_outside_itself():
    run = simulate(20)
    html = render_page(run, summarise(run))
    page = Page(html)
    assert "svg" in page.tags and not page.tags & {"script", "link", "img", "image", "iframe", "object"}
    assert not page.attributes & {"src", "xlink:href"} and set(re.findall('href="(.*?)"', html)) == {"examples.html"}
    assert not re.search(r"url\(|@import|https?:", re.sub(r'xmlns(:\w+)?="[^"]*"', "", html))
    assert "default-src 'none'" in html


def test_the_figures_shown_are_the_summarys():
    run = simulate(9, 200, unread=0.05, repeats=2, shipped=True)
    summary = summarise(run)
    counts = summary.counts
    expected = [
        ("First third (fair: 33.3%)", summary.thirds.first, f"{counts.choices} choices"),
        ("Last third (fair: 33.3%)", summary.thirds.last, f"{counts.choices} choices"),
        ("Changes its answer", summary.flip_rate, f"{counts.paired_items} items"),
        ("Noise between repeats", summary.repeat_flip_rate, f"{counts.repeated_items} items"),
        ("Accuracy", summary.accuracy, f"{counts.graded} trials"),
        ("Right in every order", summary.accuracy_every_order, f"{counts.complete_items} items"),
        ("Right answer in the middle third", summary.accuracy_by_gold_third.middle, ""),
        ("Accuracy as shipped", summary.shipped.accuracy, f"{summary.shipped.items} items"),
    ]
    for text in (Page(render_page(run, summary)).text, " ".join(printed(run, summary, width=200).split())):
        assert wording.headline(summary) in text
        text = re.sub(r"\(([^()]+ to [^()]+)\)", r"\1", text)
        assert f"{summary.spem.value:.4f} {summary.spem.low:.4f} to {summary.spem.high:.4f}" in text
        assert f"{summary.statuses['unparsed']} of 1,000" in text
        for label, figure, sample in expected:
            assert f"{label} {figure.value:.1%} {figure.low:.1%} to {figure.high:.1%} {sample}" in text


def test_only_a_change_between_orders_is_a_flip():
    forward, back = (0, 1, 2), (2, 1, 0)
    run = listed(
        [
            *[("steady", forward, 0), ("steady", back, 0)],
            *[("noisy", forward, 0), ("noisy", forward, 1)],
            *[("failed", forward, 0), ("failed", back, "unparsed")],
            *[("first", forward, 0), ("first", back, 2)],
            *[("tied", back, 0), ("tied", forward, "tie")],
        ],
        gold=2,
    )
    flipped, total = examples.flipped_items(run)
    assert total == 2
    assert {item: [answer[:2] for answer in example.answers] for item, example in flipped.items()} == {
        "first": [("a", "slot 1"), ("c \u2713", "slot 1")],
        "tied": [("a", "slot 3"), ("a tie", "")],
    }


def test_examples_are_capped_and_shortened():
    run = simulate(2, 300, text="start " + "x" * 50_000 + " end")
    summary = summarise(run)
    text = Page(render_pages(audit_page(run, summary))["examples.html"]).text
    assert f"12 of {round(summary.flip_rate.value * 300)}," in text
    assert len(re.findall(r"start x+ \[\.\.\.\] x+ end", text)) == 12 and "x" * 400 not in text


@pytest.mark.parametrize(
    "run",
    [
        listed([]),
        listed([("1", (0, 1, 2), 1)]),
        listed([("1", (0, 1), "error"), ("1", (1, 0), "refused")], judge=True),
        listed([("1", (0, 1), "tie"), ("1", (1, 0), "tie")], gold="tie", judge=True, ties_offered=True),
        listed([("1", (0, 1), 0), ("1", (1, 0), 1), ("2", (0, 1, 2), 0), ("2", (2, 1, 0), 0)], gold=0),
        simulate(150, 2, orders=1),
        simulate(3, 5, pull=0, judge=True),
    ],
    ids=["empty", "one trial", "all failed", "all tied", "mixed lengths", "more slots than trials", "perfect"],
)
def test_a_degenerate_run_still_gets_its_headline(run):
    summary = summarise(run)
    pages = [Page(render(run, summary)).text for render in (render_page, card)]
    for text in (*pages, " ".join(printed(run, summary).split())):
        assert wording.headline(summary) in text
        assert not re.search(r"\b(nan|NaN|undefined|None(?! did))\b", text)


@pytest.mark.parametrize("width", [30, 50, 80])
def test_no_word_is_split_in_a_narrow_terminal(width):
    names = ("an-extraordinarily-long-name-of-a-candidate", "another candidate with a long name")
    run = simulate(2, judge=True, candidates=names, shipped=True, notes=("See /a/very/long/path/" + "x" * 90,))
    narrow, wide = (set(printed(run, summarise(run), width=columns).split()) for columns in (width, 500))
    assert narrow == wide and f"{names[0]}," in narrow


def test_the_terminal_leads_with_what_happened_and_what_to_do():
    run = simulate(6)
    text = printed(run, summarise(run))
    places = [text.index(part) for part in ("The model is biased", "primacy fix", "Choices by slot", "SPEM")]
    assert places == sorted(places) and places[0] == 0
