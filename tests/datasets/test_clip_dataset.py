import pytest

from firewatchd.core.errors import UsageError
from firewatchd.datasets.clip_dataset import read_clip_dataset


def read_rows(directory, text):
    (directory / "clips.csv").write_text(text, newline="")
    return [
        (clip.path.name, clip.label, clip.onset_seconds) for clip in read_clip_dataset(directory)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "file,label,onset_s\na.mp4,flame,4.5\nb.mp4,none,\n",
        "\ufeffFile,Label,Onset S\r\na.mp4,Fire,4.5\r\n,,\r\nb.mp4,No fire,\r\n",
        "Clip report;;\n;;\nFile name;Label;Onset (s)\na.mp4;flame;4,5\nNight\nb.mp4;none;n/a\n",
        "onset\tfile\tlabel\tnote\n4.5 s\ta.mp4\tflame\ta, b\n\tb.mp4\tnone\n",
    ],
)
def test_list_as_people_save_it_gives_the_same_clips(tmp_path, text):
    assert read_rows(tmp_path, text) == [("a.mp4", "flame", 4.5), ("b.mp4", "none", 0)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", 'no row has the heading "file"'),
        ("file,label,onset_s\n", "no clip under the headings"),
        ("file,onset_s\na.mp4,1\n", 'no column "label"'),
        ("file,label,Fire starts\na.mp4,flame,1\n", "name it onset_s"),
        ("file,label,Onset (ms)\na.mp4,flame,1\n", "name it onset_s"),
        ("file,label,onset_s\na.mp4,flame,NaN\n", ':2: the onset "NaN"'),
        ("file;label;onset_s\na.mp4;flame;1,234\n", ':2: the onset "1,234"'),
        ("file,label\na.mp4,\n", ':2: the label ""'),
        ("file,label\na.mp4,steam\n", ':2: the label "steam"'),
    ],
)
def test_ambiguous_list_names_the_cause(tmp_path, text, expected):
    with pytest.raises(UsageError, match=expected):
        read_rows(tmp_path, text)
