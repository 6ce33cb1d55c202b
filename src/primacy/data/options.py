"""A row's options: the shapes that they come in, the letters that they carry, and those that point at others."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from primacy.data.fields import look_up, text_of, tidy_text, unpack
from primacy.data.rows import MAX_OPTIONS, NUMBERED, SCORE_NAMES, WRONG_ANSWER, cell_text, column_key, find_column
from primacy.errors import InputError

# ruff: noqa: RUF001 (other scripts are meant)

_TEXT_FIELDS = ("text", "content", "answer", "option", "choice", "response")
_SCORE = re.compile(r"1(\.0*)?|0(\.\d*)?")


class RowOptions(NamedTuple):
    texts: tuple[str, ...]
    keys: tuple[str, ...] = ()  # what the data calls each one: its own label, or its column
    right: tuple[int, ...] | None = None  # those that are marked as right, where the options say so themselves
    written: tuple[str, ...] = ()  # the texts with their own letters, where those were dropped


class _Members(NamedTuple):
    values: list[Any]
    labels: Sequence[Any] = ()
    scores: Sequence[Any] = ()


def read_options(values: Mapping[str, Any], columns: Sequence[str], at: str, *, keep_empty: int = 0) -> RowOptions:
    """Options from several columns or from one that holds lists. Empty ones at the end go, but for `keep_empty`."""
    members = _from_columns(values, columns) if len(columns) > 1 else _from_list(values, columns[0], at)
    check_count(len(members.values), at)
    what = f"{at}: an option in {','.join(columns)[:60]!r}"
    texts = [text_of(member, what) for member in members.values]
    while len(texts) > keep_empty and not texts[-1]:
        texts.pop()
    keys = tuple(text_of(label, f"{at}: an option's label") for label in members.labels[: len(texts)])
    return RowOptions(tuple(texts), keys, best_of(members.scores[: len(texts)]) if members.scores else None)


def best_of(scores: Sequence[Any]) -> tuple[int, ...]:
    """The places of the highest score, unless that is 0."""
    numbers = [float(score) for score in scores]
    top = max(numbers, default=0)
    return tuple(place for place, number in enumerate(numbers) if number == top > 0)


def are_scores(values: Any) -> bool:
    """Whether this is a list of truth values, or of numbers from 0 to 1."""
    if not isinstance(values, list) or not values:
        return False
    return all(isinstance(value, bool) or _SCORE.fullmatch(cell_text(value)) for value in values)


def _from_columns(values: Mapping[str, Any], columns: Sequence[str]) -> _Members:
    """A column may hold several, as `incorrect_answers` does."""
    members, labels = [], []
    for column in columns:
        value = look_up(values, column)
        if (key := column_key(column)).endswith("s") and WRONG_ANSWER.fullmatch(key):
            value = unpack(value)
        held = value if isinstance(value, list) else [value]
        members += held
        labels += [column] * len(held)
    return _Members(members, [] if any(column.isdecimal() for column in columns) else labels)


def _from_list(values: Mapping[str, Any], path: str, at: str) -> _Members:
    value = unpack(look_up(values, path))
    if isinstance(value, str) and "|" in value:
        return _Members([tidy_text(part) for part in value.split("|", MAX_OPTIONS)])
    if value is None or value == "":
        return _Members([])
    if isinstance(value, str) and (lettered := split_lettered(value)):
        return _Members(lettered)
    if not isinstance(value, list | dict):
        raise InputError(
            f'{at}: {path!r} should hold a list of options, such as ["yes", "no"] or yes|no, but holds {value!r:.60}. '
            "If each option has its own column, name them all: --options A,B,C."
        )
    members = _members(value, path)
    if not members.labels and "." in path:
        # choices.text leaves out the labels beside it, which the gold column may use.
        beside = _members(unpack(look_up(values, path.rpartition(".")[0])), path)
        return beside if beside.values == members.values else members
    return members


def _members(value: Any, path: str) -> _Members:
    if isinstance(value, dict):
        return _from_object(value, path)
    if not isinstance(value, list):
        return _Members([])
    if value and all(isinstance(member, dict) and find_column(member, *_TEXT_FIELDS) for member in value):
        labels = [_pick(member, "label", "key") for member in value]
        usable = None not in labels and len(set(map(str, labels))) == len(labels)
        scores = [_pick(member, "correct", "is_correct") for member in value]
        texts = [_pick(member, *_TEXT_FIELDS) for member in value]
        return _Members(texts, labels if usable else (), scores if are_scores(scores) else ())
    return _Members(value)


def _from_object(value: dict[str, Any], path: str) -> _Members:
    """From {text: [], label: []}, {choices: [], labels: [1, 0]}, {text: score} or {label: text}."""
    if isinstance(texts := _pick(value, "text", "choices"), list):
        labels, scores = _pick(value, "label", "key"), _pick(value, "labels", "scores")
        return _Members(
            texts,
            labels if isinstance(labels, list) and len(labels) == len(texts) else (),
            scores if are_scores(scores) and len(scores) == len(texts) else (),
        )
    # Arrow gives every row's object the keys of all the rows.
    filled = {key: score for key, score in value.items() if score is not None}
    are_labels = all(len(key.strip("().")) == 1 or NUMBERED.fullmatch(column_key(key)) for key in value)
    if are_scores(list(filled.values())) and (find_column([path], *SCORE_NAMES) or not are_labels):
        return _Members(list(filled), (), list(filled.values()))
    keys = sorted(value, key=lambda key: (len(key), key))  # the labels give the order
    return _Members([value[key] for key in keys], keys)


def _pick(fields: dict[str, Any], *names: str) -> Any:
    key = find_column(fields, *names)
    return None if key is None else fields[key]


def check_count(count: int, at: str, *, noun: str = "option") -> None:
    if count > MAX_OPTIONS:
        raise InputError(f"{at}: there are over {MAX_OPTIONS:,} {noun}s, which is the limit. Check the columns chosen.")


def check_options(options: Sequence[str], at: str, *, noun: str = "option") -> None:
    """Refuse options that a reply could not tell apart."""
    check_count(len(options), at, noun=noun)
    seen: dict[str, int] = {}
    for number, option in enumerate(options, 1):
        if not option:
            raise InputError(f"{at}: {noun} {number} is empty. Fill it in or remove it.")
        if option in seen:
            raise InputError(f"{at}: {noun}s {seen[option]} and {number} are both {option[:60]!r}. Remove one.")
        seen[option] = number


# Drop the letters that options carry, as in `(A) red`, which would contradict their slots once shuffled.

_LEADING_MARK = re.compile(
    r"(?P<open>[(\[\uff08]?)(?P<mark>[A-Za-z]|\d{1,2})"
    r"(?P<close> ?[)\]\uff09]\.?|[.:](?!\S)|(?<!\d)[.:]|[\uff0e\uff1a\u3001](?!(?<=\d.)\d)| -(?= ))\s*"
)
_HEADING = re.compile(r"(?:^|(?<=\s))(?:(?:answer )?choices|options):?\Z", re.IGNORECASE)
_IN_TEXT = r"(?:\(?[A-Za-z]\)|[A-Z]\.|choice:)"
_LETTERS = 26


def without_marks(options: Sequence[str]) -> tuple[tuple[str, ...], bool] | None:
    """The options less marks that count up from A or 1, and whether those can be nothing else.

    `A. Smith` and `B. Jones` can be names, and only the other rows tell.
    """
    matches = [match for option in options if (match := _LEADING_MARK.match(option)) and match.end() < len(option)]
    if len(matches) < max(2, len(options)) or len({(match["open"], match["close"]) for match in matches}) > 1:
        return None
    places = range(len(options))
    series = [[chr(ord(first) + at) for at in places] for first in "Aa"] + [[str(at + 1) for at in places]]
    if [match["mark"] for match in matches] not in series:
        return None
    texts = tuple(match.string[match.end() :] for match in matches)
    if all(_LEADING_MARK.match(text + " ") and len(text) < 4 for text in texts):  # "(a) (c)" is a pair of statements
        return None
    return texts, len(options) > 3 or matches[0]["close"].strip()[0] in ")]\uff09"


def split_lettered(cell: str) -> list[str]:
    """The options of a cell such as `a) red, b) green`, with their letters; none if it is no such list."""
    first = _LEADING_MARK.match(cell)
    if not first or first["mark"] not in ("A", "a"):
        return []
    options, start = [], 0
    for place in range(1, _LETTERS):
        mark = re.escape(first["open"] + chr(ord(first["mark"]) + place) + first["close"])
        if not (following := re.compile(rf"(?: ?[,;]\s?|\s){mark}").search(cell, start + 1)):
            break
        options.append(cell[start : following.start()].strip())
        start = following.end() - len(first["open"] + "A" + first["close"])
    return [*options, cell[start:]] if options else []


def split_question(text: str) -> tuple[str, list[str]]:
    """A question, and the options that its last lines list: with letters, or with dashes under a heading."""
    lines = [line.strip() for line in text.rsplit("\n", _LETTERS)]
    for count in range(2, len(lines)):
        listed = lines[-count:]
        if without_marks(listed) and not listed[0].lstrip("([")[0].isdecimal():
            return _less_heading(text.rsplit("\n", count)[0]), listed
        if _HEADING.fullmatch(lines[-count - 1]) and all(line.startswith("- ") for line in listed):
            return _less_heading(text.rsplit("\n", count)[0]), [line[2:].strip() for line in listed]
    return text, []


def without_list(text: str, options: Sequence[str]) -> str:
    """A question less its own copy of the options, which would stay in one order while the others move."""
    if len(options) > _LETTERS or not all(option and option in text for option in options):
        return text
    either = "|".join(map(re.escape, sorted(options, key=len, reverse=True)))
    listed = re.search(rf"(?<!\S)(?=\S)(?>\s*+{_IN_TEXT}\s*+(?:{either})[,;]?(?!\w)){{{len(options)}}}", text)
    if listed is None or not all(option in listed[0] for option in options):
        return text
    return f"{_less_heading(text[: listed.start()])}\n{text[listed.end() :].lstrip()}".strip()


def _less_heading(text: str) -> str:
    text = text.rstrip()
    heading = _HEADING.search(text, max(0, len(text) - 20))
    is_heading = heading and (text.endswith(":") or text[: heading.start()].endswith("\n"))
    return text[: heading.start()].rstrip() if heading and is_heading else text


# Tell the options that point at others by their place, so that shuffling would change what they mean.

_SOME = r"(?:all|none|both|any|neither|either|each|some|one|two|three)"
_ELSEWHERE = re.compile(
    rf"\b{_SOME} (?:of )?(?:the |these )?(?:(?:options|answers|choices|statements) )?(?:listed |given |mentioned )?"
    r"(?:above|below|preceding|foregoing|previous)(?=\s*(?:$|[.,;:)]|(?:is|are|were|was|appl\w+|can|options?|answers?"
    r"|choices?|statements?|reasons?)\b))"
    r"|\b(?:all|none|both|any|neither|either) of the above\b"
    r"|\b(?:above|previous|preceding|first|last) (?:two |three )?(?:options|answers|choices)\b"
    r"|^(?:same as |see )(?:above|below)\W*$",
    re.IGNORECASE,
)
_MARK = r"\(?\b(?:[a-z]|\d)\b\)?"
_LISTED = re.compile(
    r"(?:(?P<lead>both|neither|either|all of|none of) |only |same as )?(?P<noun>(?:options?|answers?|choices?) )?"
    rf"(?P<marks>{_MARK}(?:(?:,? and |,? n?or | ?& ?|, ?| ){_MARK}){{0,25}})"
    r"(?:,? (?:only|both|above|but not [a-z]|(?:are|is) (?:both |all )?(?:correct|true|right|false|wrong|incorrect)))?"
    r"\.?",
    re.IGNORECASE,
)
# "All of the above" and "none of the above". Each is an option's start, since "above" alone also means "more than".
_TRANSLATED = (
    r"(?:以上|上述|前述|以上皆)(?:[各几幾两兩三四]?[个個种種项項者]|[选選][项項]|答案|[说說]法|描述|[叙敘]述)*(?:都|均|皆|全|所有)",
    r"(?:所有|全部)(?:以上|上述)|(?:上記|上述|以上)の?(?:すべて|全て|いずれ|どれ|どちら|全部|両方)",
    r"위(?:의)? (?:(?:보기|항목|내용|답|것)\S* )?(?:중 )?(?:모두|모든|전부|어느|어떤|없|정답 없)",
    r"(?:tod[ao]s|ningun[ao]|nenhuma?|amb[ao]s) (?:de |d?[ao]s |l[ao]s )*"
    r"(?:(?:resp\w+|op[cç]\w+|alternativas|afirma\w+) )?(?:anteriores|acima|de arriba)",
    r"(?:todo|nada de) lo anterior",
    r"(?:tou(?:te)?s|tout|aucune?) (?:les |des |de |ces |ce |qui )*"
    r"(?:(?:réponses|options|choix|propositions|éléments) )?(?:ci-dessus|précède|précédent)",
    r"(?:tutt[eio]|nessun[ao]|entramb[ei]) (?:le |i |delle |dei |quanto |quelle )*(?:(?:risposte|opzioni) )?"
    r"(?:precedenti|sopra)",
    r"(?:alle|alles|keine[rs]?|nichts|beide) (?:der |von |den |dem |die )*"
    r"(?:oben ?(?:genannt|aufgeführt|stehend|erwähnt)|obig|vorgenannt|vorherigen Antworten)",
    r"(?:alle|al het|geen) (?:van )?(?:de |het )?bovenstaande|(?:alla|allt|inge[nt]) (?:av )?(?:de |det )?ovan",
    r"(?:вс[её]|ничего|ни од\w+|усе|жод\w+) (?:из |з )?(?:(?:варианты|ответы) )?(?:выше|вище)\w",
    r"(?:wszystkie|żadn\w+) (?:z )?(?:odpowiedzi )?powyższ|yukarıdakilerin (?:hepsi|tümü|hiçbiri)",
    r"(?:όλα|κανένα) (?:από )?τα παραπάνω|(?:tất cả|cả|không có) [^.]{0,25}(?:án|ý|câu|điều) trên",
    r"(?:semua|tidak ada) (?:(?:jawaban|pilihan|yang) )?di atas|(?:उपरोक्त|उपर्युक्त) (?:सभी|में से कोई)",
    r"(?:كل|جميع|لا شيء) م?ما (?:سبق|ذكر)|(?:همه|هیچ ?\u200c?کدام از) موارد (?:بالا|فوق)|כל הנ.ל|ถูกทุกข้อ",
)
_ABOVE = re.compile(rf"\W{{0,3}}(?:{'|'.join(_TRANSLATED)})", re.IGNORECASE)
_AND = r" (?:y|e|et|und|en|и|ve|o|ou|oder) | ?[和与與及或と와과] ?"
_LETTERS_JOINED = re.compile(rf"(?:[A-Z] ?[,、] ?)*[A-Z](?:{_AND})[A-Z](?:\.|都[对對是]|[均都]正[确確])?")


def refers_to_above(option: str) -> bool:
    """Whether an option says "all of the above" or the like, in English or in one of the commoner languages."""
    option = " ".join(option.split())
    return bool(_ELSEWHERE.search(option) or _ABOVE.match(option))


def refers_by_position(option: str, count: int) -> bool:
    """Whether an option, one of `count`, does that or names others by their letters or numbers."""
    if refers_to_above(option):
        return True
    option = " ".join(option.split())
    if _LETTERS_JOINED.fullmatch(option):
        return all(ord(mark) - ord("A") < count for mark in re.findall("[A-Z]", option))
    match = _LISTED.fullmatch(option)
    if match is None:
        return False
    marks = re.findall(r"\b\w\b", match["marks"].lower())
    if not all(0 < (int(mark) if mark.isdecimal() else ord(mark) - ord("a") + 1) <= count for mark in marks):
        return False  # "x and y"
    if len(marks) == 1:  # "Option B" is often just a name
        return option.lower().startswith("same as")
    if any(mark.isdecimal() for mark in marks):  # "2 and 3" is usually arithmetic
        return bool(match["lead"] or match["noun"])
    # "B, A, C" alone is usually a sequence to be put in order.
    return bool(match["lead"] or match["noun"] or re.search(r"and|or|&", match["marks"], re.IGNORECASE))
