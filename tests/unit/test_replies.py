"""The reader of replies. The replies written here are model-written and model-labelled."""

import json
import re
import zipfile
from string import ascii_uppercase as LETTERS

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hardbank.shared import limits
from hardbank.shared.domain.replies import final_text, read_answer, read_choice
from tests.support.data import public

ACTS = ["He locks the gate", "He feeds the horse", "A bell rings", "He rides away"]
TEN = ["oak", "ash", "elm", "fir", "yew", "pine", "lime", "beech", "birch", "larch"]

PICKS = {
    "A": [
        "a",
        "The answer is A because the gate clicks.",
        "Answer: A He locks the gate",
        "A\n\nThe latch is heard first.",
        "Answer: A\nA man is seen at the gate.",
        "If I had to guess, the answer is A.",
    ],
    "B": [
        "**B**",
        "[b]",
        "Ｂ．",
        "Option B",
        "B - the bucket is full",
        "B, because he holds hay.",
        "b) he feeds the horse",
        '"He feeds the horse."',
        "He feeds the horse (B)",
        "The answer is: he feeds the horse.",
        "The correct option is **(B) He feeds the horse**.",
        "The answer is most likely option B.",
        "The answer is B, not A.",
        "The answer is not A but B.",
        "It is not A, it's B.",
        "The answer is B, and A is too early.",
        "The answer is B, C and D come later.",
        "The answer is B. If the answer is C, we would hear it.",
        "The answer is B. This answer is supported by the hay.",
        "Answer: B. A tempting answer is D.",
        "Answer: B\nOption A is correct only for the first scene.",
        "Answer: C\nOn a second look, Answer: B",
        "The answer is D. Wait, no, it's B.",
        "Answer: A. Actually, option B is correct.",
        "A is wrong. B is correct. C is wrong.",
        "A. He locks the gate - incorrect\nB. He feeds the horse - correct\nC. A bell rings - incorrect",
        "I'd go with B.",
        "Based on the video, B.",
        "Among the options, B best describes the scene.",
        "正确的是B",
        "### Final Answer\n\nB",
        "He carries hay to the stall.\n\nB",
        "He carries hay to the stall.\nB. He feeds the horse",
        "He carries hay, so B.",
        "What he does next is (B).",
        "$\\boxed{\\textbf{(B)}}$",
        "Answer: B\nThe speed is \\boxed{D = v t}.",
        "<answer>\nB\n</answer>",
        "<thinking>Answer: A</thinking>B<|im_end|>",
        "Answer: B <think>or is the answer C</think>",
        '{"answer": "B", "reason": "at first the answer is A"}',
        "Here it is: {'choice': 'b'}",
        '{"answer": ["B"]}',
        "Question: What does he do?\nA. He locks the gate\nB. He feeds the horse\nAnswer: B",
        "B\n\nQ: Who rings?\nAnswer: C",
        "答案是B，A和C都没有出现。",
        "正确答案为（B）",
        "我选择B选项",
        "B项正确，C项错误。",
        "答案不是A，而是B。",
    ],
    "C": ["A bell rings", "Answer: A bell rings.", "(C) A bell rings", "answer: c"],
}
NO_PICK = [
    "No video came through.",
    "A horse is standing there.",
    "Answer: A man walks in.",
    "Answer: I do not know.",
    "The answer is a matter of taste.",
    "I don't think the answer is B.",
    "Is it B?",
    "The answer is B?",
    "(A) is incorrect.",
    "A. He locks the gate - wrong",
    "A and B are wrong, and so is C.",
    "We can rule out:\nB",
    "The one that is wrong is (B).",
    "Neither A nor B is correct.",
    "A is correct. C is correct.",
    "Both A and C are correct.",
    "A, C",
    "A\nC",
    "A or B is correct.",
    "Answer: A, C",
    "Answer: a or b",
    "Answer: B/D",
    "Answer: (A) and (D)",
    "The answer is B, or maybe D.",
    "The answer is (A) He locks the gate or (B) He feeds the horse.",
    "Answer: B\nFinal answer: CD",
    "Answer: B\nFinal answer: cannot tell",
    "Answer: B\nFinal answer: G",
    "The answer is B. Wait, that's wrong.",
    "The answer is B. Hmm, on a second look the answer is",
    "Perhaps the answer is B, unless",
    "Answer: (B) He rides away",
    "He rides away (B)",
    "A. He locks the gate B. He feeds the horse C. A bell rings",
    "Answer:\nA. He locks the gate\nB. He feeds the horse",
    "He feeds the horse and then he sleeps.",
    "Answer: B <think>Or not",
    '{"reason": "the answer is B", "answer": null}',
    '{"answer": ["A", "B"]}',
    '{"answer": 1}',
    "I cannot say.\n\nQuestion: Who rings?\nAnswer: C",
    "He takes vitamin C.",
    "A current of 5 A is the closest option.",
    "(a) The speed is 3. (b) The time is",
    "We go through them in turn.\nA bell rings",
    "不正确的是B",
    "不选B。",
    "不能选择B。",
    "如果答案是B，他会拿着干草。",
    "答案是B或D",
    "选项B不正确。",
]


