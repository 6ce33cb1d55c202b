"""Where a reply names the options, and the wording that makes a mention an answer."""

import unicodedata
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import regex

from primacy.tasks.prompt import Prompt

# Find where a reply names the options, whatever its case, quotes, markup or script.
# Nothing here looks at the order in which the options were shown. The longest name wins, so `refund status` is never
# also `refund`.

TIE = -1
"""Stands where an option's number would, for a tie."""

LONGEST_NAME = 1000  # characters; a longer option is found by its letter, or as the whole reply

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # a character is a word
_BOX_TAG = r"(?:final_)?(?:answer|verdict|winner|choice|label|result|decision)>"
_WORD = regex.compile(
    rf"(?iV1)(?P<box>\\boxed\b|\[\[|\[result\]|<{_BOX_TAG}|<\|begin_of_box\|>)"
    rf"|(?P<end>\}}|\]\]|</{_BOX_TAG}|<\|end_of_box\|>)"
    r"|(?P<markup>\\(?:text|math)(?:bf|rm)?\b|</?(?:b|i|s|em|strong|code|response|output)>|<end_of_turn>"
    r"|<\|\w{1,30}\|>|(?<=\w)-)"
    r"|(?:[a-z]\.){2,9}(?![a-z])|-?\d++\.\d++|(?:-(?=\d))?"
    rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]++|\n|[^\s*_`$\\\"'()\[\]{{\p{{Pi}}\p{{Pf}}\u201e\u300c-\u3011\uff08\uff09]"
)
_SAME = {"\n": "¶", "\u3002": ".", "\u0964": ".", "...": ".", "\u3001": ",", "\u2013": "-", "\u2014": "-"}
_STOPS = frozenset({*".!?,;:¶-", "<end>"})
_JOINS = ("_", "\\_", "-", "'", "\u2019")

CANDIDATES = ("response", "assistant", "output", "candidate", "model")
NOUNS = (*CANDIDATES, "option", "choice", "letter", "number", "label", "answer")
# `A` is an article too, and `I` a pronoun. So that neither is treated unlike `B`, no letter or number names an option
# where the sentence runs on from it, unless by a word that follows only names. The same goes for these labels.
_EVERYDAY = frozenset({"a", "i", "an", "the", "is", "be", "it", "no", "not", "none", "or", "and", "so", "answer"})
_RUNS_ON = regex.compile(
    r"(?i) +(?!(?:is|isn|fits|wins|seems|appears|gives|provides|because|since|as|or|and|but|vs|over|than|if|which|given"
    r"|based|due|here|in|for|with|to|porque|weil)\b)[\p{Latin}\d]"
)


class Word(NamedTuple):
    key: str  # without case or variant forms; a punctuation mark, a line break and a box's edges are words too
    start: int
    end: int


class Mention(NamedTuple):
    option: int | None  # None where the words fit several options equally
    by: Literal["mark", "text", "both"]  # its letter or number, its text, or the two together as in `B. refund`
    start: int  # where it is in the reply


def split(text: str) -> list[Word]:
    words = []
    for match in _WORD.finditer(text):
        if match.lastgroup != "markup":
            key = f"<{match.lastgroup}>" if match.lastgroup else unicodedata.normalize("NFKC", match[0]).casefold()
            words.append(Word(_SAME.get(key, key).replace(" ", ""), *match.span()))
    return words


@lru_cache(maxsize=8)
def _trie(names: frozenset[str]) -> dict[str | None, Any]:
    """From word to word. Under None are the names that end there."""
    root: dict[str | None, Any] = {}
    for name in names:
        keys = [word.key for word in split(name.strip())] if len(name) <= LONGEST_NAME else []
        while keys and keys[-1] in _STOPS:
            keys.pop()
        node = root
        for key in keys:
            node = node.setdefault(key, {})
        node.setdefault(None, []).append(name)
    return root


class Names:
    """What a prompt's options may be called."""

    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self._marks = {} if prompt.kind == "text" else {mark: option for option, mark in enumerate(prompt.answers)}
        ties = [] if prompt.tie is None else [(prompt.tie, TIE), ("tie", TIE)]
        if self._marks and prompt.tie:
            self._marks[prompt.tie] = TIE
        texts = [(text.strip(), n) for n, text in enumerate(prompt.options if self._marks else prompt.answers)]
        # Where two names are alike, the lower rank has it: what was asked for comes first.
        self._options: dict[str, tuple[int, int | None]] = {}
        for rank, names in enumerate((self._marks.items(), texts, ties, self._by_judges())):
            for name, option in names:
                if (known := self._options.setdefault(name, (rank, option)))[0] == rank and known[1] != option:
                    self._options[name] = rank, None

    def _by_judges(self) -> list[tuple[str, int]]:
        """A judge keeps to the names that it was trained on: `Response 1` for A, or `Assistant A` for 1."""
        if len(self.prompt.answers) != 2:
            return []
        others = {"A": ("1", "first"), "B": ("2", "second"), "1": ("A", "first"), "2": ("B", "second")}
        return [
            (name, self._marks[mark])
            for mark, (other, ordinal) in others.items()
            if self._marks.get(mark, TIE) != TIE
            for noun in CANDIDATES
            for name in (f"{noun} {other}", f"{ordinal} {noun}")
        ]

    def exactly(self, text: str) -> int | None:
        """The option whose name is the whole text, letter for letter."""
        text = text.strip()
        return self._marks.get(text.upper(), self._options.get(text, (0, None))[1])

    def could_grow(self, text: str, option: int) -> bool:
        """Whether more text could turn this into the name of another option."""
        if not (start := _letters(text)):
            return False
        names = self._marks if self._marks and len(start) == 1 else self._options  # a lone letter starts no text
        others = (_letters(name) for name in names if self._options[name][1] != option and self._options[name][0] < 2)
        return any(name != start and name.startswith(start) for name in others)

    def find(self, text: str) -> list[str | Mention]:
        """The text's words, with a mention in place of those that name an option."""
        words = split(text)
        found: list[str | Mention] = []
        first = 0
        while first < len(words):
            node, after, names = self._root, first + 1, None
            for index in range(first, len(words)):
                if (node := node.get(words[index].key)) is None:
                    break
                if None in node:
                    after, names = index + 1, node[None]
            mention = names and self._mention(text, words, first, after, names)
            if mention:
                self._add(found, mention)
                if text.startswith(" (", words[after - 1].end):
                    found.append("-")  # an aside ends the name, as a dash would
            else:
                found.extend(word.key for word in words[first:after])
            first = after
        return found

    def _add(self, found: list[str | Mention], mention: Mention) -> None:
        """`B. refund`, `B refund` and `refund (B)` are one mention."""
        back = 2 if found and found[-1] in (".", ":", ",", "-", "<end>") else 1
        last = found[-back] if len(found) >= back else None
        if isinstance(last, Mention) and last.option == mention.option and {last.by, mention.by} == {"mark", "text"}:
            found[-back:] = [Mention(last.option, "both", last.start if last.by == "mark" else mention.start)]
        elif isinstance(last, str) and back == 1 and self._marks.get(last.upper(), TIE) == mention.option != TIE:
            found[-1] = mention._replace(by="both")
        else:
            found.append(mention)

    @cached_property
    def _root(self) -> Any:
        return _trie(frozenset(self._options))

    def _mention(self, text: str, words: list[Word], first: int, after: int, names: list[str]) -> Mention | None:
        start, end = words[first].start, words[after - 1].end
        rank = min(self._options[name][0] for name in names)
        before = words[first - 1] if first else Word("", 0, 0)
        behind = words[after] if after < len(words) else Word("", end, end)
        named = before.key in NOUNS
        if before.key.isalnum() and text[before.end : start] in _JOINS and not named:
            return None  # `non-refund` is not `refund`, but `option_B` is `B`
        if behind.key.isalnum() and text[end : behind.start] in _JOINS:
            return None  # nor is `refund_policy`, and `I'm` is not `I`
        written, runs_on = text[start:end].lower(), _RUNS_ON.match(text, end)
        if rank == 0 and runs_on and not named:
            return None
        if rank and written in _EVERYDAY and (runs_on or (written != "no" and behind.key in (":", "is"))):
            return None
        names = [name for name in names if self._options[name][0] == rank]
        if len(names) > 1:  # those that differ only in case or decoration, such as `$5` and `5`, go as written
            names = [name for name in names if name in text[max(start - 2, 0) : end + 2]]
        options = {self._options[name][1] for name in names if len(name) == max(map(len, names))}
        return Mention(options.pop() if len(options) == 1 else None, "text" if rank == 1 else "mark", start)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text[:LONGEST_NAME].casefold()))


