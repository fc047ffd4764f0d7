import io

import gymnasium as gym
import pandas as pd
import pytest

import wishful_gym as wg
from wishful_gym import read_trials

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
        "\n".join([HEADER, *(f"{index + 1},{line}" for index, line in enumerate(ROWS))]),  # R's row names
        "\n".join([HEADER, *(line + "," for line in ROWS)]),
        "\n" + CLEAN,
        "Task,choice\n" + CLEAN,
        "Subject by block by trial: condition and choice and reward\n" + CLEAN,
        CLEAN.replace(",", " "),
        "\n".join("".join(f"{cell or 'NA':>10}" for cell in line.split(",")) for line in [HEADER, *ROWS]),
        "# " + CLEAN,
        "Two armed choice task\n# " + CLEAN.replace("A,,", "A,NA,NA").replace(",", " "),
        CLEAN + "Mean,,,,1.5,0.3\n",
        "My study of choices\nRun on,3 May\n\n" + CLEAN,
        "Study 1, pilot;;;\n" + CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "\t").replace("\n", "\t7\n").replace("reward\t7", "reward\tRT (ms, raw)"),
        CLEAN.replace("\n", ",7\n").replace("reward,7", "reward,pressed 'f' key"),
        CLEAN.replace("\n", ",7\n").replace("reward,7", 'reward,"reaction\ntime"'),
        CLEAN.replace("\n", ",\n").replace("reward,", "reward,note").replace("0.5,", f'0.5,"{"long, " * 30_000}"'),
        CLEAN.replace("-1", "\u22121").replace("left,1", "left,+1.00"),
        CLEAN.replace("-1", "($1.00)").replace("0.5", "50%").replace("right,1", "right,TRUE"),
        CLEAN.replace("ann,2", "ANN,2").replace("\n", "\r"),
        CLEAN.replace("bob", HEADER + "\nbob"),
        CLEAN + "Total,,,,,1.5\n",
        CLEAN.replace("ann,1,1", "ann,,,,,\nann,1,1"),  # a screen of instructions
    ],
)
def test_files_as_people_save_them_read_the_same(tmp_path, text):
    trials = read(tmp_path, text)
    assert essence(trials) == EXPECTED
    assert trials.missed == 1