def letter(reply, options):
    index = read_choice(reply, options)
    return None if index is None else LETTERS[index]


@pytest.mark.parametrize(("reply", "expected"), [(reply, key) for key, replies in PICKS.items() for reply in replies])
def test_a_stated_answer_is_read(reply, expected):
    assert letter(reply, ACTS) == expected


@pytest.mark.parametrize("reply", NO_PICK)
def test_nothing_is_guessed(reply):
    assert letter(reply, ACTS) is None


@pytest.mark.parametrize(
    ("reply", "options", "expected"),
    [
        ("Answer: I think it is hard.", TEN, None),
        ("I'm not sure.", TEN, None),
        ("The answer is (I).", TEN, "I"),
        ("The answer is H and I am sure.", TEN, "H"),
        ("The answer is H or I.", TEN, None),
        ("A", list("CADB"), "A"),
        ("Answer: (D).", list("CADB"), "D"),
        ("B. D", list("CADB"), None),
        ("Y", ["X", "Y"], "B"),
        ("The answer is E. coli.", ["yeast", "E. coli", "mould", "algae", "moss"], "B"),
        ("The answer is A and B.", ["cup", "fork", "A and B"], "C"),
        ("Answer: C. Both A and B", ["cup", "fork", "Both A and B"], "C"),
        ("The answer is Co.", ["CO", "Co"], "B"),
        ("The answer is 2.5.", ["2", "2.5"], "B"),
        ("The answer is 25.", ["2", "5"], None),
        ("The answer is -2.", ["2", "3"], None),
        ("He sits.", ["He sits", "He waves", "He sits"], None),
        ("C. He sits", ["He sits", "He waves", "He sits"], "C"),
    ],
)
def test_labels_and_texts_are_kept_apart(reply, options, expected):
    assert letter(reply, options) == expected


@pytest.mark.parametrize(
    ("answer", "expected"), [("b", 1), ("A", 0), ("<think>", 2), ("Z", 3), ("E", None), ("", None), ("I pick C", 2)]
)
def test_an_answer_field_is_a_label_then_a_text_then_a_reply(answer, expected):
    assert read_answer(answer, ["B", "A", "<think>", "Z"]) == expected