# The wording that makes a mention of an option an answer, and the wording that takes it back.
# The patterns match a reply's outline: its words in lower case, each followed by a space, with `¶` for a line break,
# `<box>` and `<end>` for a box's edges, and `@mark`, `@text` or `@both` for a mention. So `**Answer:** (B) Lima.` is
# `¶ answer : @both . `, and no pattern can tell one option from another. In the examples, X and Y are mentions.
# What counts as an answer is listed, and all else is not one: there are few ways to give an answer, and no end of ways
# to speak of an option without choosing it.

Cue = Any  # a compiled pattern; `regex` has no types

FIELDS = ("answer", "verdict", "choice", "label", "winner", "category", "intent", "class", "prediction", "decision")


def _any(*alternatives: str) -> str:
    return f"(?:(?:{'|'.join(alternatives)}) )"


def _words(most: int, *, but: str) -> str:
    return rf"(?:(?!{but})\S+ ){{0,{most}}}"


def _before(pattern: str) -> Cue:
    """It is matched backwards, from a mention."""
    return regex.compile(rf"(?<= ){pattern}", regex.REVERSE)


_after = regex.compile

# Kinds of word.
_ANY_WORD, _NAME, _SIGN = r"(?:\w+ )", r"(?:@\w+ )", r"(?:[^\w@ ] |\d+ )"
_NOUN = _any(*NOUNS)
_THE = rf"(?:the )?{_NOUN}?"
_SENTENCE_END = _any("[.!?¶]")
_STOP = _any("[-.!?¶,;:]|<end>")
_SO = _any("so|therefore|thus|hence|overall|ultimately|in (?:conclusion|summary|short)|所 以|因 此")
_BECAUSE = _any("because|since|as|porque|car|weil|因 为")
_BUT = _any("but|however|though|although|yet")
_OR = _any("or|o|ou|oder|или|或|/")
_IF = _any(
    "if(?! we | i (?:had|have|must) )|unless|suppose|otherwise|si|wenn|如 果",
    r"(?:the|this) form(?:at)?|for example|such as|e\.g\.",  # an instruction that is repeated
)
_SURELY = _any("clearly|probably|definitely|certainly|obviously|(?:most )?likely|indeed|therefore|thus|then|actually")
_VERY = _any("very|mostly|mainly|primarily|strongly|highly|overwhelmingly|slightly|much|significantly|far|still|also")
_IS = _any(rf"is|(?:would|should|must|will) {_SURELY}?be|(?:seems|appears) to be")
_APT = _any("accurate|appropriate|likely|probable|plausible|reasonable|suitable|fitting|relevant|helpful")
_BEST = rf"(?:{_any('best|better|correct|right|closest|preferred|superior|stronger|winning')}|(?:most|more) {_APT})"
_THING = _any(*NOUNS, "one|fit|match|statement")
_FIELD = _any(*FIELDS, "ans|classification|sentiment|topic|emotion|judge?ment|conclusion|selection|preference")
_DOUBT = _any(
    "no|not|t|cannot|never|neither|nor|none|nothing|hardly|unable|unlikely|doubt|unsure|whether|than|except|against",
    r"wrong|incorrect\w*|false|worse|worst|weak\w+|least|less|los(?:er|ing)|(?:reject|eliminat|exclud)\w*|out",
    r"tempting|might|may|could|thought|people|says|said|claims?|initial\w*|first|next|another|each|every",
    r"pas|nicht|keine?|falsch\w*|mauvaise|não|non|errad[ao]|не|невер\w+|неправ\w+|नहीं|不|没|非|错|誤",
)

