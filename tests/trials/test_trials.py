import io

import gymnasium as gym
import pandas as pd
import pytest

import wishful_gym as wg
from wishful_gym.trials.trials import read_trials

CLEAN = """subject,block,trial,condition,choice,reward
ann,1,1,A,left,0.5
ann,1,2,B,right,-1
ann,1,3,A,,
ann,1,4,A,left,1
ann,2,1,A,right,1
bob,1,1,B,left,0
"""
HEADER, *ROWS = CLEAN.splitlines()


def read(tmp_path, text, **keywords):
    (tmp_path / "trials.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_trials(tmp_path / "trials.csv", **keywords)


def essence(trials):
    return {who: it[["state", "action", "reward", "starts_block"]].tolist() for who, it in trials.by_subject.items()}


EXPECTED = {"ann": [(0, 0, 0.5, True), (1, 1, -1, False), (0, 0, 1, False), (0, 1, 1, True)], "bob": [(1, 0, 0, True)]}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(HEADER, HEADER.upper()).replace("left,1", "LEFT ,1"),
        CLEAN.replace("bob", "\n,,,,,\nbob") + "\n\n",
        "My study,,,,,\n,,,,,\n" + CLEAN,
        CLEAN.replace("A,,", "A,NA,NA"),
        CLEAN.replace("left", "1").replace("right", "2.0"),
        CLEAN.replace("left", "0").replace("right", "1"),
        "\n".join([HEADER, *ROWS[::-1]]),
        "\n".join(f'"{index or ""}",{line}' for index, line in enumerate([HEADER, *ROWS])),
    ],
)
def test_files_as_people_save_them_read_the_same(tmp_path, text):
    trials = read(tmp_path, text)
    assert essence(trials) == EXPECTED
    assert trials.missed == 1


def test_a_dataframe_and_named_columns():
    frame = pd.read_csv(io.StringIO(CLEAN)).rename(columns={"choice": "key", "subject": "who"})
    assert essence(read_trials(frame, columns={"action": "KEY", "subject": "who"})) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-1", "lots"), "line 3: reward 'lots' is not a number"),
        (CLEAN.replace("-1", ""), "line 3: reward is empty"),
        (CLEAN.replace("bob", "\n"), "line 8: the subject is empty"),
        (CLEAN.replace("B,right,-1", "B"), "line 3: it has fewer fields"),
        (CLEAN.replace("-1", "-1,5"), "line 3"),
        (CLEAN.replace("-1", '"1,000"'), "decimals or thousands"),
        (CLEAN.replace("bob", "ann"), "line 7: subject 'ann' has this block and trial twice"),
        (CLEAN.replace("choice", "key"), "name it with --action"),
        (CLEAN.replace("choice,reward", "choice,response"), "could each be the action"),
        ("My study of choices\n" + CLEAN, "title"),
        ("\n" + CLEAN, "Line 1 must name"),
        (CLEAN.encode("utf-16"), "save it as CSV UTF-8"),
        ("subject,choice\n1,a\n2,b\n1,a\n", "line 4: subject '1' comes back"),
        ("worker,choice\n1,a\n2,b\n", "name it with --subject"),
        (HEADER, "no choices"),
        ("", "not a table"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_people_with_the_same_number_are_never_pooled(tmp_path):
    text = "experiment,subject,trial,choice\n1,1,1,a\n2,1,1,b\n2,1,2,a\n"
    with pytest.raises(ValueError, match="--subject"):
        read(tmp_path, text)
    assert list(read(tmp_path, text, columns={"subject": ["experiment", "subject"]}).by_subject) == ["1/1", "2/1"]
    assert len(read(tmp_path, text, where={"experiment": 2}).by_subject["1"]) == 2
    with pytest.raises(ValueError, match="no row has experiment = 3"):
        read(tmp_path, text, where={"experiment": 3})


def test_a_world_gives_labels_and_numbers_their_meaning(tmp_path):
    def choices(rows, **keywords):
        trials = read(tmp_path, "year,job,choice\n" + rows, env=gym.make("JobMarket-v0"), **keywords)
        return trials.by_subject["1"][["t", "state", "action"]].tolist()

    expected = [(0, 1, 1), (2, 4, 0)]
    assert choices("1,Waiter,quit\n3,movie star,KEEP") == choices("1,2,2\n3,5,1") == expected
    assert choices("0,1,1\n2,4,0", count_from=0) == expected
    with pytest.raises(ValueError, match="--count-from"):
        choices("0,1,1\n2,4,0")
    with pytest.raises(ValueError, match=r"line 2: unknown state 'wayter'; did you mean 'waiter'"):
        choices("0,wayter,quit")


def test_a_file_cannot_name_code_to_run(tmp_path):
    (tmp_path / "trials.csv").write_text(
        "subject,choice,world\n1,a,no_such_module:Evil-v0\n1,b,no_such_module:Evil-v0\n"
    )
    assert wg.fit(tmp_path / "trials.csv", "UniformRandom").data.action_names == ["a", "b"]


def two_armed(third, reward):
    rows = [f"ann,{trial},{1 + trial % 2},{trial % 3}" for trial in range(20)]
    return "\n".join(["subject,trial,choice,reward", *rows, f"ann,20,{third},{reward}"])


@pytest.mark.parametrize(("code", "reward"), [("None", ""), ("0", "0"), ("-1", "-1"), ("#DIV/0!", "1"), ("inf", "1")])
def test_a_code_for_a_missed_trial_never_becomes_an_action_unasked(tmp_path, code, reward):
    with pytest.raises(ValueError, match=r"line 22: the choice .* --missing"):
        read(tmp_path, two_armed(code, reward))
    trials = read(tmp_path, two_armed(code, reward), missing=[code])
    assert (trials.action_names, trials.missed) == (["1", "2"], 1)
    assert len(read(tmp_path, two_armed(code, 0), missing=[]).action_names) == 3


def test_other_digits_are_the_same_choice(tmp_path):
    assert read(tmp_path, two_armed("\uff11", 1)).action_names == ["1", "2"]


def test_conditions_with_options_of_their_own(tmp_path):
    own = CLEAN.replace("B,right", "B,y").replace("B,left", "B,x")
    trials = read(tmp_path, own)
    assert (essence(trials), trials.action_names) == (EXPECTED, ["left/x", "right/y"])
    with pytest.raises(ValueError, match="offer different options"):
        read(tmp_path, own + "bob,1,2,B,z,1", missing=[])


@pytest.mark.parametrize(("name", "message"), [("ppt", "if ppt splits"), ("id", "id differs in every row")])
def test_people_are_neither_pooled_nor_shredded_by_an_unknown_column(name, message):
    who = range(20) if name == "id" else [0] * 10 + [1] * 10
    with pytest.raises(ValueError, match=message):
        read_trials(pd.DataFrame({name: who, "trial": range(20), "choice": [0, 1] * 10}))


def test_a_file_for_each_person(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN))
    paths = [tmp_path / "ann", tmp_path / "bob"]
    for columns in (frame.columns, frame.columns[1:]):
        for path in paths:
            frame.loc[frame["subject"] == path.name, columns].to_csv(path, index=False)
        assert list(essence(read_trials(paths)).values()) == list(EXPECTED.values())
    paths[1].write_text(paths[1].read_text().replace("0.0", "lots"))
    with pytest.raises(ValueError, match="bob, line 2: reward 'lots'"):
        read_trials(paths)
    assert essence(read_trials(frame.set_index("subject", drop=False))) == EXPECTED
