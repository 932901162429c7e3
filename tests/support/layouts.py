"""Random folders of materials whose names are easy to confuse, with the truth about whose each file is."""

from dataclasses import dataclass, field

STEMS = ["7", "70", "07", "walk", "Walk", "v1", "v10", "a.b", "café", "猫", "-x_Q", "left", "video"]
ENDINGS = ["", "", "", "_reverse", "_2", "_12.5_30.0", ".en", "_cap", "-b", " (1)", "_720p"]
FOLDERS = ["", "", "left/", "right/", "sim/", "real/", "a/left/"]
TASK_TYPES = ("sim", "real")


@dataclass
class Layout:
    """Videos are numbered. `files` gives each path's video, and `asked` each question's."""

    files: dict[str, int] = field(default_factory=dict)
    asked: list[tuple[str, str, int]] = field(default_factory=list)  # Video id, task type, video.
    present: set[int] = field(default_factory=set)


def layout(random):
    """Only what no reader could tell is left out, such as a bare id whose one namesake is another video."""
    stems = random.sample(STEMS, 3)
    drawn = {(random.choice(FOLDERS), random.choice(stems) + random.choice(ENDINGS)) for _ in range(12)}
    videos = [*sorted(drawn), *((folder, f"anchor{at}") for at, folder in enumerate(sorted(set(FOLDERS))))]
    names = [name for _, name in videos]
    made, top = Layout(), random.choice(["", "videos/", "data/"])
    for number, (folder, name) in enumerate(videos):
        is_present = name.startswith("anchor") or random.random() < 0.65
        is_unique = names.count(name) == 1
        task_type = folder[:-1] if folder[:-1] in TASK_TYPES else ""
        rivals = {other[:-1] for other, same in videos if same == name}
        can_be_bare = is_unique or (task_type and rivals <= set(TASK_TYPES))
        ids = [name] * bool(can_be_bare) + [folder + name, f"./{folder}{name}"] * bool(folder)
        if folder == "left/" and ("a/left/", name) in drawn:
            ids = []
        is_asked = ids and (name.startswith("anchor") or random.random() < 0.8)
        if is_asked:
            made.asked.append((random.choice(ids) + random.choice(["", ".mp4"]), task_type, number))
        if is_present:
            made.present.add(number)
            forms = [".mp4", ".mp4", ".mkv", "/video.mp4", "/1.jpg"] if name not in ("left", "video") else [".mp4"]
            made.files[top + folder + name + random.choice(forms)] = number
        if (is_present or is_asked) and random.random() < 0.7:
            ending = random.choice([".srt", ".de.srt", "_subs.srt"])
            made.files[random.choice([top, "subtitles/"]) + folder + name + ending] = number
    random.shuffle(made.asked)
    # The subtitles of a video that is neither there nor asked about, and has the name of one in another folder.
    for folder, name in (videos[number] for number in sorted(made.present)):
        if folder and ("right/", name) not in videos and not name.startswith("anchor"):
            made.files[f"{top}right/{name}.srt"] = len(videos)
    return made


def subtitles(number):
    return f"1\n00:00:00,000 --> 00:00:01,000\nwords of video {number}.\n"