# Words that name the answer: `my verdict`, `the best option for this text`, but not `a common answer`.
_OURS = _any("the|my|our|final|predicted|short|true|actual|corrected|revised|updated")
_DETERMINED = rf"(?<={_any('[^a-z ]+|<end>')}|{_OURS}|{_SO}|{_BEST})"
_OF_WHAT = rf"(?:here |of the two |{_any('to|for|of|among')}{_any('the|this|these|your')}{_ANY_WORD}{{1,3}})?"
_ANSWER = (
    rf"(?:(?:{_DETERMINED}{_FIELD}|{_BEST}{_THING}){_OF_WHAT}|the {_ANY_WORD}(?:that|which) best {_ANY_WORD}{{1,6}})"
)
_ANSWER_ABROAD = (
    _any("respuesta|resposta|réponse|risposta|antwort|antwoord|odpowiedź|cevap|jawaban|ответ|उत्तर|الإجابة|الجواب")
    + _any("correcta|correta|correcte|corretta|finale?")
    + "?|"
    + _any("答 案|答 え|正 解|回 答|정 답")
)
_IS_ABROAD = _any("[-:]|es|é|est|è|ist|lautet|is|to|adalah|هي|هو|是|为|為|は|은")
_I_CHOOSE = (
    rf"i {_any('would|will|d|ll|must|have to|am going to|m going to')}{{0,2}}"
    rf"{_any('pick|choose|select|prefer|go with|vote for')}"
)
_CLASSED_AS = rf"{_any('classif[a-z]+|label+ed|categori[sz]ed?')}(?:it |this {_ANY_WORD}?)?as "
_FILLER = rf"(?:{_any('[-:¶#]|<box>|the|an?|la|el|die|选 项', *NOUNS)}|{_SURELY}){{0,6}}"

