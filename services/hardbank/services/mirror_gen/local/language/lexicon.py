"""The English words that the rules list. Verbs and nouns are lemmas."""


def _words(text: str) -> frozenset[str]:
    return frozenset(word.replace("_", " ") for word in text.split())


def _groups(text: str) -> dict[str, str]:
    """Each word of each comma-separated group, with the group's first word."""
    groups = [[word.replace("_", " ") for word in group.split()] for group in text.split(",")]
    return {word: group[0] for group in groups for word in group}


DETERMINERS = _words("a an the his her their its my your our this that these those some any")
PRONOUNS = _words("she he it they i you we")
STAND_INS = _words("it them him something one thing object item")
BE = _words("is are was were am be been being")
HAVE = _words("has have had")
DO = _words("does do did")
MODALS = _words("will would can could may might must shall should")
AUXILIARIES = BE | HAVE | DO | MODALS
ADVERBS = _words("again also now just still finally later next soon first already afterwards meanwhile once more too")
NOT_ADVERBS = _words("family belly jelly butterfly fly apply reply lily trolly dolly curly ugly elderly supply")
PARTICLES = _words("up down off out away back around")
PREPOSITIONS = _words(
    "in on at to from with of by for under over into onto toward towards near behind beside through across inside "
    "outside along past against above below between about beneath"
)
BEFORE_A_NOUN = DETERMINERS | PREPOSITIONS | {"and", "another"}
SAME_PREPOSITION = _groups("in into inside, on onto, to toward towards, under beneath below")
PORTIONS = _words("glass cup piece slice bottle bowl pair bit mug spoonful handful")
# Plural nouns that look like verbs, and that often end a description of a person.
CLOTHES = _words("pants shorts glasses jeans boots shoes gloves clothes trousers socks stripes sleeves braids dressed")

DENIALS = _words("not never almost nearly no nobody nothing neither nor")
UNDONE = _words(
    "want plan intend refuse forget pretend think consider hope wish fail avoid decline promise imagine hesitate"
)
HEDGES = _words("maybe perhaps possibly probably likely apparently seemingly")
OTHER_TIMES = _words("earlier previously yesterday tomorrow flashback beforehand ago remembers recalls")
ONSETS = _words("start begin continue keep proceed manage")
SCENERY = _words("camera screen scene image video picture frame shot view background music title credit logo there")

SHE = _words("woman girl mother grandmother sister daughter wife aunt waitress actress bride queen")
HE = _words("man boy father grandfather brother son husband uncle waiter groom king")
CHILDREN = _words("child boy girl baby toddler")
ANYONE = _words("person someone somebody")
ROLES = ANYONE | _words(
    "child baby toddler adult teenager chef cook teacher student doctor nurse driver player worker customer guest "
    "friend neighbour neighbor coach guard officer clerk mechanic farmer gardener artist painter singer dancer "
    "runner cyclist host waiter barista baker cashier visitor owner pilot captain stranger athlete musician"
)
VERB_LIKE_NAMES = _words("rose drew mark bob sue jack bill pat rob chase hope grant frank carol dawn")
ANIMALS = _words("dog cat bird horse puppy kitten rabbit monkey parrot duck cow goat fox bear elephant")
CROWDS = _words("people couple family group crowd team everyone")
ORDINALS = _words("another other second third")

COLOURS = _words("red blue green yellow black white brown pink purple orange grey silver gold")
NUMBERS = _words("one two three four five six seven eight nine ten second third fourth fifth")
# Two different words of one set never name the same thing.
CONTRASTS = (
    COLOURS,
    NUMBERS,
    _words("left right middle"),
    _words("front back rear side"),
    _words("top bottom upper lower"),
    _words("big small"),
    _words("tall short long"),
    _words("old young new"),
    _words("hot cold"),
    _words("full empty"),
    _words("upstairs downstairs"),
    _words("forward backward"),
    _words("indoors outdoors"),
    _words("breakfast lunch dinner"),
    _words("north south east west"),
    _words("monday tuesday wednesday thursday friday saturday sunday"),
    _words("door window drawer"),
    _words("kitchen bedroom bathroom garage garden"),
    _words("knife fork spoon"),
    _words("tea coffee milk juice wine beer"),
    SHE | HE,
)
OPPOSITE_PARTICLES = frozenset(
    frozenset(pair.split("/")) for pair in _words("on/off up/down in/out to/from on/under in/from on/from over/under")
)

SAME_WORD = _groups(
    "woman lady, man guy gentleman, child kid, mother mom mum, father dad, grey gray, big large, small little, "
    "fridge refrigerator, sofa couch, tv television, phone telephone cellphone smartphone, bike bicycle, "
    "photo photograph, trash garbage rubbish, tap faucet, stairs staircase, car automobile, rug carpet, plate dish"
)
SAME_VERB = _groups(
    "close shut, turn_on switch_on, turn_off switch_off, pick_up grab, put_down set_down, put place, leave exit, "
    "sit sit_down, stand stand_up get_up, lie lie_down, kneel kneel_down, wake wake_up, open open_up, "
    "enter come_in walk_in go_in step_in, throw toss, talk speak, jump leap, shout yell, buy purchase, "
    "fix repair mend, start begin, hug embrace, fall fall_down fall_over, clap applaud, cut slice chop, drink sip"
)
# Verbs of one family may tell the same event. Verbs of different families do not.
FAMILIES = _groups(
    "go walk run move head step enter leave approach come jog rush hurry return arrive cross climb wander sprint, "
    "take pick grab lift hold fetch get carry collect raise remove pull catch, put place set lay drop hang lower, "
    "wash rinse clean scrub wipe sweep mop polish tidy brush, cut slice chop dice carve trim, "
    "look watch see stare glance gaze check read inspect examine, drink sip gulp, eat bite chew taste, "
    "talk say tell chat call shout answer ask whisper, laugh smile giggle grin, cook fry boil heat bake, "
    "pour fill, stir mix whisk, throw, open, close, lock, unlock, sit, stand rise, dry, peel, fold, unfold, "
    "write draw sign, kick, push, wave, jump hop, sleep nap lie, dance, sing, feed, water, paint, fix, buy, break, "
    "tighten screw fasten, loosen unscrew, light ignite, blow extinguish, load pack, wrap, measure weigh, count, "
    "sand, iron, stamp, label, ride drive, ring knock, press tap touch, pet stroke pat, hug, kiss, shake, nod, "
    "point, clap, plant, dig, empty, type, play, smell sniff, serve, spread, grate, squeeze, tie, zip, start, stop"
)
# These mean little without their object: "takes a sip" is drinking.
LIGHT_VERBS = _words("take get make have give go put do use turn")
ACTS = _words("sip drink gulp bite taste look glance nap walk step")
MOTIONS = _words("go walk run move head step enter come jog rush hurry return wander trot fly crawl dash")
OPPOSITE_VERBS = frozenset(
    frozenset(pair.split("/"))
    for pair in _words(
        "open/close enter/leave arrive/leave sit/stand push/pull start/stop raise/lower fill/empty throw/catch "
        "buy/sell give/take pick/put pick/drop take/put win/lose"
    )
)
