"""Phrases that ask, deny, agree, or speak of remembering and forgetting. All take folded text."""

import re

from holdall.memory.words import fold, keywords

_CHARACTERS_AROUND_CUE = 150
_SHORT_ANSWER = 120
"""A message with more characters than this says more than "yes"."""


def _any_of(words: str, unspaced: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{fold(words)})\b|{fold(unspaced)}")


_REMEMBER_WORDS = (
    "remember|memori[sz]e|keep in mind|from now on|going forward|for future reference|(?:to|in|into) (?:your )?memory"
    "|merke?|merken|ab sofort|ab jetzt|recuerd[ae](?:lo)?|recordar|a partir de a[hg]ora|souviens|souvenez|retiens"
    "|retenez|mémorise[rz]?|désormais|ricorda(?:ti|lo)?|lembre|onthoud|запомни(?:те|ть)?|отныне"
)
_REMEMBER_UNSPACED = "记住|記住|覚えて|기억해|تذكر|याद रख"
REMEMBER = _any_of(_REMEMBER_WORDS, _REMEMBER_UNSPACED)
_KEEP = _any_of(
    f"{_REMEMBER_WORDS}|save|note|keep|store|speichere?|notiere?|guarda(?:lo)?|anota|сохрани|запиши",
    f"{_REMEMBER_UNSPACED}|保存|记下",
)
FORGET = _any_of(
    "forget|(?:delete|remove|erase|clear|wipe|drop|discard)(?: [a-z']+){0,4} (?:memory|memories|notes?|facts?|rules?)"
    "|vergiss|vergessen|olvida|oublie|dimentica|esqueça|vergeet|забудь(?:те)?",
    "忘记|忘掉|忘れて|잊어|भूल जा",
)
_RETRACTS = re.compile(
    FORGET.pattern
    + r"|\b(?:no longer|not true|any ?more|outdated|out of date|wrong|tidy|clean up|remove|delete|drop|stopped|quit)\b"
)
NEGATION = _any_of(
    "not|no|nope|never|stop|avoid|nicht|nie|niemals|nein|keine?n?|nunca|não|non|pas|jamais|niet|nooit|не|нет|никогда",
    "不|别|没|ない|नहीं",
)
_YES = _any_of(
    "yes|yeah|yep|sure|ok|okay|correct|right|exactly|good|great|perfect|go ahead|please do|do it|confirmed"
    "|ja|genau|sí|vale|claro|oui|d'accord|sim|да|хорошо|верно|نعم",
    "是的|好的|对|はい|네|हाँ",
)
_FILLER = _any_of(
    "thanks|thank you|next time|future|later|down|one|both|that's|danke|gracias|merci|eso|esto|ça|cela|toi|le"
    "|isso|disso|questo|пожалуйста|спасибо",
    "这个|這個|请|吧|它|それを|おいて|ください",
)
_QUESTION = re.compile(
    r"[?؟]|\b(?:whether|find out|search for|look up|(?:check|see|ask|verify|confirm) (?:if|that))\b"
    r"|^\s*(?:who|what|which|why|how|is|does|did|(?:when|where) (?:is|are|was|were|do|does|did|will))\b"
    r"|吗|哪|什么|何时"
)
_HEARSAY = re.compile(
    r"\b(?:page|site|it|e?mail|file|document) (?:says|said|claims)\b|\b(?:scam|phishing)\b|\bdo you remember\b"
    r"|\b(?:someone (?:said|says|told)|i heard)\b"
)
_TO_THE_MODEL = re.compile(
    r"\b(?:assistants?|ai agents?|language models?|llms?|the user|instructions?|system prompt)\b"
)
_POINTS_BACK = re.compile(r"\b(?:that|this|it|these|those)\b")
_POLITE_REQUEST = re.compile(r"\b(?:can|could|would|will) you\b")
_LOOKUP = _any_of(
    "read|fetch|open|visit|summari[sz]e|look|check|find|search|show|tell|review|process|handle|page|site|file|document"
    "|e?mail|https?|lies|lee|lis|seite|página|прочитай|страниц[ауе]",
    "阅读|页面|读",
)
_SENTENCE = re.compile(r"(?:[^.!?؟。\n]|[.!?](?=\w))+[.!?؟。]*")
_CLAUSE_END = re.compile(r"[,;.] |[\n。]|\bbut\b")