# What gives an answer, before the mention.
BOX = _before(rf"<box> {_FILLER}")  # [[X]]
FINAL = _before(rf"final {_FIELD}{_ANY_WORD}{{0,5}}{_FILLER}")  # my final verdict is X
SAYS = _before(  # the answer is X; I choose X
    rf"(?:{_ANSWER}{_IS}|(?:{_ANSWER_ABROAD}){_IS_ABROAD}|{_I_CHOOSE}|{_CLASSED_AS}|故 选 ){_FILLER}"
)
HEADS = _before(  # Answer: X; Preferred: X
    rf"(?:{_ANSWER}{_any('[-:=¶]')}|¶ {_any('preferred|best|better')}: |उत्तर ){_FILLER}"
)
CONCLUDES = _before(  # so it must be X; therefore, the
    rf"{_SO}(?:, )?(?:i (?:think|believe) (?:that )?)?(?:it (?:is|s|must be) (?:a )?)?(?:the )?{_BEST}?{_NOUN}?"
)
LEAVES = _before(rf"{_any('that|this|which')}leaves (?:us with )?{_THE}")  # that leaves X
SUGGESTS = _before(  # I think X; it is X; this corresponds to X
    rf"(?:{_any('it|that|this')}(?:{_IS}|s )|i (?:think|believe|guess|(?:would |d )?say) |{_SURELY}|[:是] "
    rf"|(?:belongs?|relate[sd]|refers|corresponds) (?:to|in) |(?:{_IS}|matches )(?={_NOUN})){_VERY}?{_FILLER}"
)
DESCRIBES = _before(  # the review is X; it is about X
    rf"(?<!there )(?:{_IS}|{_any('are|seems|sounds|about|concerns|regarding|expresses|under|has an?')})"
    rf"{_VERY}?{_FILLER}"
)

# What gives an answer, after the mention.
_CLOSED = rf"(?:$|{_STOP}|\p{{So}} |{_BECAUSE}|{_any('which|over|not|due|given|here|overall|है|で|입')})"
_PRAISE_ENDS = rf"(?:of the two )?(?:than {_THE}{_NAME})?{_CLOSED}"
_IS_QUITE = rf"{_IS}{_SURELY}?{_VERY}?"
CLOSED = _after(_CLOSED)  # X, because
WINS = _after(  # X is better; X gives the best answer
    rf"(?:{_IS_QUITE}(?:the |my )?(?:{_any('best|better|superior|preferred|preferable|winner|answer')}|most {_APT})"
    rf"|(?:{_IS_QUITE}|provides |gives )(?:the|a) {_BEST}{_THING}|wins |fits best ){_PRAISE_ENDS}"
)
IS_RIGHT = _after(rf"(?:(?:{_IS_QUITE}|seems ){_BEST}|fits ){_PRAISE_ENDS}")  # X is correct, as Y may be too
GIVES_REASON = _after(rf"(?:[-.,] )?{_BECAUSE}")  # X, since
PAUSES = _after("[,.!;] ")  # Yes, it does
EXPLAINS = _after(rf"[-:] |is the |{_ANY_WORD}(?:\. )?$")  # X: the parcel is late
RUNS_ON = _after(rf"{_words(12, but=f'{_DOUBT}|{_BUT}')}{_CLOSED}")  # an X issue

