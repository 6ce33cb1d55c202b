"""Tell the options that point at others by their place, so that shuffling would change what they mean."""

# ruff: noqa: RUF001 (other scripts are meant)

import re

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
