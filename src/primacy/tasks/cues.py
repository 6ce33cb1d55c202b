"""The wording that makes a mention of an option an answer, and the wording that takes it back.

The patterns match a reply's outline: its words in lower case, each followed by a space, with `¶` for a line break,
`<box>` and `<end>` for a box's edges, and `@mark`, `@text` or `@both` for a mention. So `**Answer:** (B) Lima.` is `¶
answer : @both . `, and no pattern can tell one option from another. In the examples, X and Y are mentions.

What counts as an answer is listed, and all else is not one: there are few ways to give an answer, and no end of ways to
speak of an option without choosing it.
"""

from typing import Any

import regex

from primacy.tasks.mentions import CANDIDATES, NOUNS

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
