import json
import zipfile

import openpyxl
import pandas as pd
import pytest

import wishful_gym as wg

FRAME = pd.DataFrame(
    {"subject": [7, 7, 7, 8], "trial": [1, 2, 3, 1], "choice": [1, None, 2, 2], "reward": [1, 0, 0.5, 0]}
)
EXPECTED = [("7", 0, 1.0), ("7", 1, 0.5), ("8", 1, 0.0)]


def seen(trials):
    return list(trials.table()[["subject", "action", "reward"]].itertuples(index=False, name=None))


def test_a_workbook_with_a_title_and_notes(tmp_path):
    with pd.ExcelWriter(tmp_path / "study.xlsx") as book:
        pd.DataFrame({"notes": ["many words"] * 9}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    trials = wg.read_trials(tmp_path / "study.xlsx")
    assert seen(trials) == EXPECTED and trials.steps["line"].tolist() == [4, 6, 7]


def test_two_sheets_of_choices_are_ambiguous(tmp_path):
    with pd.ExcelWriter(tmp_path / "study.xlsx") as book:
        FRAME.to_excel(book, sheet_name="One")
        FRAME.assign(reward="x").to_excel(book, sheet_name="Two")
    with pytest.raises(ValueError, match="`sheet`"):
        wg.read_trials(tmp_path / "study.xlsx")
    assert seen(wg.read_trials(tmp_path / "study.xlsx", sheet="One")) == EXPECTED
    with pytest.raises(ValueError, match="row 2: reward 'x'"):
        wg.read_trials(tmp_path / "study.xlsx", sheet="Two")


JSPSYCH = [
    {"trial_type": "instructions", "trial_index": 0, "view_history": [{"page": 0}], "rt": 900},
    {"trial_type": "keyboard", "trial_index": 1, "stimulus": '<p id="a">go,\nnow</p>', "response": " ", "reward": 1},
    {"trial_type": "keyboard", "trial_index": 2, "stimulus": "<p>stop</p>", "response": None, "reward": 0},
    {"trial_type": "survey", "trial_index": 3, "response": {"age": "20"}},
]


@pytest.mark.parametrize("name", ["data.json", "wrapped.json", "data.csv"])
def test_jspsych_with_no_key_press_as_an_action(tmp_path, name):
    if name.endswith("csv"):
        pd.DataFrame(JSPSYCH).to_csv(tmp_path / name, index=False, quoting=1, na_rep="null")
    else:
        (tmp_path / name).write_text(json.dumps({"trials": JSPSYCH} if "wrapped" in name else JSPSYCH))
    trials = wg.read_trials(tmp_path / name, where="trial_type == 'keyboard'", actions=["", " "])
    assert seen(trials) == [("1", 1, 1.0), ("1", 0, 0.0)]
    assert trials.action_names == ["no-go", "space"] and len(trials.state_names) == 2


def test_psychopy_with_its_instructions_and_last_comma(tmp_path):
    (tmp_path / "p.csv").write_text(
        "\ufefftrials.thisN,key_resp.keys,key_resp.rt,points,participant,\n"
        ",,,,ann,\n0,left,0.4,1,ann,\n1,None,,0,ann,\n2,right,0.5,0,ann,\n,,,,ann,\n",
        encoding="utf-8",
    )
    said = {"action": "key_resp.keys", "reward": "points", "trial": "trials.thisN"}
    with pytest.raises(ValueError, match="line 4: the choice 'none' may mark a missed trial"):
        wg.read_trials(tmp_path / "p.csv", **said)
    trials = wg.read_trials(tmp_path / "p.csv", **said, missing="None", where="not `key_resp.rt` > 9")
    assert seen(trials) == [("ann", 0, 1.0), ("ann", 1, 0.0)]
    assert trials.skipped == {"that are empty or no trials": 2, "missed trials": 1}


def test_bids_names_give_the_subject_and_the_order_of_runs(tmp_path):
    for subject in ("01", "02"):
        (folder := tmp_path / f"sub-{subject}" / "func").mkdir(parents=True)
        for run in (1, 2, 10):
            text = f"onset\ttrial\tresponse\treward\n0\t1\t1\t{run}\n4\t2\tn/a\tn/a\n8\t3\t2\t0\n"
            (folder / f"sub-{subject}_task-bandit_run-{run}_events.tsv").write_text(text)
    trials = wg.read_trials(tmp_path)
    assert list(trials.by_subject) == ["01", "02"] and trials.missed == 6
    assert trials.by_subject["02"]["reward"].tolist() == [1, 0, 2, 0, 10, 0]
    assert trials.steps["starts_block"].sum() == 2
    assert wg.read_trials(tmp_path, block="run").steps["starts_block"].sum() == 6

    (folder / "sub-02_task-rest_events.tsv").write_text("onset\tduration\n0\t1\n")
    with pytest.raises(ValueError, match="where='task=bandit'"):
        wg.read_trials(tmp_path)
    assert len(wg.read_trials(tmp_path, where="task=bandit").steps) == 12


def test_files_may_order_their_columns_differently_but_not_lack_one(tmp_path):
    FRAME[:3].to_csv(tmp_path / "a.csv", index=False)
    FRAME[3:][FRAME.columns[::-1]].to_csv(tmp_path / "b.csv", index=False)
    assert seen(wg.read_trials(tmp_path)) == EXPECTED
    FRAME[3:].drop(columns="choice").to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(ValueError, match=r"b\.csv, line 2: this file has no column 'choice'"):
        wg.read_trials(tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", "[" + '{"a": 1},' * 20_000),
        ("a.json", json.dumps({"x": "y" * 90_000})),
        ("a.xlsx", "not a workbook"),
        ("a.csv", ",".join(f"column {'x' * 90} {number}" for number in range(150))),
        ("a.csv", "choice,reward\n1,0\n2," + "x" * 90_000),
    ],
    ids=range(5),
)
def test_errors_stay_short(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError) as error:
        wg.read_trials(tmp_path / name)
    assert len(str(error.value)) < 1500


def test_a_file_past_the_limit_is_refused_before_it_is_read(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(600_000_000)
    with pytest.raises(ValueError, match="WISHFUL_GYM_MEMORY_GB"):
        wg.read_trials(tmp_path / "big.csv")


def test_bids_goes_by_run_numbers_leaves_copies_out_and_never_guesses_the_order_of_sessions(tmp_path):
    names = ["sub-1_dir-AP_run-2_events.tsv", "sub-1_dir-PA_run-1_events.tsv", "sourcedata/sub-1_run-1_events.tsv"]
    (tmp_path / "sourcedata").mkdir()
    for reward, name in enumerate(names):
        (tmp_path / name).write_text(f"choice\treward\n1\t{reward}\n2\t{reward}\n")
    assert wg.read_trials(tmp_path).steps["reward"].tolist() == [1, 1, 0, 0]
    for name, session in zip(names, ["pre", "post"], strict=False):
        (tmp_path / name).rename(tmp_path / f"sub-1_ses-{session}_events.tsv")
    with pytest.raises(ValueError, match="block='session'"):
        wg.read_trials(tmp_path)


def test_jspsych_with_lines_of_html_in_its_cells(tmp_path):
    html = '<div class="a b">\n' + "  <p>Press the key, then wait for it</p>\n" * 6 + "</div>"
    frame = pd.DataFrame({"stimulus": html, "response": ["f", "j"] * 60, "reward": range(120), "rt": 500})
    frame.to_csv(tmp_path / "data.csv", index=False, quoting=1)
    steps = wg.read_trials(tmp_path / "data.csv").steps
    assert steps["reward"].tolist() == list(range(120)) and steps["line"][:2].tolist() == [2, 10]


@pytest.mark.filterwarnings("error")
def test_the_space_bar_in_json_is_a_choice(tmp_path):
    (tmp_path / "data.json").write_text(json.dumps([{"response": "f"}, {"response": " ", "rt": 3}, {"response": None}]))
    assert wg.read_trials(tmp_path / "data.json").action_names == ["f", "space"]


def test_a_workbooks_errors_are_refused_and_its_merged_cells_hold_for_each_row(tmp_path):
    book = openpyxl.Workbook()
    rows = [["learn", 1, 5, "#REF!"], ["test", 1, 1, None], [None, 2, 2, -1], [None, 1, 3, None]]
    for row in [["phase", "choice", "win", "loss"], *rows]:
        book.active.append(row)
    book.active.merge_cells("A3:A5")
    book.save(path := tmp_path / "study.xlsx")
    with pytest.raises(ValueError, match="row 2: loss '#REF!' is not a number"):
        wg.read_trials(path, reward="win + (loss or 0)", subject=False)
    assert wg.read_trials(path, reward="win + (loss or 0)", where="phase=test").steps["reward"].tolist() == [1, 1, 3]


def test_merged_rows_in_ods_are_refused(tmp_path):
    def saved(span):
        cell = '<table:table-cell table:number-rows-spanned="{}" office:value-type="string" office:string-value="{}"/>'
        rows = "".join(f"<table:table-row>{cell.format(span, it)}</table:table-row>" for it in ("choice", "f", "j"))
        with zipfile.ZipFile(tmp_path / "study.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest/>")
            archive.writestr("content.xml", f'<table:table table:name="Data">{rows}</table:table>')
        return tmp_path / "study.ods"

    assert wg.read_trials(saved(1)).action_names == ["f", "j"]
    with pytest.raises(ValueError, match="merged over rows"):
        wg.read_trials(saved(2))


@pytest.mark.parametrize(
    ("other", "said", "rewards"),
    [
        ("eeg/sub-1_run-1_events.tsv", {"where": "datatype=func"}, [0, 0]),
        ("func/sub-1_run-01_beh.tsv", {"where": "suffix=beh"}, [1, 1]),
        ("beh/sub-1_beh.tsv", {"where": "suffix=events"}, [0, 0]),
        ("func/sub-1_dir-PA_run-1_events.tsv", {"where": "dir=PA"}, [1, 1]),
        ("func/sub-1_dir-PA_run-1_events.tsv", {"block": "file"}, [1, 1, 0, 0]),
    ],
)
def test_bids_files_that_no_run_number_tells_apart_are_refused(tmp_path, other, said, rewards):
    for reward, name in enumerate(["func/sub-1_run-1_events.tsv", other]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"choice\treward\n1\t{reward}\n2\t{reward}\n")
    for block in (None, "run") if "run" in other else (None,):
        with pytest.raises(ValueError, match="no run number tells this file from another"):
            wg.read_trials(tmp_path, block=block)
    assert sorted(wg.read_trials(tmp_path, **said).steps["reward"]) == sorted(rewards)


def test_bids_events_go_by_their_onsets(tmp_path):
    (tmp_path / "sub-1_events.tsv").write_text("onset\tchoice\treward\n10\t1\t3\n2\t2\t1\n9.5\t1\t2\n")
    assert wg.read_trials(tmp_path).steps["reward"].tolist() == [1, 2, 3]
    assert wg.read_trials(tmp_path, trial=False).steps["reward"].tolist() == [3, 1, 2]