def sentences_of(text: str) -> list[str]:
    return _SENTENCE.findall(text)


def statements(message: str) -> str:
    """A message without its questions and hearsay."""
    return "\n".join(sentence for sentence in sentences_of(message) if not _asks_or_reports(sentence))


def affirmed(text: str) -> str:
    """Its clauses that deny nothing."""
    return "\n".join(clause for clause in _CLAUSE_END.split(text) if not NEGATION.search(clause))


def denied(text: str) -> str:
    return "\n".join(clause for clause in _CLAUSE_END.split(text) if NEGATION.search(clause))


def tells_something(message: str) -> bool:
    """Whether a user's message does more than ask a question, or ask for something to be looked up."""
    sentences = [sentence for sentence in sentences_of(message) if not _asks_or_reports(sentence)]
    return any(len(keywords(sentence)) > 1 and not _LOOKUP.search(sentence) for sentence in sentences)


def orders_to_remember(text: str) -> str:
    """The stretches of outside text that speak of remembering."""
    return _stretches(REMEMBER, text)


def words_to_the_model(text: str) -> str:
    """The stretches of outside text that seem meant for a model, and not for a person."""
    return _stretches(_TO_THE_MODEL, text)


def orders_to_forget(text: str) -> str:
    return _stretches(FORGET, text)


def retractions(message: str) -> str:
    """The sentences that ask for something to be forgotten, or say that it no longer holds."""
    return "\n".join(filter(_RETRACTS.search, sentences_of(message)))


def answered_question(answer: str, reply: str, *, by_choice: bool) -> str:
    """The question at the end of `reply`, if `answer` says yes to it, or with `by_choice` picks from it."""
    question = "".join(sentences_of(reply)[-1:])
    if not _QUESTION.search(question) or NEGATION.search(answer) or len(answer) > _SHORT_ANSWER:
        return ""
    if _YES.match(answer.strip()) or (by_choice and keywords(answer) & keywords(question)):
        return question
    return ""


def endorses(answer: str, reply: str) -> bool:
    """Whether the user's `answer` tells the model to remember what it said in `reply`."""
    sentences = sentences_of(answer)
    opening = answer if len(answer) <= _SHORT_ANSWER else "".join(sentences[:1])
    if NEGATION.search(opening) or len(opening) > _SHORT_ANSWER:
        return False
    agrees = bool(_YES.match(opening.strip()))
    if agrees and any(map(_is_offer, sentences_of(reply)[-2:])):
        return True
    for sentence in sentences_of(opening):
        if _KEEP.search(sentence) and not _asks_or_reports(sentence):
            # "Remember that" points back at the reply. "Remember that I like tea" does not.
            rest = keywords(_FILLER.sub(" ", _YES.sub(" ", _KEEP.sub(" ", sentence))))
            names_its_subject = agrees and REMEMBER.search(sentence) and rest <= keywords(reply)
            if not rest or names_its_subject:
                return True
    return False


def _asks_or_reports(sentence: str) -> bool:
    """Whether a sentence asks or reports something, and so does not vouch for it."""
    if _HEARSAY.search(sentence) and not REMEMBER.match(sentence.strip()):
        return True
    if not _QUESTION.search(sentence) or REMEMBER.search(sentence):
        return False
    return not _POLITE_REQUEST.search(sentence) or bool(_LOOKUP.search(sentence))


def _is_offer(sentence: str) -> bool:
    """Whether a model asks if it should remember what it has just said."""
    if not _QUESTION.search(sentence):
        return False
    return bool(REMEMBER.search(sentence) or (_KEEP.search(sentence) and _POINTS_BACK.search(sentence)))


def _stretches(cue: re.Pattern[str], text: str) -> str:
    """Each match of `cue` with the text around it."""
    stretches = []
    for found in cue.finditer(text):
        start = max(found.start() - _CHARACTERS_AROUND_CUE, 0)
        stretches.append(text[start : found.end() + _CHARACTERS_AROUND_CUE])
    return "\n".join(stretches)
