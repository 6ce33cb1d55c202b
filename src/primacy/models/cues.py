"""The wording that makes a mention of an option an answer, and the wording that takes it back.

The patterns match a reply's outline: its words in lower case, each followed by a space, with `¶` for a line break,
`<box>` and `<end>` for a box's edges, and `@mark`, `@text` or `@both` for a mention. So none can tell one option from
another. Those made by `_before` match backwards from a mention, and the others forwards.

What counts as an answer is listed, and all else is not one: there are few ways to give an answer, and no end of ways
to speak of an option without choosing it.
"""

from typing import Any

import regex

from primacy.models.mentions import NOUNS

FIELDS = ("answer", "verdict", "choice", "label", "winner", "category", "intent", "class", "prediction", "decision")


def _any(*alternatives: str) -> str:
    return f"(?:(?:{'|'.join(alternatives)}) )"


def _before(pattern: str) -> Any:
    return regex.compile(rf"(?<= ){pattern}", regex.REVERSE)


_WORD, _NAME, _NOUN = r"(?:\w+ )", r"(?:@\w+ )", _any(*NOUNS)
_COMMA = "(?:, )?"
_SO = _any("so|therefore|thus|hence|overall|ultimately|in (?:conclusion|summary|short)|所 以|因 此")
_SENTENCE_END = _any("[.!?¶]")
_STOP = _any("[-.!?¶,;:]|<end>")
_BECAUSE = _any("because|since|as|porque|car|weil|因 为")
_OR = _any("or|o|ou|oder|или|或|/")
_BUT = _any("but|however|though|although|yet")
_SURELY = _any("clearly|probably|definitely|certainly|obviously|(?:most )?likely|indeed|therefore|thus|still|actually")
_BEST = _any(r"best|better|correct|right|closest|preferred|superior|stronger|winning|(?:most|more) \w+")
_THING = _any(*NOUNS, "one|fit|match")
_FIELD = _any(*FIELDS, "classification|sentiment|topic|emotion|judge?ment|conclusion|selection|preference")
_FOREIGN = _any(
    "respuesta|resposta|réponse|risposta|antwort|antwoord|odpowiedź|cevap|jawaban|ответ|उत्तर|الإجابة|الجواب",
    "答 案|答 え|正 解|回 答|정 답",
)
_FOREIGN_IS = _any("[-:]|es|é|est|è|ist|lautet|is|to|adalah|هي|هو|是|为|為|は|은")
_DOUBT = _any(
    "no|not|t|cannot|never|neither|nor|none|nothing|hardly|unable|unlikely|doubt|unsure|whether|than|except|against",
    r"wrong|incorrect\w*|false|worse|worst|weak\w+|least|less|los(?:er|ing)|reject\w*|eliminated|tempting|distractor",
    r"might|may|could|thought|people|says?|said|claims?|initial\w*|first|next|another|each|every|such as|e\.g\.",
    r"pas|nicht|keine?|falsch\w*|mauvaise|não|non|errad[ao]|не|невер\w+|неправ\w+|नहीं|不|没|非|错|誤",
)
_IF = _any(
    "if(?! i (?:had|have|must) )|unless|suppose|otherwise|(?:the|this) format?|the form|for example|si|wenn|如 果"
)

# Between a cue and its answer.
_FILLER = rf"{_any('[-:¶#]|<box>|the|an?|la|el|die|选 项', _SURELY[3:-2], *NOUNS)}{{0,6}}"
_IS = _any("is|(?:would|should|must|will) be|(?:seems|appears) to be")
_OF = rf"(?:here |{_any('to|for|of|among')}{_any('the|this|these|your')}{_WORD}{{1,3}})?"
_KNOWN = rf"(?:(?<={_any('[^a-z ]+|<end>|the|my|our|final|predicted|short|true|actual')}|{_SO}|{_BEST}){_FIELD}"
_SUBJECT = rf"(?:{_KNOWN}|{_BEST}{_THING}|{_BEST}of the two ){_OF})"

BOX = _before(rf"<box> {_FILLER}")
FINAL = _before(rf"final {_FIELD}{_WORD}{{0,5}}{_FILLER}")
SAYS = _before(
    rf"(?:{_SUBJECT}{_IS}|{_FOREIGN}{_any('correcta|correta|correcte|corretta|finale?')}?{_FOREIGN_IS}"
    rf"|i {_any('would|will|d|ll|must|have to|am going to')}{{0,2}}{_any('pick|choose|select|prefer|go with|vote for')}"
    rf"|{_any('classif[a-z]+|label+ed|categori[sz]ed?')}(?:it |this {_WORD}?)?as ){_FILLER}"
)
HEADS = _before(rf"(?:{_SUBJECT}{_any('[-:=¶]')}|उत्तर ){_FILLER}")
CONCLUDES = _before(
    rf"{_SO}{_COMMA}(?:i (?:think|believe) (?:that )?)?(?:it (?:is|s|must be) (?:a )?)?(?:the )?{_NOUN}?"
)
OPENS_SENTENCE = _before(rf"{_SENTENCE_END}(?:i (?:think|believe) (?:that )?)?(?:the )?{_NOUN}?")
OPENS_LINE = _before(rf"¶ (?:[^\w@ ] |\d+ ){{0,5}}(?:the )?{_NOUN}?")
OPENS_ENTRY = _before(rf"{_any('[.;¶]')}(?:[^\w@ ] |\d+ ){{0,5}}{_NOUN}?")
SUGGESTS = _before(
    _any(
        r"is|are|s|(?:would|must|should|to) be|seems|sounds|about|concerns|regarding|expresses|has an?|with an?|[:是]",
        r"(?:belongs?|relate[sd]|refers|corresponds) (?:to|in)|under|i (?:think|believe|guess|(?:would |d )?say)",
        _SURELY[3:-2],
    )
    + rf"(?:very |mostly )?{_FILLER}"
)
DOUBTED = _before(
    rf"(?:{_OR}(?:the )?{_NOUN}?"
    rf"|{_DOUBT}(?:(?!{_STOP}|{_SO}|{_BUT}|and )\S+ ){{0,12}}|{_IF}(?:(?!{_SENTENCE_END}|{_SO}|{_BUT})\S+ ){{0,40}})"
)
PASSED_OVER = _before(rf"{_any('not|than|over|nor|unlike')}(?:an? |the )?{_NOUN}?")

