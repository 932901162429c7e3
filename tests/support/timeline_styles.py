"""The people, actions and phrasings from which timelines are made. All of the wording is model-written."""

# Near twins share a line.
# ruff: noqa: E501

from tests.support.timelines import Style

HOME = Style(
    actors=(
        ("a woman", "the woman", "she"),
        ("a girl", "the girl", "she"),
        ("a man in a red shirt", "the man in a red shirt", "he"),
        ("a man in blue jeans", "the man in blue jeans", "he"),
        ("a boy", "the boy", "he"),
        ("Anna", "Anna", "she"),
        ("the chef", "the chef", "he"),
    ),
    actions="""
open/opens/opened/opening the door; close/closes/closed/closing the door = shut/shuts/shut/shutting the door
open/opens/opened/opening the fridge = open/opens/opened/opening the refrigerator; open/opens/opened/opening the window
pick/picks/picked/picking up the red cup = pick/picks/picked/picking the red cup up; pick/picks/picked/picking up the blue cup
turn/turns/turned/turning on the light = switch/switches/switched/switching the light on; turn/turns/turned/turning off the light
sit/sits/sat/sitting on the sofa = sit/sits/sat/sitting down on the couch; stand/stands/stood/standing up
put/puts/put/putting on a coat; take/takes/took/taking off a coat
wash/washes/washed/washing a plate = clean/cleans/cleaned/cleaning a dish; dry/dries/dried/drying a plate
crack/cracks/cracked/cracking two eggs; crack/cracks/cracked/cracking three eggs
walk/walks/walked/walking upstairs; walk/walks/walked/walking downstairs
lock/locks/locked/locking the gate; unlock/unlocks/unlocked/unlocking the gate
drink/drinks/drank/drinking some coffee = take/takes/took/taking a sip of coffee; pour/pours/poured/pouring some coffee
put/puts/put/putting the book on the shelf; put/puts/put/putting the book on the table
answer/answers/answered/answering the phone; plug/plugs/plugged/plugging in the phone charger
water/waters/watered/watering the plants
feed/feeds/fed/feeding the cat; stroke/strokes/stroked/stroking the cat
read/reads/read/reading a newspaper
slice/slices/sliced/slicing an onion = cut/cuts/cut/cutting an onion; peel/peels/peeled/peeling an onion
wave/waves/waved/waving at the camera
sweep/sweeps/swept/sweeping the floor
laugh/laughs/laughed/laughing
tie/ties/tied/tying a shoelace
throw/throws/threw/throwing a ball = toss/tosses/tossed/tossing a ball; catch/catches/caught/catching a ball
""",
    captions=("{name} {now}.", "{name} {past}.", "{name} is {ing}.", "Then {name} slowly {now}.", "{name} {now}"),
    retold=("After {before[ing]}, {name} {now}.",),
    non_events=(
        "{name} does not {base}.",
        "{name} wants to {base}.",
        "{name} almost {now}.",
        "{name} didn't {base}.",
        "{name} thinks about {ing}.",
    ),
    fillers=(
        "The camera pans across the room.",
        "The room is quiet.",
        "Nothing happens.",
        "The screen fades to black.",
    ),
    plain=(
        ("What does {name} do {pole} {pronoun} {now}?", "{now}"),
        ("what did {name} do {pole} {ing}", "{base}"),
        ("what does {name} do {pole} {ing} in the middle of the video", "{ing}"),
        ("{pole} {other} {now}, what happens?", "{name} {now}"),
        ("What did {name} do {pole} {other} {past}?", "{past}"),
        ("{pole} {ing}, what does {name} do?", "{pronoun} {now}."),
    ),
    tight=(
        ("What does {name} do right {pole} {pronoun} {now}?", "{now}"),
        ("What happens immediately {pole} {other} {now}?", "{name} {now}."),
        ("Just {pole} {ing}, what did {name} do?", "{past}"),
    ),
    outermost=(
        ("Which of these happens {pole}?", "{name} {now}"),
        ("What does {name} do {pole}?", "{now}"),
        ("Which of the following did {name} do {pole}?", "{ing}"),
    ),
)