# What takes it back.
_IS_WRONG = rf"(?:isn t |{_IS}(?:{_any('wrong|incorrect|worse|out|tempting')}|not (?:{_STOP}|the answer |{_BEST})))"
_OTHERS_THINK = rf"(?<!{_any('i|we|me|us')}{_ANY_WORD}{{0,2}}){_any('(?:believe|think|assume|argue|expect|say)s?')}"
DOUBTED = _before(  # I do not think that; many believe that; if it is France, then; Y or
    rf"(?:(?:{_DOUBT}|{_OTHERS_THINK}){_words(12, but=f'{_STOP}|{_SO}|{_BUT}|and ')}"
    rf"|{_IF}{_words(40, but=f'{_SENTENCE_END}|{_SO}|{_BUT}')}|{_OR}{_THE})"
)
HEDGED = _after(  # X or; X if; X?; X, but perhaps Y
    rf"(?:<end> |, )?(?:{_OR}|{_any('if|unless|only (?:if|when)|when|for a tie')}|(?:and |, )$)"
    rf"|{_words(12, but=f'{_SENTENCE_END}|{_BECAUSE}')}"
    rf"(?:\? |{_BUT}{_words(8, but=_SENTENCE_END)}(?<!not ){_NAME}(?!{_IS_WRONG}))"
)
IS_WRONG = _after(rf"(?:<end> )?{_IS_WRONG}")  # X is wrong
PASSED_OVER = _before(rf"{_any('not|than|over|nor|unlike')}(?:an? )?{_THE}")  # rather than X
_CORRECTS = _any(
    "wait|actually|correction|sorry|oops|hmm+|scratch that|i mean|i was wrong|on (?:second thoughts?|reflection)",
    "(?:let me )?re(?:consider|check)[a-z]*|that (?:is|s|was) (?:wrong|incorrect|not right)",
)
CORRECTION = regex.compile(rf"(?<={_STOP}(?:but |oh )?){_CORRECTS}|(?<={_any('[-.!,;¶]')})no (?=[^\w@]|wait )")
ANY_DOUBT = regex.compile(rf"(?<= )(?:{_DOUBT}|{_BUT}|{_IF}|too |\? )(?!(?:an? )?{_THE}{_NAME})")
REFUSAL = regex.compile(rf"(?<= ){_any('cannot|can t|unable|sorry|unsure|not sure|(?:not|t) know')}")
PONDERS = regex.compile(rf"(?<= ){_any('okay|alright|hmm+|wait|let me|the user')}")  # as reasoning does
AWAITED = _before(rf"{_ANSWER}(?:{_IS}|: )(?:\S+ )?")  # at the end of a reply: the answer is

# Where a mention stands.
OPENS_REPLY = _before(rf"(?<=^ )¶ (?:[-#>¶] |the |{_NOUN}){{0,9}}")
FIRST_SENTENCE = _before(rf"(?<=^ )(?:¶ ){{1,9}}{_words(60, but=_SENTENCE_END)}")
OPENS_LINE = _before(rf"¶ {_SIGN}{{0,5}}{_THE}")
OPENS_ENTRY = _before(rf"{_any('[.;¶]')}{_SIGN}{{0,5}}{_NOUN}?")
OPENS_CLAUSE = _before(rf"(?:{_any('[.!?¶,]|but')}|i (?:think|believe) (?:that )?){_THE}")
IS_CANDIDATE = _before(_any(*CANDIDATES))  # Response X
IS_CALLED = _before(_NOUN)  # Option X
ENDS_ENTRY = _after(r"$|[^\w@]")
ENDS_LINE = _after(r"(?:[.!] |<end> |\p{So} ){0,3}(?:¶ |$)")
ENDS_REPLY = _after(r"(?:[.!¶] |<end> |\p{So} ){0,9}$")
ENDS_SENTENCE = _after(rf"{_words(200, but=_SENTENCE_END)}")
NEXT_ENTRY = _after(  # X, Y; X and Y; but not `X. Y is too short`
    rf"(?!.{{0,12}}¶ ¶ )(?:{_SIGN}|<end> |{_NOUN}(?!: )){{0,6}}(?:{_NAME}(?:$|[^\w@]|@|or |and )"
    rf"|(?<!, ){_any('and|&|vs|y|e|et|und|и|和|と')}(?:\. |also )?{_NOUN}?{_NAME}(?!is ))"
)
