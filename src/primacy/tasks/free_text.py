"""The parts of a free reply to a question: its marked answer, its sentences, and what only refers to the prompt."""

from collections.abc import Sequence

import regex

from primacy.data.words import sentences

LONGEST = 20_000  # characters that are read at either end of a reply

_FIELD = regex.compile(
    r"""(?is)["'](?:final[_ ]?)?answer["']\s*:\s*"""
    r"""(?|"((?:[^"\\]|\\.)*+)"|'([^']*+)'|(\[[^\]]*+\]|[^,}\n"']++(?=[,}\n])))"""
    r"|<answer>(.{0,2000}?)</answer>|\\boxed\{((?:[^{}]|\{[^{}]*+\})*+)\}"
)
_ESCAPE = regex.compile(r"\\u([0-9a-fA-F]{4})|\\n")
# A cue is followed by the answer, and not by where it is or what it is not.
_CUE = regex.compile(
    r"(?im)(?:(?:(?:^|[.!?] )[\s*_#>-]{0,9}|\b(?:final|correct|short|my) )answer[*_ ]{0,3}:|^#+ (?:final )?answer$"
    r"|\banswer (?:to (?:the|this|your) question )?(?:is|would be)\b:?"
    r"(?! (?:in|at|on|from|not|as|based|found|given|stated|contained|located|provided|mentioned)\b)"
    r"|答案(?:是|[:\uff1a]))[\s*_]*+(?![^\n]{0,200}:[*_ ]*$)"
)
_NEXT_QUESTION = regex.compile(r"\n\s*+(?:Question|Q):([^\n]*)")
_REFERENCE = regex.compile(
    r"(?i)\b(?:passage|document|source|context|step)s? #?\d{1,4}(?:(?:,| and|, and) \d{1,4}\b)*:?"
)
_NUMBERING = regex.compile(r"(?m)^ *\d{1,3}[.)] ")
_ABBREVIATED = regex.compile(r"\b\p{Lu}\p{L}{0,2}\.$")


def both_ends(reply: str) -> str:
    return reply if len(reply) <= 2 * LONGEST else f"{reply[:LONGEST]}\n{reply[-LONGEST:]}"


def before_next_question(reply: str, question: str) -> str:
    """A base model answers, and goes on to ask itself another question."""
    asked = (line for line in _NEXT_QUESTION.finditer(reply.strip()) if question not in line[1])
    return reply.strip()[: further.start()] if (further := next(asked, None)) else reply


def answer_field(reply: str) -> str | None:
    """The last answer that is given in JSON, in tags or in a box."""
    if not (fields := [field[field.lastindex or 0] for field in _FIELD.finditer(reply)]):
        return None
    return _ESCAPE.sub(lambda code: chr(int(code[1] or "20", 16)), fields[-1])


def after_cue(reply: str) -> str | None:
    """What follows the last "Answer:" or the like."""
    cues = [cue for cue in _CUE.finditer(reply) if cue.end() < len(reply)]
    return reply[cues[-1].end() :] if cues else None


def without_references(reply: str, question: str, known: Sequence[str]) -> str:
    """Less the question repeated, and the numbers of passages and steps, unless the `known` texts have those."""

    def kept(reference: regex.Match[str]) -> str:
        return reference[0] if any(reference[0].rstrip(":").lower() in text.lower() for text in known) else " "

    reply = reply.replace(question, " ") if question else reply
    if len(_NUMBERING.findall(reply)) > 1:
        reply = _NUMBERING.sub("", reply)
    return _REFERENCE.sub(kept, reply)


def reply_sentences(text: str, answers: Sequence[str] = ()) -> list[str]:
    """Not parted after an abbreviation, nor inside one of the answers."""

    def runs_on(before: str, after: str) -> bool:
        seam = f"{before.split()[-1]} {after.split()[0].rstrip('.,')}".lower()
        return bool(_ABBREVIATED.search(before)) or any(seam in answer.lower() for answer in answers)

    parts: list[str] = []
    for line in text.splitlines():
        for number, part in enumerate(sentences(line)):
            if number and runs_on(parts[-1], part):
                parts[-1] += f" {part}"
            else:
                parts.append(part)
    return parts or [""]
