"""Model-written banks, predictions and subtitles in several languages, for the tests of encodings."""

import csv
import io
import json
import random

ENCODINGS = [
    ("pl", "cp1250"),
    ("pl", "iso8859_2"),
    ("tr", "cp1254"),
    ("cs", "cp1250"),
    ("fr", "cp1252"),
    ("de", "cp1252"),
    ("es", "cp1252"),
    ("en", "cp1252"),
    ("ru", "cp1251"),
    ("zh", "gbk"),
    ("tw", "big5"),
    ("ja", "cp932"),
    ("ko", "cp949"),
]
KINDS = ("csv", "json", "srt", "predictions")
_PHRASES = {
    "pl": (
        "Co robi kobieta, zanim usiądzie przy stole? | otwiera lodówkę | myje żółty kubek | Dlaczego "
        "mężczyzna wyszedł z pokoju? | ponieważ zadzwonił telefon | Gdzie chłopiec położył książkę? | na "
        "półce obok łóżka | Dziewczynka śmieje się i biegnie do ogrodu. | Ile osób widać na początku "
        "nagrania? | pięć | Nie wiem, czy zdążymy na pociąg. | Proszę, zamknij drzwi, jest już późno. "
    ),
    "tr": (
        "Kadın oturmadan önce ne yapıyor? | buzdolabını açıyor | bardağı yıkıyor | Adam neden odadan çıktı? | "
        "çünkü telefon çaldı | Çocuk kitabı nereye koydu? | yatağın yanındaki rafa | Küçük kız gülüyor ve "
        "bahçeye koşuyor. | Videonun başında kaç kişi görünüyor? | beş | Trene yetişir miyiz bilmiyorum. | "
        "Lütfen kapıyı kapat, İstanbul çok soğuk. "
    ),
    "cs": (
        "Co dělá žena, než si sedne ke stolu? | otevírá ledničku | myje žlutý hrnek | Proč muž odešel z "
        "místnosti? | protože zazvonil telefon | Kam chlapec položil knížku? | na poličku vedle postele | "
        "Holčička se směje a běží na zahradu. | Kolik lidí je vidět na začátku? | čtyři | Nevím, jestli "
        "stihneme příští vlak. | Prosím, zavři dveře, už je pozdě. "
    ),
    "fr": (
        "Que fait la femme avant de s’asseoir à table ? | elle ouvre le réfrigérateur | elle lave une théière "
        "| Pourquoi l’homme a-t-il quitté la pièce ? | parce que le téléphone a sonné | Où le garçon a-t-il "
        "posé le livre ? | sur l’étagère près du lit | Sa sœur rit et court derrière la maison. | Combien de "
        "personnes voit-on au début ? | zéro | Je ne sais pas si ça va être prêt. | Ferme la fenêtre, il est "
        "déjà tard. "
    ),
    "de": (
        "Was macht die Frau, bevor sie frühstückt? | sie öffnet den Kühlschrank | sie spült eine Tasse | "
        "Warum verlässt der Mann das Zimmer? | weil es draußen klingelt | Wohin legt der Junge die Bücher? | "
        "auf das große Regal | Das Mädchen lacht und läuft in den Garten. | Wie viele Männer sind zu sehen? | "
        "fünf | Ich weiß nicht, ob wir den Zug schaffen. | Bitte schließ die Tür, es ist spät. "
    ),
    "es": (
        "¿Qué hace la mujer antes de sentarse? | abre el frigorífico | lava una taza pequeña | ¿Por qué salió "
        "el hombre de la habitación? | porque sonó el teléfono | ¿Dónde puso el niño el libro? | en la "
        "estantería | La niña se ríe y corre al jardín. | ¿Cuántas personas se ven al principio? | dieciséis "
        "| No sé si llegaremos al tren mañana. | ¡Cierra la puerta, ya está oscuro! "
    ),
    "en": (
        "What’s the woman doing before she sits? | she says “hello” | the boy’s cup | Why doesn’t the man "
        "leave? | it is 25°C outside | Where is the café? | on the shelf – by the bed | She waits… and runs "
        "to the garden. | How many people’s faces are seen? | £5 | I don’t know if we’ll make it. | Close the "
        "door — it’s late. "
    ),
    "ru": (
        "Что делает женщина, прежде чем сесть? | открывает холодильник | моет чашку | Почему мужчина вышел из "
        "комнаты? | потому что зазвонил телефон | Куда мальчик положил книгу? | на полку у кровати | Девочка "
        "смеётся и бежит в сад. | Сколько человек видно в начале? | пять | Не знаю, успеем ли мы на поезд. | "
        "Пожалуйста, закрой дверь, уже поздно. "
    ),
    "zh": (
        "女人坐下之前做了什么？ | 打开冰箱 | 洗了一个杯子 | 男人为什么离开房间？ | "
        "因为电话响了 | 男孩把书放在哪里？ | 床边的书架上 | 小女孩笑着跑进花园。 | "
        "视频开头有几个人？ | 五个 | 我不知道我们能不能赶上火车。 | "
        "请把门关上，已经很晚了。 "
    ),
    "tw": (
        "女人坐下之前做了什麼？ | 打開冰箱 | 洗了一個杯子 | 男人為什麼離開房間？ | "
        "因為電話響了 | 男孩把書放在哪裡？ | 床邊的書架上 | 小女孩笑著跑進花園。 | "
        "影片開頭有幾個人？ | 五個 | 我不知道我們能不能趕上火車。 | "
        "請把門關上，已經很晚了。 "
    ),
    "ja": (
        "女性は座る前に何をしますか？ | 冷蔵庫を開ける | コップを洗う | "
        "男性はなぜ部屋を出ましたか？ | 電話が鳴ったから | 少年は本をどこに置きましたか？ "
        "| ベッドの横の棚 | 女の子は笑って庭へ走ります。 | 最初に何人いますか？ | 五人 "
        "| 電車に間に合うかわかりません。 | ドアを閉めてください、もう遅いです。 "
    ),
    "ko": (
        "여자는 앉기 전에 무엇을 합니까? | 냉장고를 연다 | 컵을 씻는다 | 남자는 "
        "왜 방을 나갔습니까? | 전화가 울려서 | 소년은 책을 어디에 두었습니까? | "
        "침대 옆 선반 | 소녀가 웃으며 정원으로 달려갑니다. | 처음에 몇 명이 "
        "보입니까? | 다섯 명 | 기차를 탈 수 있을지 모르겠어요. | 문을 닫아 "
        "주세요, 벌써 늦었어요. "
    ),
    "ascii": (
        "What does the woman do before she sits? | opens the fridge | washes a cup | Why did the man leave "
        "the room? | the phone rang | Where did the boy put the book? | on the shelf by the bed | The girl "
        "laughs and runs to the garden. | How many people are seen at first? | five "
    ),
}