EARLY = "At first the answer is A. But the hay says otherwise."
REASONING = [
    ("<lab:think>", "</lab:think>"),
    ("<owl_thinking>", "</owl_thinking>"),
    ('<think effort="high">', "</think>"),
    ("<ChainOfThought>", "</ChainOfThought>"),
    ("<analysis>", "</analysis>"),
    ("<思考>", "</思考>"),
    ("◁think▷", "◁/think▷"),
    ("&lt;think&gt;", "&lt;/think&gt;"),
    ("[THINK]", "[/THINK]"),
    ("[Reasoning]", "\n[Final Answer] "),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<｜begin▁of▁thought｜>", "<｜end▁of▁thought｜>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|think|>", "<|end|><|begin|>assistant<|content|>"),
    ('<details type="reasoning" done="true">', "</details>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final <|constrain|>json<|message|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<unused7>thought\n", "<unused8>"),
    ("analysis", "assistantfinal"),
    ("```thinking\n", "\n```\n"),
    ("Thinking...\n", "\n...done thinking.\n\n"),
    ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n"),
    ("【思考】", "【回答】"),
    ("【思考】", "【/思考】"),
    ("⟨think⟩", "⟨/think⟩"),
    ("{{think}}", "{{/think}}"),
    ("<<think>>", "<</think>>"),
    ("< think >", "< /think >"),
    ("\\<think\\>", "\\</think\\>"),
    ("<think>", "<\\/think>"),
    ("<lab|think>", "</lab|think>"),
    ("<|reasoning|>", "<|answer|>"),
    ("<reason>", "<response>"),
    ("<|im_start|>think\n", "<|im_start|>answer\n"),
    ("<|channel|> analysis <|message|>", "<|end|><|start|>assistant<|channel|> final <|message|>"),
    ("analysis\n", "\nfinal\n"),
    ("*Thinking...*\n\n> ", "\n\n"),
    ("## Thinking\n", "\n## Final Response\n"),
]


UNNAMED = [
    ("<mull>", "</mull>"),
    ("<|begin_of_sketch|>", "<|end_of_sketch|>"),
    ("<|assistant|><mull>", "</mull>"),
    ("<look>A man is in the yard.</look><weigh>", "</weigh>"),
    ("<s><analysis>", "</analysis>"),
    ("[Reasoning]", "\nAnswer: "),
]


@pytest.mark.parametrize(("opening", "closing"), [*REASONING, *UNNAMED])
def test_reasoning_is_never_the_answer(opening, closing):
    assert letter(f"{opening}{EARLY}{closing}B", ACTS) == "B"
    assert letter(f"{opening}{EARLY}{closing}It is hard to see.", ACTS) is None
    assert letter(f"{opening}{EARLY} Looking at the later frames, where", ACTS) is None


@pytest.mark.parametrize(("opening", "closing"), REASONING)
def test_a_model_is_not_taken_to_have_said_its_reasoning(opening, closing):
    assert final_text(f"{opening}{EARLY}") == ""
    said = final_text(f'{opening}Maybe {{"answer": "A"}}.{closing}{{"answer": "B"}}<|im_end|>{{"answer": "C"}}')
    assert re.findall(r'"([A-D])"', said) == ["B"]


WRAPPED = [
    "<|begin_of_box|>{}<|end_of_box|>",
    "The best option is <|box_start|>{}<|box_end|>.",
    "<SUMMARY>I look at the yard.</SUMMARY><REASONING>Is the answer A</REASONING><CONCLUSION>{}</CONCLUSION>",
    "<|begin_of_solution|>\n{}\n<|end_of_solution|>",
    "<pick>{}</pick><confidence>0.9</confidence>",
    "<reply><why>A man has hay.</why><final_choice>{}</final_choice></reply>",
    "[ANSWER]{}[/ANSWER]",
    "[BEGIN FINAL RESPONSE]{}[END FINAL RESPONSE]",
    "[FAIL] (0.00) {}",
    "[正确答案]{}<eoa>",
    "{}<｜end▁of▁sentence｜>The answer is A",
    "{}<|END_OF_TURN_TOKEN|>",
    "{}<end_of_utterance>",
    "{}[|endofturn|]",
    "{} [EOS]",
    "{}<|user|>The answer is A",
    "<s> {}</s><pad><pad>",
    "<|start_header_id|>assistant<|end_header_id|>\n\n{}<|eot_id|>",
    "<start_of_turn>model\n{}<end_of_turn>",
    "<lab:think>The answer is A<lab:reflect>10 left</lab:reflect>. The answer is A.</lab:think>{}<lab:eos>",
    '{{"seen": "a subtitle says [thinking] and </s>", "answer": "{}"}}',
    '<think>A</think>{{"seen": "<think>", "answer": "<box>{}</box>"}}',
    "## Thinking\nThe answer is A.\n## Final Response\n{}",
    "<|im_start|>user\nSay it as in: Answer: A<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>",
    "<|user|>\nSay it as in: Answer: A<|end|>\n<|assistant|>\n{}",
    "<div>The answer is {}.</div> He has hay.",
    "[Analysis] He has hay. The answer is {}.",
    "[Analysis] So far the answer is A. But he has hay. [Answer] {}",
    "So far the answer is A. But he has hay.</mull>{}",
    "<answer>{}</answer><reason>One might think that the answer is A",
    "<answer><![CDATA[{}]]></answer>",
    "<reply><p>He has hay. The answer is {}.</p></reply>",
    "ASSISTANT: {}</s>",
    "{}[PAD][PAD]",
    "{}[e~[",
    "\\fbox{{{}}}",
]


