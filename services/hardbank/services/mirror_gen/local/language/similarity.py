"""Whether two English predicates describe the same event, as far as their words can say."""

from hardbank.services.mirror_gen.local.language import lexicon
from hardbank.services.mirror_gen.local.language.clauses import ANY_PLACE, Clause, Fit, Group, Similarity, contrast


def compare(phrase: Clause, event: Clause) -> Similarity:
    if _opposed(phrase, event):
        return Similarity(Fit.NO)
    if phrase.verb == event.verb or (phrase.verb == "go" and phrase.groups and event.verb in lexicon.MOTIONS):
        return _same_verb(phrase, event)
    ours, theirs = _nouns(phrase), _nouns(event)
    subject = {event.actor.head} if event.actor else set()
    if phrase.verb in event.words and ours <= theirs | subject:
        return Similarity(Fit.MAYBE)  # "tries to open the door", "watches him open the door"
    family, other = _family(phrase), _family(event)
    if family and family == other:
        if ours <= theirs or theirs <= ours:
            return Similarity(Fit.MAYBE)
        if len(phrase.groups) == len(event.groups) == 1 and ours.isdisjoint(theirs):
            return Similarity(Fit.MAYBE, ((phrase.groups[0].words[-1], event.groups[0].words[-1]),))
        return Similarity(Fit.OPEN)
    light = not lexicon.LIGHT_VERBS.isdisjoint((phrase.verb, event.verb))
    return Similarity(Fit.NO if family and other and not light else Fit.OPEN)


def _family(clause: Clause) -> str | None:
    """The verb's family, or in "takes a sip" the noun's."""
    if clause.verb in ("take", "have") and clause.groups and clause.groups[0].words[-1] in lexicon.ACTS:
        return lexicon.FAMILIES[clause.groups[0].words[-1]]
    return lexicon.FAMILIES.get(clause.verb)


def _opposed(phrase: Clause, event: Clause) -> bool:
    if frozenset((phrase.verb, event.verb)) in lexicon.OPPOSITE_VERBS:
        return True
    if phrase.verb == f"un{event.verb}" or event.verb == f"un{phrase.verb}":
        return True
    ours, theirs = _directions(phrase) - _directions(event), _directions(event) - _directions(phrase)
    if any(frozenset((one, other)) in lexicon.OPPOSITE_PARTICLES for one in ours for other in theirs):
        return True
    return contrast(_nouns(phrase), _nouns(event))


def _directions(clause: Clause) -> frozenset[str]:
    """Its particles, with the preposition of a verb that has no object: "gets into" against "gets out of"."""
    leading = {group.preposition for group in clause.groups[:1] if clause.verb in ("get", "climb", "jump")}
    return clause.particles | leading


def _same_verb(phrase: Clause, event: Clause) -> Similarity:
    parts = [_best_group(group, event) for group in phrase.groups]
    rivals = tuple(pair for part in parts for pair in part.rivals)
    fit = min((part.fit for part in parts), default=Fit.EXACT)
    if phrase.particles != event.particles:
        # "Runs" is in "runs away", but "takes the hat" is not in "takes off the hat".
        implied = phrase.particles < event.particles and phrase.verb not in lexicon.LIGHT_VERBS - {"go"}
        fit = min(fit, Fit.SURE if implied else Fit.MAYBE)
    if len(phrase.groups) < len(event.groups) or phrase.verb != event.verb:
        fit = min(fit, Fit.SURE)
    return Similarity(fit, rivals)


def _best_group(group: Group, event: Clause) -> Similarity:
    peers = [other for other in event.groups if _same_role(group.preposition, other.preposition)]
    if peers:
        return max((_same_thing(group, other) for other in peers), key=lambda found: (not found.rivals, found.fit))
    for other in event.groups:
        if other.words[-1] == group.words[-1]:
            opposed = frozenset((group.preposition, other.preposition)) in lexicon.OPPOSITE_PARTICLES
            return Similarity(Fit.NO if opposed else Fit.MAYBE)
    return Similarity(Fit.MAYBE)


def _same_role(asked: str, seen: str) -> bool:
    return asked == seen or (asked == ANY_PLACE and seen in ("", "to", "in", "on", "at", "under", "behind"))


def _same_thing(asked: Group, seen: Group) -> Similarity:
    if asked.words == seen.words:
        return Similarity(Fit.EXACT)
    head, other = asked.words[-1], seen.words[-1]
    if other in ("door", "lid") and seen.words[:-1] == asked.words:
        return Similarity(Fit.SURE)
    if head != other and (head in seen.words or other in asked.words or lexicon.STAND_INS & {head, other}):
        return Similarity(Fit.MAYBE)
    rivals: tuple[tuple[str, str], ...] = ((head, other),) if head != other else ()
    ours, theirs = set(asked.words[:-1]), set(seen.words[:-1])
    if ours <= theirs:
        return Similarity(Fit.SURE, rivals)
    if theirs - ours and not (ours ^ theirs) & lexicon.COLOURS:
        rivals += ((min(ours - theirs), min(theirs - ours)),)
    return Similarity(Fit.MAYBE, rivals)


def _nouns(clause: Clause) -> frozenset[str]:
    return frozenset(word for group in clause.groups for word in group.words)
