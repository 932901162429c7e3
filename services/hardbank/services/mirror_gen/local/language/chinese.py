"""Reads Chinese text as clauses, and compares them by their characters. The embedding model knows no Chinese."""

import re
from dataclasses import replace

from hardbank.services.mirror_gen.local.language.clauses import PERSON, THING, Actor, Clause, Fit, Mood, Similarity

SCENERY = ("镜头", "画面", "屏幕", "背景", "字幕", "音乐")

_NOUNS = {
    "she": "女人 女子 女士 女生 女孩 妈妈 母亲 奶奶 姐姐 妹妹 阿姨 妻子 女儿 姑娘",
    "he": "男人 男子 男士 男生 男孩 爸爸 父亲 爷爷 哥哥 弟弟 叔叔 丈夫 儿子",
    PERSON: "孩子 小孩 宝宝 婴儿 老人 老师 学生 厨师 医生 护士 司机 工人 顾客 客人 服务员 警察 主人 店员",
    "it": "狗 猫 鸟 兔子 猴子",
}
_KINDS = {noun: kind for kind, nouns in _NOUNS.items() for noun in nouns.split()}
_PRONOUNS = {"她": "she", "他": "he", "它": "it", "我": "i", "你": "you"}
_SAME_NOUN = {"女子": "女人", "女士": "女人", "男子": "男人", "男士": "男人", "小孩": "孩子"}
_COLOURS = dict(zip("红蓝绿黄黑白灰紫粉", "red blue green yellow black white grey purple pink".split(), strict=True))  # noqa: SIM905
# What a predicate commonly starts with. It tells where a name ends, and whether a clause has dropped its subject.
_OPENERS = (
    "打关拿放走跑坐站吃喝洗切看开穿脱进出把将在又给从向用去来回倒擦扫拖写读说唱跳推拉抱捡扔踢接挂收整浇喂煮炒"
    "锁敲戴摘躺睡起离按翻搬递取拍挥笑哭买叠刷系端掏点停爬骑没不想正先再也就对跟和往差几忘试似可"
)
_SUBJECT = re.compile(
    r"(?P<pronoun>[她他它我你]们?)(?!的)"
    r"|(?:[一那这][个位名只条]|(?P<other>另一[个位名只条]))?(?P<traits>[^把给和在向]{1,7}的|[小老大年轻红蓝绿黄黑白灰色衣]{0,3}?)"
    rf"(?P<noun>{'|'.join(_KINDS)})(?!的)"
    rf"|(?P<name>[小老阿王李张刘陈杨赵黄周吴徐孙朱胡林何郭](?:[小晓建志国秀美][^{_OPENERS}]|[^{_OPENERS}]))(?!的)"
    rf"|(?:一[个位名])?(?P<role>[^{_OPENERS}][^把给和在向]{{0,2}}[员师者])(?!的)"
)
_THEN = re.compile(r"^(?:然后|接着|随后|之后|最后|接下来|后来)")
_ASIDES = re.compile(
    r"^(?:然后|接着|随后|之后|最后|接下来|后来|首先|这时|突然|终于|正在|开始|继续|再次|(.)\1地|[小认仔迅缓][心真细速慢]地|[先又再也就正并还])+"
)
_FILLERS = re.compile(r"[了着过的地得把将\W]|一[个只本杯件把张条些下]")
_DENIED = re.compile(r"^(?:没|不|未|别|想|打算|准备|差点|几乎|拒绝|忘|假装|计划|考虑|要)|没有|却没")
_UNSURE = re.compile(r"可能|似乎|好像|也许|试图|尝试|如果")
_UNDATED = re.compile(r"(?:之[前后]|以[前后]|(?<![然最随身背向往面])[前后])$|此前|之前|早些|昨天|回忆|曾经")
_AT_ONE_REMOVE = re.compile(r"[看让叫听等帮请离]")
_CONTRASTS = (
    "开关",
    "起下",
    "上下",
    "进出",
    "穿脱",
    "戴摘",
    "左右",
    "大小",
    "推拉",
    "紧松",
    "前后",
    "一二两三四五六七八九十",
)
# Verbs of one family may tell the same event. Verbs of different families do not.
_FAMILIES = (
    "看读翻",
    "洗擦刷扫拖",
    "拿取捡端抱接",
    "放摆挂",
    "走跑进出来去回",
    "吃尝",
    "切削",
    "煮炒烧",
    *"喝倒开关扔踢写买喂浇穿脱推拉",
)
_SAME_CHARACTERS = (
    ("关闭", "关"),
    ("关上", "关"),
    ("关掉", "关"),
    ("打开", "开"),
    ("清洗", "洗"),
    ("查看", "看"),
    ("色", ""),
)