_CLOSE = rf"(?:$|{_STOP}|{_BECAUSE}|{_any('which|over|not|due|given|here|overall|है|で|입')})"
_GOOD = rf"(?:{_IS}{_SURELY}?{_any('slightly|much|significantly|far')}?"
_ENDED = rf"(?:than (?:the )?{_NOUN}?{_NAME})?{_CLOSE}"
CLOSED = regex.compile(_CLOSE)
WINS = regex.compile(
    rf"(?:{_GOOD}(?:(?:the |my )?{_any('best|better|superior|preferred|preferable|winner|answer')}|(?:the|a) {_BEST}{_THING})"
    rf"(?:of the two )?)|wins |fits best ){_ENDED}"
)
IS_RIGHT = regex.compile(rf"(?:{_GOOD}{_BEST})|fits |seems {_BEST}){_ENDED}")
ENDINGS = (CLOSED, WINS, IS_RIGHT)
EXPLAINS = {"mark": regex.compile("[-:] "), "text": regex.compile(rf"[-:] |is the |{_WORD}(?:\. )?$")}
RUNS_ON = regex.compile(rf"(?:(?!{_DOUBT}|{_BUT})\S+ ){{1,12}}?(?:$|{_STOP}|{_BECAUSE})")
IS_WRONG = regex.compile(
    rf"(?:<end> )?(?:isn t |{_IS}{_any('wrong|incorrect|worse|out|tempting|not(?= [^a-z]| the answer| correct| right)')})"
)
ENDS_LINE = regex.compile(r"(?:[.!] |<end> ){0,3}(?:¶ |$)")
ENDS_REPLY = regex.compile(r"(?:[.!¶] |<end> ){0,9}$")
GIVES_REASON = regex.compile(rf"(?:[-.,] )?{_BECAUSE}")
ENDS_ENTRY = regex.compile(r"$|[^\w@]")
PAUSES = regex.compile(r"[,.!;] ")
HEDGED = regex.compile(
    rf"(?:<end> |, )?(?:{_OR}|{_any('if|unless|only (?:if|when)|when|for a tie')}|(?:and |, )$)"
    rf"|(?:(?!{_SENTENCE_END}|{_BECAUSE})\S+ ){{0,12}}(?:\? |{_BUT}(?:(?!{_SENTENCE_END})\S+ ){{0,8}}(?<!not ){_NAME})"
)
# What lies between two entries of a list, and what shows that the second is no sentence's subject.
NEXT_ENTRY = regex.compile(
    rf"(?!.{{0,12}}¶ ¶ @)(?:[^\w@ ] |<end> |\d+ |{_NOUN}(?!: )){{0,6}}(?:{_NAME}(?:$|[^\w@]|@|or |and )"
    rf"|(?<!, ){_any('and|&|vs|y|e|et|und|и|和|と')}(?:\. |also )?{_NOUN}?{_NAME}(?!is ))"
)
CORRECTION = regex.compile(
    rf"(?<={_any('[-.!,;¶]')}(?:but |oh )?)(?:no (?=[^\w@]|wait )|"
    + _any(
        "wait|actually|correction|sorry|oops|hmm+|scratch that|i mean|i was wrong|on (?:second thoughts?|reflection)",
        "(?:let me )?re(?:consider|check)[a-z]*|that (?:is|s|was) (?:wrong|incorrect|not right)",
    )
    + r")|(?<=\? )(?:wait|actually) "
)
ANY_DOUBT = regex.compile(rf"(?<= )(?:{_DOUBT}|{_BUT}|{_IF}|too |\? )(?!(?:an? |the )?{_NOUN}?{_NAME})")
REFUSAL = regex.compile(rf"(?<= ){_any('cannot|can t|unable|sorry|unsure|not sure|(?:not|t) know')}")
AWAITED = _before(rf"{_SUBJECT}(?:{_IS}|: )(?:\S+ )?")
LEAD_IN = regex.compile(rf"¶ (?:[-#>¶] |the |{_NOUN}){{0,9}}")
