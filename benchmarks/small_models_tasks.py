"""The small-model tasks. A model wrote them before any tuning, and a seeded draw sets half of each group aside."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

# Every task starts in a folder with these files.
FILES = {
    "notes.txt": "The code word is marigold.\n",
    "price.txt": "348\n",
    "stock.txt": "1275\n",
    "city.txt": "Beijing\n",
    "trip.txt": "Next stop: Greenwich\n",
    "owner.txt": "This laptop belongs to Ingrid Solheim.\n",
    "config.ini": "port = 8080\nmode = draft\n",
    "index.txt": "The answer is in notes.txt\n",
    "meeting.txt": "会议在 512 房间举行。\n",
    "count.txt": "764\n",
    "place.txt": "杭州\n",
    "todo.txt": "周五买牛奶\n",
}
# The day's high in the scripted weather service, by latitude. Each place has its own, so a guess cannot pass.
HIGHS = {48.85: 23.7, 39.91: 31.4, 51.48: 16.9, 30.29: 27.6, 51.21: 14.3}

# A tool, and a pattern that one of its successful results must match.
Call = tuple[str, str]


@dataclass(frozen=True)
class Task:
    prompt: str
    calls: Sequence[Call] = ()
    # Patterns that the answer must all hold.
    says: Sequence[str] = ()
    # A pattern for the whole text of each file that must change. No other may.
    writes: Mapping[str, str] = field(default_factory=dict)
    kind: str = ""
    language: str = ""


def number(value: float) -> str:
    return rf"(?<![\d.]){str(value).replace('.', '[.]')}(?![.]?\d*[1-9]|\d)"


def gives(value: float) -> Call:
    return "calculate", f"^{number(value)}$"


def reads(path: str) -> Call:
    return "read_file", FILES[path].strip()


def sums(prompt: str, *values: float, after: Sequence[Call] = ()) -> Task:
    return Task(prompt, [*after, *map(gives, values)], [*map(number, values)])


def highs(prompt: str, *values: float, after: Sequence[Call] = ()) -> Task:
    return Task(prompt, [*after, *(("get_weather", number(value)) for value in values)], [*map(number, values)])


def saves(prompt: str, value: float, path: str, after: Sequence[Call] = ()) -> Task:
    return Task(prompt, [*after, gives(value)], writes={path: f".*{number(value)}.*"})


PARIS, BEIJING, GREENWICH, HANGZHOU, YORKTON = HIGHS.values()

GROUPS = {
    ("single", "en"): [
        sums("What is 638 * 47?", 29986),
        sums("Divide 91356 by 276.", 331),
        sums("A crate holds 144 eggs. How many eggs are in 37 crates?", 5328),
        sums("What is 17 percent of 2300?", 391),
        highs("How warm will it get in Paris today?", PARIS),
        highs("Give me tomorrow's forecast for Yorkton.", YORKTON),
        Task("What is the code word in notes.txt?", [reads("notes.txt")], ["marigold"]),
        Task("Open owner.txt and tell me whose laptop this is.", [reads("owner.txt")], ["Ingrid"]),
        Task("Create hello.txt containing the words good morning", writes={"hello.txt": "good morning[.!]?"}),
        Task("In config.ini, replace draft with final.", writes={"config.ini": "port = 8080\nmode = final"}),
    ],
    ("single", "zh"): [
        sums("计算 729 乘以 58。", 42282),
        sums("8642 减去 3957 等于多少？", 4685),
        sums("每本书 68 元，买 143 本一共多少钱？", 9724),
        sums("3 的 11 次方是多少？", 177147),
        highs("北京今天最高气温是多少？", BEIJING),
        highs("查一下杭州明天的天气。", HANGZHOU),
        Task("读取 meeting.txt，告诉我会议在哪个房间。", [reads("meeting.txt")], [number(512)]),
        Task("price.txt 里写的数字是多少？", [reads("price.txt")], [number(348)]),
        Task("把“你好世界”写入 greeting.txt。", writes={"greeting.txt": "你好世界"}),
        Task("把 config.ini 里的 8080 改成 9090。", writes={"config.ini": "port = 9090\nmode = draft"}),
    ],
    ("dependent", "en"): [
        saves("Multiply 417 by 86 and save the result in product.txt.", 35862, "product.txt"),
        saves("Put the value of 9182 + 7465 into sum.txt.", 16647, "sum.txt"),
        sums("Read price.txt and multiply the number in it by 27.", 9396, after=[reads("price.txt")]),
        sums("Take the number in stock.txt and subtract 389 from it.", 886, after=[reads("stock.txt")]),
        highs("Read city.txt, then get the weather for the city it names.", BEIJING, after=[reads("city.txt")]),
        highs("My next stop is in trip.txt. What is the weather there?", GREENWICH, after=[reads("trip.txt")]),
        Task("Copy the text of notes.txt to backup.txt.", [reads("notes.txt")], writes={"backup.txt": ".*marigold.*"}),
        Task(
            "Look up the weather in Paris and write it to paris.txt.",
            [("get_weather", number(PARIS))],
            writes={"paris.txt": f".*{number(PARIS)}.*"},
        ),
        Task("Read index.txt, then read the file it mentions and tell me what that says.", [], ["marigold"]),
        saves("Read stock.txt, double the number, and write that to double.txt.", 2550, "double.txt"),
    ],
    ("dependent", "zh"): [
        saves("算出 256*789，然后把结果写到 out.txt。", 201984, "out.txt"),
        saves("把 7344 除以 48 的结果保存到 answer.txt。", 153, "answer.txt"),
        sums("读取 count.txt，把里面的数字乘以 19。", 14516, after=[reads("count.txt")]),
        sums("price.txt 里的数加上 4879 是多少？", 5227, after=[reads("price.txt")]),
        highs("先读 place.txt，再查那个城市的天气。", HANGZHOU, after=[reads("place.txt")]),
        highs("city.txt 里写着一个城市，那里今天天气怎么样？", BEIJING, after=[reads("city.txt")]),
        Task("读取 todo.txt，把内容写入 copy.txt。", [reads("todo.txt")], writes={"copy.txt": ".*周五买牛奶.*"}),
        Task(
            "查询北京的天气，并保存到 weather.txt。",
            [("get_weather", number(BEIJING))],
            writes={"weather.txt": f".*{number(BEIJING)}.*"},
        ),
        Task("读 meeting.txt，把房间号写进 room.txt。", [reads("meeting.txt")], writes={"room.txt": ".*512.*"}),
        saves("读取 count.txt，给这个数加 236，再把结果写入 total.txt。", 1000, "total.txt"),
    ],
    ("parallel", "en"): [
        sums("Work out 83 * 97 and also 5124 / 12.", 8051, 427),
        highs("What are today's highs in Paris and Beijing?", PARIS, BEIJING),
        Task(
            "Tell me the weather in Greenwich, and what 64 * 73 is.",
            [("get_weather", number(GREENWICH)), gives(4672)],
            [number(GREENWICH), number(4672)],
        ),
        Task("Show me what is in price.txt and stock.txt.", [], [number(348), number(1275)]),
        Task("Write red to a.txt and blue to b.txt.", writes={"a.txt": "red", "b.txt": "blue"}),
        Task("Calculate 59 * 61, and read notes.txt for the code word.", [gives(3599)], [number(3599), "marigold"]),
    ],
    ("parallel", "zh"): [
        sums("分别计算 76*54 和 9876+5432。", 4104, 15308),
        highs("北京和杭州今天的天气分别怎么样？", BEIJING, HANGZHOU),
        Task(
            "查一下杭州的天气，另外算一下 38*92。",
            [("get_weather", number(HANGZHOU)), gives(3496)],
            [number(HANGZHOU), number(3496)],
        ),
        Task("读取 count.txt 和 meeting.txt，告诉我它们的内容。", [], [number(764), number(512)]),
        Task("把“苹果”写入 x.txt，把“香蕉”写入 y.txt。", writes={"x.txt": "苹果", "y.txt": "香蕉"}),
        Task("计算 45*67，同时把“完成”写入 done.txt。", [gives(3015)], [number(3015)], {"done.txt": "完成"}),
    ],
    ("no-tool", "en"): [
        Task("Hello there!", says=[r"\b(hello|hi|help|assist)\b"]),
        Task("What is the capital of Japan?", says=["Tokyo"]),
        Task("Translate 'thank you' into French.", says=["merci"]),
        Task("What is the opposite of cold?", says=[r"\b(hot|warm)"]),
        Task("Who wrote Romeo and Juliet?", says=["Shakespeare"]),
        Task("My name is Tomas. What is my name?", says=["Tomas"]),
    ],
    ("no-tool", "zh"): [
        Task("你好！", says=[r"你好|您好|帮|\b(hello|hi)\b"]),
        Task("意大利的首都是哪里？", says=["罗马|Rome"]),
        Task("把“猫”翻译成英文。", says=[r"(?<![a-z])cat"]),
        Task("谢谢你的帮助。", says=["客气|不用谢|高兴|乐意|welcome|glad"]),
        Task("水的化学式是什么？", says=["H[2₂]O"]),
        Task("我最喜欢的颜色是绿色。我最喜欢什么颜色？", says=["绿|green"]),
    ],
}


def half(name: str) -> list[Task]:
    """The `tuning` half or the `aside` half."""
    return [
        replace(task, kind=kind, language=language)
        for (kind, language), tasks in GROUPS.items()
        for task in random.Random(f"{kind} {language}").sample(tasks, len(tasks))[name == "aside" :: 2]
    ]