HOME_CHINESE = Style(
    actors=(("一个女人", "女人", "她"), ("一个男孩", "男孩", "他"), ("小明", "小明", "他"), ("妈妈", "妈妈", "她")),
    actions="""
打开门/打开门/打开了门/打开门 = 把门打开; 关上门/关上门/关上了门/关上门
打开冰箱/打开冰箱/打开了冰箱/打开冰箱; 打开窗户
拿起红色的杯子; 拿起蓝色的杯子
坐下/坐下/坐下了/坐下; 站起来
穿上外套; 脱下外套
洗盘子 = 清洗盘子; 擦桌子
喝咖啡/喝咖啡/喝了咖啡/喝咖啡; 倒咖啡
走进厨房; 走出厨房
喂猫
看报纸 = 读报纸
切洋葱
扫地
接电话
给花浇水 = 浇花
""",
    captions=("{name}{now}。", "{name}{past}。", "然后{name}{now}。", "{name}正在{ing}"),
    non_events=("{name}没有{base}。", "{name}想{base}。", "{name}差点{base}。"),
    fillers=("镜头扫过房间。", "房间里很安静。"),
    plain=(
        ("{name}在{now}{pole}做了什么？", "{now}"),
        ("在{other}{now}{pole}，{name}做了什么？", "{past}"),
        ("{other}{now}{pole}发生了什么？", "{name}{now}"),
    ),
    tight=(("就在{other}{now}{pole}，{name}做了什么？", "{now}"),),
    outermost=(("{name}{pole}做了什么？", "{now}"), ("以下哪件事{pole}发生？", "{name}{now}")),
    poles=(("之后", "之前"), ("最后", "最先")),
)


WORKSHOP = Style(
    actors=(
        ("a mechanic", "the mechanic", "she"),
        ("an old man", "the old man", "he"),
        ("a young lady with a ponytail", "the young lady with a ponytail", "she"),
        ("Marcus", "Marcus", "he"),
        ("Priya", "Priya", "she"),
        ("a little boy wearing a cap", "the little boy wearing a cap", "he"),
        ("the courier", "the courier", "he"),
    ),
    actions="""
tighten/tightens/tightened/tightening a bolt; loosen/loosens/loosened/loosening a bolt
inflate/inflates/inflated/inflating the front tyre = pump/pumps/pumped/pumping up the front tyre; inflate/inflates/inflated/inflating the rear tyre
climb/climbs/climbed/climbing up the ladder; climb/climbs/climbed/climbing down the ladder
load/loads/loaded/loading crates into the van; unload/unloads/unloaded/unloading crates from the van
start/starts/started/starting the engine; stop/stops/stopped/stopping the engine
sign/signs/signed/signing a form; stamp/stamps/stamped/stamping a form
hang/hangs/hung/hanging a jacket on the hook = hang/hangs/hung/hanging up a jacket on the hook
sand/sands/sanded/sanding a plank; paint/paints/painted/painting a plank; measure/measures/measured/measuring a plank
wipe/wipes/wiped/wiping the windscreen = clean/cleans/cleaned/cleaning the windshield
roll/rolls/rolled/rolling up the shutter; roll/rolls/rolled/rolling down the shutter
check/checks/checked/checking the clock = look/looks/looked/looking at the clock
drop/drops/dropped/dropping a spanner; find/finds/found/finding a spanner
eat/eats/ate/eating a sandwich; unwrap/unwraps/unwrapped/unwrapping a sandwich
label/labels/labelled/labelling parcel 7; label/labels/labelled/labelling parcel 12
sneeze/sneezes/sneezed/sneezing
ring/rings/rang/ringing the bell
ride/rides/rode/riding a bicycle = ride/rides/rode/riding a bike
empty/empties/emptied/emptying the bucket; fill/fills/filled/filling the bucket
light/lights/lit/lighting a lantern; blow/blows/blew/blowing out a lantern
count/counts/counted/counting the coins
go/goes/went/going into the office = enter/enters/entered/entering the office; leave/leaves/left/leaving the office
lay/lays/laid/laying a tarp on the ground
""",
    captions=(
        "{name} {now}.",
        "Next, {name} {past}.",
        "{name} can be seen {ing}.",
        "In the yard, {name} {now}.",
        "{name} carefully {now}, looking tired.",
        "{name} begins to {base}.",
    ),
    retold=("Once done {before[ing]}, {name} {now}.", "{name} {now} after {before[ing]}."),
    non_events=(
        "{name} never {now}.",
        "{name} is about to {base}, but hesitates.",
        "{name} decides not to {base}.",
        "{name} forgets to {base}.",
        "{name} would like to {base}.",
    ),
    fillers=("A wide shot of the yard.", "Upbeat music plays.", "[no sound]", "There is a logo in the corner."),
    plain=(
        ("{pole} {other} {past}, what did {name} do?", "{past}"),
        ("What is {name} doing {pole} {pronoun} {now}?", "{ing}"),
        ("Which event takes place {pole} {other} {now}?", "{name} {now}."),
        ("In the video, what does {name} do {pole} {ing}?", "{base}"),
        ("what did {name} do {pole} {pronoun} {past} near the end", "{base}"),
        ("Which action does {name} take {pole} {ing}?", "{now}"),
    ),
    tight=(
        ("Directly {pole} {other} {now}, what does {name} do?", "{pronoun} {now}."),
        ("What occurred just {pole} {other} {past}?", "{name} {past}."),
        ("What's {name} doing right {pole} {ing}?", "{ing}"),
    ),
    outermost=(
        ("Of these actions, which does {name} do {pole}?", "{now}"),
        ("Which of the following events occurs {pole} in the video?", "{name} {now}."),
        ("Which one did {name} do {pole}?", "{base}"),
    ),
)