def test_a_dataframe_and_named_columns():
    frame = pd.read_csv(io.StringIO(CLEAN)).rename(columns={"choice": "key", "subject": "who"})
    assert essence(read_trials(frame, action="KEY", subject="who")) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-1", "lots"), "line 3: reward 'lots' is not a number"),
        (CLEAN.replace("-1", ""), "line 3: reward is empty"),
        (CLEAN.replace("bob", "\n"), "line 8: the subject is empty"),
        (CLEAN.replace("B,right,-1", "B,right"), "line 3: reward is empty"),
        ("Title\n\n" + CLEAN.replace("ann,1,1", '"a\nb",1,1').replace("-1", "lots"), "line 6: reward 'lots'"),
        ("Title\n\n" + CLEAN.replace("-1", "-1,5"), "line 5, saw 7"),
        (CLEAN.replace("-1", "-1,5"), "line 3"),
        (CLEAN.replace("0.5", '"1,000"'), "decimals or thousands"),
        (CLEAN.replace(",", ";").replace("0.5", "1.250"), "line 2: .* decimal="),
        (CLEAN.replace("bob", "ann"), "line 7: subject 'ann' has this block and trial twice"),
        (CLEAN.replace("choice", "key"), "name it with `action`"),
        (CLEAN.replace("choice,reward", "choice,response"), "could each be the action"),
        (bytes(range(9)) * 50, "save it as CSV UTF-8"),
        ('key,choice,reward\nf,1,0\n",2,1\nj,1,0\n\n",2,0\nf,1,1', 'a " in line 3 opens a cell'),
        ('a,choice,b\n"x,1,0\nj,2,"y\nf,1,1', 'a " in line 2 opens a cell'),
        ("trial choice reward\n1 1 0\n2 1\n3 2 1", "line 3 lacks a cell"),
        ("trial  choice  reward\n    1       1       0\n    2               1", "line 3 lacks a cell"),
        ("choice,reward\n1,0,5\n2,1\n1,1", "line 2, saw 3"),
        ("choice,reward\nf,0\n ,1\nj,1", "line 3: the choice is a space"),
        ("subject,choice\n1,a\n2,b\n1,a\n", "line 4: subject '1' comes back"),
        ("worker,choice\n1,a\n1,b\n2,b\n2,a\n", "subject='COLUMN'"),
        (HEADER, "no choices"),
        ("", "not a table"),
        ("block,trial,choice\ngain,1,1\nloss,2,2\ngain,3,2", "line 4: block 'gain' comes back"),
        ("block,choice\n1,1\n2,2\n1,2", "line 4: block '1' comes back"),
        ("choice\nf\nj\ntoo_slow", "may mark a missed trial"),
        ("pid,id,choice\na,7,1\na,7,2\nb,7,1\nb,7,2", "subject='COLUMN'"),
        ("action,choice,outcome\ngo,1,1\ngo,0,0\nno-go,1,0", "action and choice could each be the action"),
        ("choice,reward,outcome\n1,1,5\n0,0,0", "reward and outcome could each be the reward"),
        ("choice,win,loss\n1,100,-250\n2,50,0", r"reward='win \+ loss'"),
        ("choice,reward\n1,1\n2,0\n0,0\n1,1\n2,1", "line 4: the choice '0' may mark a missed trial"),
        ("choice,reward\n1,1\n2,0\n4,0", "skip a number"),
        ("condition,choice,reward\nAB,A,1\nAC,C,0\nBC,B,0", "`options` or `menus`"),
        ("type,choice,reward\nx,1,1\ny,2,0\nx,1,0", "state='type', or state=False"),
        ("arm_left,arm_right,choice\n1,2,0\n2,3,1\n1,3,1", "options=..arm_left', 'arm_right"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_people_with_the_same_number_are_never_pooled(tmp_path):
    text = "experiment,subject,trial,choice\n1,1,1,a\n2,1,1,b\n2,1,2,a\n"
    with pytest.raises(ValueError, match="`subject`"):
        read(tmp_path, text)
    assert list(read(tmp_path, text, subject=["experiment", "subject"]).by_subject) == ["1/1", "2/1"]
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
    with pytest.raises(ValueError, match="`count_from`"):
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
    with pytest.raises(ValueError, match=r"line 22: the choice .* `missing`"):
        read(tmp_path, two_armed(code, reward))
    trials = read(tmp_path, two_armed(code, reward), missing=[code])
    assert (trials.action_names, trials.missed) == (["1", "2"], 1)
    assert len(read(tmp_path, two_armed(code, 0), missing=[]).action_names) == 3


def test_other_digits_are_the_same_choice(tmp_path):
    assert read(tmp_path, two_armed("\uff11", 1)).action_names == ["1", "2"]


def test_a_rare_unpaid_arm_is_an_arm(tmp_path):
    assert read(tmp_path, two_armed(3, 0)).action_names == ["1", "2", "3"]
    assert read(tmp_path, two_armed(4, 0), actions=[1, 2, 3, 4]).steps["action"][-1] == 3


def test_numbered_states_keep_their_numbers(tmp_path):
    assert read(tmp_path, "state,choice\n0,a\n2,b\n2,a").steps["state"].tolist() == [0, 2, 2]
    assert read(tmp_path, "cue,choice\n1,a\n3,b\n3,a").steps["state"].tolist() == [0, 2, 2]
    assert read(tmp_path, "cue,choice\n1,a\n3,b\n3,a", states=[3, 1]).steps["state"].tolist() == [1, 0, 0]


def test_a_column_found_by_name_can_be_switched_off(tmp_path):
    trials = read(tmp_path, CLEAN, state=False, block="none", trial=False)
    assert trials.by_subject["ann"][["state", "starts_block"]].tolist() == [(0, True), *[(0, False)] * 3]
    assert trials.unused == ["block", "trial", "condition"]


def test_the_decimal_mark_can_be_declared(tmp_path):
    text = CLEAN.replace(",", ";").replace("0.5", "1.250")
    assert [read(tmp_path, text, decimal=mark).steps["reward"][0] for mark in ".,"] == [1.25, 1250]


@pytest.mark.parametrize(("name", "message"), [("who", "subject='COLUMN'"), ("id", "id differs in every row")])
def test_people_are_neither_pooled_nor_shredded_by_an_unknown_column(name, message):
    who = range(20) if name == "id" else [0] * 10 + [1] * 10
    frame = pd.DataFrame({name: who, "trial": range(20), "choice": [0, 1] * 10})
    with pytest.raises(ValueError, match=message):
        read_trials(frame)
    assert len(read_trials(frame, subject=False).by_subject) == 1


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


def test_naming_one_code_does_not_hide_another(tmp_path):
    with pytest.raises(ValueError, match="'none' may mark"):
        read(tmp_path, "choice\nf\nj\ntimeout\nNone", missing="timeout")


def test_a_person_who_never_pressed_has_chosen_no_go(tmp_path):
    trials = read(tmp_path, "subject,response,reward\n1,space,1\n1,,0\n2,,1\n\n2,,0", actions=["", "space"])
    assert trials.by_subject["2"]["action"].tolist() == [0, 0]


def test_each_file_has_its_own_decimal_mark_and_its_own_people(tmp_path):
    (tmp_path / "a.csv").write_text("choice;reward\n1;0,5\n2;1,5\n")
    (tmp_path / "b.csv").write_text("choice,reward\n1,2.125\n2,1.250\n")
    assert read_trials(tmp_path).steps["reward"].tolist() == [0.5, 1.5, 2.125, 1.25]
    (tmp_path / "a.csv").write_text("pid,choice,reward\nx,1,0\nx,2,0\ny,1,0\ny,2,0\n")
    with pytest.raises(ValueError, match="subject='COLUMN'"):
        read_trials(tmp_path)


def test_a_dataframe_may_hold_lists():
    assert read_trials(pd.DataFrame({"choice": [1, 2], "history": [[1], {"a": 2}]})).unused == ["history"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_excels_encodings_keep_an_accent_however_late_it_comes(tmp_path, encoding):
    text = "subject\tchoice\r\n" + "ann\t1\r\n" * 40_000 + "José\t2\r\n"
    assert list(read(tmp_path, text.encode(encoding)).by_subject) == ["ann", "José"]


def test_the_separator_can_be_declared(tmp_path):
    with pytest.raises(ValueError, match="`separator`"):
        read(tmp_path, CLEAN.replace(",", ":"))
    assert essence(read(tmp_path, CLEAN.replace(",", ":"), separator=":")) == EXPECTED
    assert essence(read(tmp_path, CLEAN.replace(",", "\t"), separator="tab")) == EXPECTED
    with pytest.raises(ValueError, match="one mark"):
        read(tmp_path, CLEAN, separator="comma")


def test_an_unquoted_space_is_what_the_user_says(tmp_path):
    text = "choice,reward\nf,0\n ,1\nj,1"
    assert read(tmp_path, text, actions=["f", "j", "space"]).steps["action"].tolist() == [0, 2, 1]
    assert read(tmp_path, text, missing="space").missed == 1


@pytest.mark.parametrize("name", ["sub_id", "Participant Private ID"])
def test_the_subject_of_other_programs_is_known_and_no_guess_is_offered(name):
    frame = pd.DataFrame({"Local Timezone": [0] * 4 + [1] * 4, name: sorted([5, 6, 7, 8] * 2), "choice": [1, 2] * 4})
    assert list(read_trials(frame).by_subject) == ["5", "6", "7", "8"]
    with pytest.raises(ValueError, match="say subject='COLUMN'"):
        read_trials(frame.rename(columns={name: "code"}))


def test_unused_columns_may_share_a_name(tmp_path):
    assert len(read(tmp_path, "choice,rt,RT\n1,5,0.5\n2,6,0.6").steps) == 2


def test_names_are_compared_as_labels_and_are_not_taken_for_missing_values(tmp_path):
    names = ["Nat", "nat", "Nan", "Nan", "7", "7.0", "Jos\u00e9 A", "Jose\u0301  a"]
    trials = read(tmp_path, "subject,choice\n" + "\n".join(f"{name},{at % 2}" for at, name in enumerate(names)))
    assert {name: len(it) for name, it in trials.by_subject.items()} == dict.fromkeys(names[::2], 2)


@pytest.mark.parametrize("column", [{"block_label": list("aaaabbbb")}, {"trial_in_game": [1, 2, 3, 4] * 2}])
def test_signs_of_blocks_under_another_name_are_asked_about(column):
    frame = pd.DataFrame({"subject": 1, "choice": [1, 2] * 4, **column})
    with pytest.raises(ValueError, match=f"{next(iter(column))} suggests that learning restarts"):
        read_trials(frame)
    assert read_trials(frame, block=False).steps["starts_block"].sum() == 1
    assert len(read_trials(frame.assign(subject=sorted([1, 2] * 4))).by_subject) == 2


def tosses(choices):
    """Eight people with three blocks each. `choices` gives the labels that a person uses in a block."""
    rows = [(who, block, it) for who in range(8) for block in range(3) for it in choices(who, block)]
    return pd.DataFrame(rows, columns=["subject", "block", "choice"])


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        (lambda who, block: [f"cat {block}", f"dog {block}"], "in 3 of 3 blocks, .* such as cat 1, cat 2"),
        (lambda who, block: ["a", "b", "c"] if block else ["a", "b"], "in 1 of 3 blocks, .* such as c"),
        (lambda who, block: ["ab", "bc", "ca"][(who + block) % 3], "in 24 of 24 people or blocks"),
        (lambda who, block: ["left", "right"] if who else ["links", "rechts"], "in 24 of 24 people or blocks"),
        (lambda who, block: ["left", "right", "right" if who else "rihgt"], "in 21 of 24 .* such as rihgt"),
        (lambda who, block: ['["blue"]', "['blue']", "red"], "may be one action"),
        (lambda who, block: ["left", "right", "right."], r"right and right\. may be one action"),
    ],
)
def test_choices_that_were_not_always_on_offer_are_refused(choices, message):
    frame = tosses(choices)
    with pytest.raises(ValueError, match=message):
        read_trials(frame)
    assert read_trials(frame, actions=sorted(set(frame["choice"]))).action_names == sorted(set(frame["choice"]))


def test_a_few_people_may_avoid_an_action():
    assert read_trials(tosses(lambda who, block: "abc" if who > 2 else "a")).action_names == ["a", "b", "c"]
