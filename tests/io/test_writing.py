import csv
import errno
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kriglet.errors import InputError
from kriglet.io.exports import write_table
from kriglet.io.sources import as_table
from kriglet.io.writing import atomic_write, check_writable


def read_cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz"])
def test_floats_come_back_to_the_last_bit(name, tmp_path):
    rng = np.random.default_rng(1)
    values = np.append(rng.normal(size=2000) * 10.0 ** rng.integers(-300, 300, 2000), [np.nan, 5e-324, 0.1 + 0.2])
    write_table(pd.DataFrame({"id": range(len(values)), "v": values}), tmp_path / name)
    np.testing.assert_array_equal(as_table(tmp_path / name, ["v"])["v"], values)


def test_text_never_becomes_a_formula(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@a", " +b", "-2+3", "-2.5", None], "v": -np.arange(1.0, 7)})
    write_table(frame, tmp_path / "a.csv")
    text, numbers = zip(*read_cells(tmp_path / "a.csv"), strict=True)
    assert text == ("'=name", "'=1+1", "'@a", "' +b", "'-2+3", "-2.5", "")
    assert numbers[1] == "-1.0"


@given(st.lists(st.text('ab,;"\n\r\t é=-1'), min_size=1))
def test_any_text_survives_but_for_a_leading_apostrophe(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    write_table(pd.DataFrame({"text": texts}), path)
    assert [cell.removeprefix("'") for [cell] in read_cells(path)[1:]] == texts


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failure_leaves_the_earlier_file_whole(failure, raised, tmp_path):
    path = tmp_path / "model"
    path.write_text("earlier")
    with pytest.raises(raised), atomic_write(path) as file:
        file.write(b"half")
        raise failure
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions and links")
def test_permissions_and_links_are_those_of_an_ordinary_write(tmp_path):
    ordinary, fresh, link = (tmp_path / name for name in ("ordinary", "fresh", "link"))
    ordinary.write_text("")
    with atomic_write(fresh):
        pass
    assert fresh.stat().st_mode == ordinary.stat().st_mode
    ordinary.chmod(0o600)
    link.symlink_to(ordinary)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), ordinary.read_text(), ordinary.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_refusals(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        check_writable(tmp_path / "absent" / "a.csv")
    with pytest.raises(InputError, match="is a folder"):
        check_writable(tmp_path)
    with pytest.raises(InputError, match=r"\.csv or \.tsv"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "a.docx")
    assert not list(tmp_path.iterdir())


def test_floats_beside_other_columns(tmp_path):
    frame = pd.DataFrame({"a": [0.5, np.nan], "b": [np.nan, 2.0], "c": ["null", "-1\0x"], "d": [-np.inf, 1], "e": 0.25})
    write_table(frame, tmp_path / "a.tsv")
    assert (tmp_path / "a.tsv").read_text().splitlines()[1:] == ["0.5\t\tnull\t-inf\t0.25", "\t2.0\t'-1\0x\t1.0\t0.25"]