@pytest.mark.parametrize("wrapper", WRAPPED)
@pytest.mark.parametrize("said", ["B", "(B)", "B. He feeds the horse"])
def test_wrappers_and_end_tokens_do_not_hide_an_answer(wrapper, said):
    assert letter(wrapper.format(said), ACTS) == "B"


@pytest.mark.parametrize(
    "reply",
    ["<box>A</box> or <box>C</box>", "<box>A, C</box>", "It is not <box>B</box>", "[AC] B", "[not] B", "<eos>"],
)
def test_a_wrapper_does_not_make_an_answer(reply):
    assert letter(reply, ACTS) is None


def test_a_tag_that_an_option_holds_is_text():
    assert letter("The answer is <span>.", ["<div>", "<span>"]) == "B"
    assert letter("The answer is <B>.", ACTS) == "B"


HOSTILE = [" ", "\n", "A ", "A, ", "(", "*", "_", "answer is ", "Answer: A or ", "<think>", "\\text{", "答案", "so A. "]
HOSTILE += ['{"answer": [', "Answer:\nA. x\nB. y\n", "is (", "A is correct. ", "\nQuestion:", "ly ", "if answer: A "]
HOSTILE += [
    "< a",
    "<s>",
    "<m>a b c d</m>",
    "[Plan]",
    "\nAnswer:",
    "<box>",
    "<a b",
    "[x y ",
    "<|end|>",
    "</mull>",
    '<p q="',
    "<|x|>",
]


@pytest.mark.parametrize("piece", HOSTILE)
def test_the_answer_is_found_before_a_flood(piece):
    flood = piece * (limits.MAX_TEXT_LENGTH // len(piece))
    assert letter(flood, ACTS) in (None, "A")
    assert letter(f"Answer: D\nQuestion: {flood}".replace("<think>", ""), ACTS) == "D"


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*HOSTILE, "F", "İ", ".", "}"]) | st.text(max_size=3)), st.lists(st.text(max_size=3)))
def test_a_choice_is_always_one_of_the_options(pieces, options):
    assert read_choice("".join(pieces), options) in (None, *range(len(options)))


def test_the_collected_cases():
    cases = [json.loads(line) for line in public("../cases/replies.jsonl").read_text("utf-8").splitlines()]
    assert cases
    assert [case for case in cases if letter(case["reply"], case["options"]) != case["expected"]] == []


def states_several_answers(reply):
    """Decided without the reader: "answer is X" appears with more than one letter before any run-on question."""
    return len(set(re.findall(r"answer is:? \(?([A-J])\b", reply.split("\nQuestion:")[0]))) > 1


@pytest.mark.parametrize("model", ["llama3-70b", "gemini-1.5-pro-002"])
@pytest.mark.slow
def test_agreement_with_the_published_readings_of_mmlu_pro(model):
    with zipfile.ZipFile(public(f"mmlu_pro/{model}.zip")) as archive:
        name = next(name for name in archive.namelist() if name.endswith(".json") and not name.startswith("__"))
        rows = [row for row in json.loads(archive.read(name)) if isinstance(row, dict) and row["pred"]]
    replies = [(row.get("model_outputs") or row.get("generated_text") or "", row) for row in rows]
    agreed = [letter(text, row["options"]) == row["pred"] for text, row in replies if not states_several_answers(text)]
    print(f"{model}: {sum(agreed)} of {len(agreed)} agree, of {len(rows)} answered")
    assert len(agreed) > 0.8 * len(rows)
    assert sum(agreed) / len(agreed) >= 0.98