def read(text: str) -> list[Clause]:
    clauses: list[Clause] = []
    step = 0
    for piece in re.split(r"[，。！？；,.!?;]|(?=然后|接着|随后|并且)|(?<=之[前后])(?=.)", text):
        piece = piece.strip()
        step += bool(_THEN.match(piece))
        if clause := _read_clause(piece):
            inherits = clauses and clause.actor is None
            clauses.append(replace(clause, step=step, actor=clauses[-1].actor if inherits else clause.actor))
    return clauses


def read_actor(text: str) -> Actor | None:
    actor, rest = split_subject(text)
    return actor if actor and not rest else Actor(text, PERSON, text, named=True) if text else None


def split_subject(text: str) -> tuple[Actor | None, str]:
    found = _SUBJECT.match(text)
    if not found or (found["traits"] and found["traits"][0] in _OPENERS and found["traits"][0] not in "穿戴"):
        return None, text
    rest = text[found.end() :]
    if pronoun := found["pronoun"]:
        return Actor(pronoun, _PRONOUNS.get(pronoun, "they")), rest
    if name := found["name"]:
        return Actor(name, PERSON, name, named=True), rest
    if role := found["role"]:
        return Actor(role, PERSON, role), rest
    traits = {_COLOURS.get(character, character) for character in found["traits"] if character not in "穿着的色衣服小"}
    traits |= {"another"} if found["other"] else set()
    shown = re.sub(r"^一[个位名只条]", "", found[0])
    return Actor(shown, _KINDS[found["noun"]], _SAME_NOUN.get(found["noun"], found["noun"]), frozenset(traits)), rest


def compare(phrase: Clause, event: Clause) -> Similarity:
    ours, theirs = phrase.verb, event.verb
    if not ours.startswith("在"):
        theirs = re.sub("^在.{1,6}?[里中](?=.)", "", theirs)
    fronted = re.search("[把将]", phrase.rest + event.rest)
    if ours == theirs or (fronted and len(ours) == len(theirs) and ours in theirs * 2):
        return Similarity(Fit.EXACT)
    only_ours, only_theirs = set(ours) - set(theirs), set(theirs) - set(ours)
    if any(only_ours & set(kind) and only_theirs & set(kind) for kind in (*_CONTRASTS, _COLOURS)):
        return Similarity(Fit.NO)
    start, end = _shared_start(ours, theirs), _shared_start(ours[::-1], theirs[::-1])
    added = theirs[start : len(theirs) - end]
    if len(theirs) > len(ours) > 1 and start + end >= len(ours) and not _AT_ONE_REMOVE.search(added):
        # What follows a noun usually makes it another thing: 手机 and 手机壳.
        return Similarity(Fit.SURE if end or added[0] in "门在到来去" else Fit.MAYBE)
    families = [family for family in _FAMILIES if ours[0] in family or theirs[0] in family]
    if len(families) > 1 and not fronted and ours[0] not in theirs:
        return Similarity(Fit.NO)
    shared = (set(ours) & set(theirs)) - set("子上下起里")
    one_word = len(ours) == len(theirs) == 2 and not families  # 签名 and 签字
    if only_ours and only_theirs and not one_word and shared <= set(ours[: min(start, 2)]):
        return Similarity(Fit.NO)  # At most the verb is the same.
    if end > 1 and shared <= set(ours[-end:]) and only_ours and only_theirs:
        return Similarity(Fit.OPEN)  # Only the object is the same.
    return Similarity(Fit.MAYBE if shared else Fit.NO)


def _shared_start(one: str, other: str) -> int:
    shorter = min(len(one), len(other))
    return next((i for i in range(shorter) if one[i] != other[i]), shorter)


def _read_clause(piece: str) -> Clause | None:
    actor, rest = split_subject(_ASIDES.sub("", piece))
    rest = _ASIDES.sub("", rest)
    verb = _FILLERS.sub("", rest)
    for long, short in _SAME_CHARACTERS:
        verb = verb.replace(long, short)
    if not verb:
        return None
    if actor is None and rest[0] not in _OPENERS:
        actor = Actor("", THING)  # Its subject, if it has one, stays in the predicate.
    moods = ((_UNDATED, piece, Mood.UNDATED), (_DENIED, rest, Mood.DENIED), (_UNSURE, rest, Mood.UNSURE))
    mood = next((mood for pattern, text, mood in moods if pattern.search(text)), Mood.DONE)
    return Clause(actor, verb, mood=mood, chinese=True, words=frozenset(verb), rest=rest)