def sample(kind, language, rows, *, foreign_rows=None):
    """A file's text. With `foreign_rows`, only so many rows hold a phrase of the language, and the rest is ASCII."""
    rng = random.Random(f"{kind} {language} {rows}")
    foreign = set(rng.sample(range(rows), foreign_rows or rows))

    def phrase(is_foreign):
        return rng.choice(_PHRASES[language if is_foreign else "ascii"].split("|")).strip()

    texts = [phrase(row in foreign) for row in range(rows)]
    if kind == "srt":
        times = (f"00:{row // 60:02}:{row % 60:02}" for row in range(rows))
        return "".join(f"{at + 1}\n{time},000 --> {time},900\n{texts[at]}\n\n" for at, time in enumerate(times))
    if kind == "predictions":
        return _table([("question_id", "prediction"), *((f"q{at}", text) for at, text in enumerate(texts))])
    records = [
        (f"q{at}", rng.randrange(10**10), text, *(phrase(not foreign_rows) for _ in "ABCD"), "A")
        for at, text in enumerate(texts)
    ]
    header = ("question_id", "video_id", "question", "a0", "a1", "a2", "a3", "answer")
    if kind == "csv":
        return _table([header, *records])
    return json.dumps([dict(zip(header, record, strict=True)) for record in records], ensure_ascii=False, indent=2)


def _table(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