WORKSHOP_CHINESE = Style(
    actors=(
        ("一位老人", "老人", "他"),
        ("张伟", "张伟", "他"),
        ("一个穿红衣服的女孩", "穿红衣服的女孩", "她"),
        ("快递员", "快递员", "他"),
    ),
    actions="""
拧紧螺丝 = 把螺丝拧紧; 拧松螺丝
爬上梯子/爬上梯子/爬上了梯子/爬上梯子; 爬下梯子
启动汽车/启动汽车/启动了汽车/启动汽车 = 发动汽车
签名 = 签字
搬起箱子; 放下箱子/放下箱子/放下了箱子/放下箱子
戴上手套; 摘下手套
骑自行车
按门铃/按门铃/按了门铃/按门铃
数硬币
吃三明治/吃三明治/吃了一个三明治/吃三明治
给轮胎打气
测量木板; 粉刷木板
点亮灯笼
""",
    captions=("{name}{past}。", "接着，{name}{now}。", "{name}在院子里{now}。", "{name}慢慢地{now}"),
    non_events=("{name}并没有{base}。", "{name}打算{base}。", "{name}忘了{base}。"),
    fillers=("院子的全景。", "背景音乐响起。"),
    plain=(
        ("{name}{now}{pole}干了什么？", "{now}"),
        ("视频中，{other}{now}{pole}，{name}做了哪件事？", "{now}"),
        ("在{other}{now}{pole}，发生了什么事？", "{name}{past}"),
    ),
    tight=(("{name}{now}{pole}紧接着做了什么？", "{past}"),),
    outermost=(("{name}{pole}做的是什么？", "{now}"), ("下列哪件事{pole}发生？", "{name}{now}")),
    poles=(("以后", "以前"), ("最后", "最先")),
)

