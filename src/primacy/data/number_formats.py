"""Write a number as a spreadsheet shows it under a format such as 0%, 00000 or $#,##0.00 (ECMA-376, 18.8.31)."""

import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

from primacy.data.rows import cell_text

# A token's groups are text to be written as it is, and a sign that has a meaning. Colours and padding have neither.
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|(\[[<>=][^\]]*\])|\[[^\]]*\]|[_*].|(General|E[+-]|.)', re.I)
_CONDITION = re.compile(r"\[([<>=]+)(-?[\d.]+)\]")
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "<>": operator.ne}
_PLACES = ("0", "#", "?")
_Tokens = list[tuple[str, str]]  # each is a sign, or else text


def formatted(number: float, code: str) -> str | None:
    """None where the format leaves the number as it is."""
    if code.casefold() in ("general", "@"):
        return None
    sections: list[_Tokens] = [[]]
    for quoted, escaped, currency, condition, sign in _TOKEN.findall(code):
        if sign == ";":
            sections.append([])
        else:
            sections[-1].append((condition or sign.upper(), quoted or escaped or currency))
    tokens, minus = _section(number, sections[:3])
    shown = " ".join(_write(abs(Decimal(f"{number:.15g}")), tokens).split())
    return "-" + shown if minus and re.search("[1-9]", shown) else shown


def _section(number: float, sections: list[_Tokens]) -> tuple[_Tokens, bool]:
    """The part of the format that applies, and whether a minus goes before it."""
    conditions = [_CONDITION.search("".join(sign for sign, _ in tokens)) for tokens in sections]
    if any(conditions):
        for tokens, test in zip(sections, conditions, strict=True):
            if test is None or _TESTS[test[1]](number, float(test[2])):
                return [token for token in tokens if not token[0].startswith("[")], number < 0
    elif number < 0 and len(sections) > 1:
        return sections[1], False
    elif number == 0 and len(sections) > 2:
        return sections[2], False
    return sections[0], number < 0


def _write(number: Decimal, tokens: _Tokens) -> str:
    signs = [sign for sign, _ in tokens]
    number *= 100 ** signs.count("%")
    if not any(sign in _PLACES for sign in signs):
        return "".join(cell_text(float(number)) if sign in ("GENERAL", "@") else sign or text for sign, text in tokens)
    if "/" in signs:
        return _fraction(number, "".join(sign or text for sign, text in tokens))
    for mark in ("E+", "E-"):
        if mark in signs:
            at = signs.index(mark)
            places = _count_places(tokens[: signs.index(".") if "." in signs else at]) or 1
            power = Decimal(f"{number:.{_count_places(tokens[:at]) - 1}e}").adjusted() if number else 0
            power -= power % places
            sign = "-" if power < 0 else mark[1].strip("-")
            return f"{_digits(number.scaleb(-power), tokens[:at])}E{sign}{_whole(str(abs(power)), tokens[at + 1 :])}"
    return _digits(number, tokens)


def _count_places(tokens: _Tokens) -> int:
    return sum(sign in _PLACES for sign, _ in tokens)


def _digits(number: Decimal, tokens: _Tokens) -> str:
    signs = [sign for sign, _ in tokens]
    point = signs.index(".") if "." in signs else len(tokens)
    shape = "".join(sign or " " for sign in signs)
    number /= 1000 ** sum(len(run) for run in re.findall(r"(?<=[0#?]),++(?![0#?])", shape))
    step = Decimal(1).scaleb(-_count_places(tokens[point:]))
    whole, _, decimals = f"{number.quantize(step, ROUND_HALF_UP, Context(prec=999)):f}".partition(".")
    whole = whole.lstrip("0")
    if re.search(r"[0#?],[0#?]", shape):
        whole = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", whole.zfill(signs[:point].count("0")))
    digits = iter(decimals.rstrip("0"))
    after = (
        next(digits, sign.strip("#?")) if sign in _PLACES else sign.strip(",") or text for sign, text in tokens[point:]
    )
    return _whole(whole, tokens[:point]) + "".join(after)


def _whole(digits: str, tokens: _Tokens) -> str:
    """The places fill from the right, and the first takes all that are left."""
    written, left = "", _count_places(tokens)
    for sign, text in reversed(tokens):
        if sign in _PLACES:
            left -= 1
            taken = digits[-1:] if left else digits
            digits, written = digits.removesuffix(taken), (taken or sign.strip("#?")) + written
        else:
            written = (sign.strip(",") or text) + written
    return written + digits


def _fraction(number: Decimal, code: str) -> str:
    match = re.search(r"([0#?]+ +)?[0#?]+ */ *([1-9]\d*|[0#?]+)", code)
    if match is None:
        return cell_text(float(number))
    whole = int(number) if match[1] else 0
    if match[2].isdecimal() and int(match[2]):
        above, below = int((number - whole) * int(match[2]) + Decimal("0.5")), int(match[2])
    else:
        above, below = Fraction(number - whole).limit_denominator(10 ** len(match[2]) - 1).as_integer_ratio()
    if match[1] and above % below == 0:
        written = str(whole + above // below)
    else:
        written = f"{whole or ''} {above}/{below}".strip()
    return code[: match.start()] + written + code[match.end() :]
