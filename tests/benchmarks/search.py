"""How often search puts the right caption first, by embeddings alone and as it is. The samples are model-written.

python -m tests.benchmarks.search [EMBEDDING_MODEL]
"""

import sys
from pathlib import Path

import numpy as np

from hardbank.services.materials.encoder import Encoder
from hardbank.services.materials.search import _Index
from hardbank.shared.domain.word_overlap import spaced
from hardbank.v1.materials_pb2 import Node

# Each is a caption with an exact phrase in brackets, and then a paraphrase.
CAPTIONS = {
    "Chinese": """
        她把[钥匙藏进抽屉]里 收好开门的东西|厨师正在[翻炒蘑菇] 做菜|
        一只狗在草地上[追皮球] 小犬玩耍|邮递员[敲了敲窗户] 送信的人来了|
        老人在河边[钓鲤鱼] 爷爷捕鱼|男孩[修理自行车]的链条 孩子修单车|
        护士给病人[量血压] 医院检查身体|火车缓缓[驶入站台] 列车到达|
        女孩在舞台上[弹钢琴] 音乐演奏|外面突然[下起暴雨] 天气变坏
    """,
    "Japanese": """
        彼女は[鍵を引き出しに]隠す キーをしまう|料理人が[茸を炒める] シェフの調理|
        犬が芝生で[ボールを追う] 子犬の遊び|郵便配達員が[窓を叩く] 手紙を届ける人|
        老人が川で[鯉を釣る] おじいさんの魚とり|少年が[自転車を修理]する 男の子がチェーンを直す|
        看護師が[血圧を測る] 病院の検査|列車が[駅に到着]する 電車が来た|
        少女が舞台で[ピアノを弾く] 音楽の演奏|外で急に[豪雨が降る] 悪い天気
    """,
    "English": """
        She [hides the key] in a drawer. putting something away|The cook [fries mushrooms]. making a meal|
        A dog [chases a ball] on the lawn. a puppy playing|The postman [taps on the window]. mail is delivered|
        An old man [angles for carp]. grandfather goes fishing|A boy [repairs a bicycle]. fixing a bike|
        A nurse [takes his blood pressure]. a medical check|A train [pulls into the station]. railway arrival|
        A girl [plays the piano] on stage. a concert|Outside, [heavy rain] begins. bad weather
    """,
}


def main():
    encoder = Encoder.load(Path(sys.argv[1]) if sys.argv[1:] else None)
    print(f"{encoder.name}: right of 10, by embeddings alone and by search")
    for language, text in CAPTIONS.items():
        pairs = [each.strip().split(". " if language == "English" else " ") for each in text.split("|")]
        captions = [marked.replace("[", "").replace("]", "") for marked, _ in pairs]
        phrases = [marked.partition("[")[2].partition("]")[0] for marked, _ in pairs]
        vectors = np.stack([encoder.encode(caption) for caption in captions])
        index = _Index([Node(start=at) for at in range(len(pairs))], vectors, list(map(spaced, captions)))
        for kind, queries in (("phrases", phrases), ("paraphrases", [other for _, other in pairs])):
            asked = list(enumerate((query, encoder.encode(query)) for query in queries))
            alone = sum(np.argmax(vectors @ vector) == at for at, (_, vector) in asked)
            found = sum(index.best(range(len(pairs)), *query, 1)[0].node.start == at for at, query in asked)
            print(f"  {language:10}{kind:13}{alone:3}{found:4}")


if __name__ == "__main__":
    main()