OUTDOORS = Style(
    actors=(
        ("a hiker", "the hiker", "she"),
        ("a bearded man", "the bearded man", "he"),
        ("James", "James", "he"),
        ("Rose", "Rose", "she"),
        ("a teenager in a green hoodie", "the teenager in a green hoodie", "he"),
        ("a tall woman", "the tall woman", "she"),
        ("the ranger", "the ranger", "she"),
    ),
    actions="""
pitch/pitches/pitched/pitching the tent = set/sets/set/setting up the tent; pack/packs/packed/packing away the tent
cross/crosses/crossed/crossing the bridge = walk/walks/walked/walking across the bridge; cross/crosses/crossed/crossing the stream
gather/gathers/gathered/gathering firewood = collect/collects/collected/collecting firewood; stack/stacks/stacked/stacking firewood
zip/zips/zipped/zipping the backpack; unzip/unzips/unzipped/unzipping the backpack
study/studies/studied/studying a map; fold/folds/folded/folding a map
take/takes/took/taking a photo of the lake; swim/swims/swam/swimming in the lake
get/gets/got/getting into the canoe; get/gets/got/getting out of the canoe
raise/raises/raised/raising a yellow flag; raise/raises/raised/raising a white flag
whistle/whistles/whistled/whistling
boil/boils/boiled/boiling water; spill/spills/spilled/spilling water
apply/applies/applied/applying sunscreen
trip/trips/tripped/tripping over a root
point/points/pointed/pointing at a hawk
roast/roasts/roasted/roasting marshmallows
stretch/stretches/stretched/stretching
cast/casts/cast/casting a fishing line; reel/reels/reeled/reeling in a trout
lean/leans/leaned/leaning against a tree; hide/hides/hid/hiding behind a tree
play/plays/played/playing the harmonica
wring/wrings/wrung/wringing out a towel
""",
    captions=(
        "{name} {now}",
        "{name} {past}.",
        "After that, {name} {now}.",
        "Now {name} is {ing}.",
        "We see {name} {ing}.",
    ),
    retold=("{name} stops {before[ing]} and {now}.",),
    non_events=(
        "{name} doesn't {base}.",
        "{name} plans to {base} later.",
        "{name} talks about {ing}.",
        "{name} refuses to {base}.",
    ),
    fillers=("Clouds drift over the hills.", "Birds are singing.", "Close-up of some moss.", "The sun is low."),
    plain=(
        ("What does {name} do {pole} {other} {now}?", "{now}"),
        ("What happened {pole} {other} {past}?", "{name} {past}"),
        ("Which of the following does {name} do {pole} {ing}?", "{ing}"),
        ("{pole} {pronoun} {now}, what does {name} do?", "{now}"),
    ),
    tight=(
        ("What did {name} do immediately {pole} {ing}?", "{past}"),
        ("What does {name} do just {pole} {pronoun} {now}?", "{now}"),
    ),
    outermost=(("What did {name} do {pole}?", "{past}"), ("Which event happened {pole}?", "{name} {past}.")),
)

OUTDOORS_CHINESE = Style(
    actors=(("一名男子", "男子", "他"), ("李娜", "李娜", "她"), ("小女孩", "小女孩", "她"), ("导游", "导游", "他")),
    actions="""
搭帐篷 = 搭起帐篷; 收起帐篷
过桥; 过河
捡柴火; 点燃柴火
查看地图 = 看地图; 折叠地图
拍照; 游泳
上船; 下船
举起黄旗; 举起白旗
吹口哨
烧水
涂防晒霜
烤棉花糖
钓鱼
""",
    captions=("{name}{now}", "随后{name}{now}。", "{name}开始{now}。"),
    non_events=("{name}不{base}。", "{name}准备{base}。"),
    fillers=("远处是群山。", "天色渐暗。"),
    plain=(("{name}在{now}{pole}做什么？", "{now}"), ("{other}{now}{pole}，{name}做了什么事？", "{now}")),
    tight=(("{name}在{now}{pole}马上做了什么？", "{now}"),),
    outermost=(("{name}{pole}做了哪件事？", "{now}"), ("哪件事{pole}发生？", "{name}{now}")),
    poles=(("之后", "之前"), ("最后", "首先")),
)

SETS = {
    "home": (HOME, HOME, HOME, HOME_CHINESE),
    "workshop": (WORKSHOP, WORKSHOP, WORKSHOP, WORKSHOP_CHINESE),
    "outdoors": (OUTDOORS, OUTDOORS, OUTDOORS, OUTDOORS_CHINESE),
}
