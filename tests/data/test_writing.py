import os
import stat

import pytest
from saved_results import people

import linkfit as lf
from linkfit.data.writing import check_output, replacing


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "out.txt").write_text("old")
    return path


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space"), lf.LinkfitError)]
)
def test_a_failed_write_leaves_the_old_file_whole_and_nothing_else(old, failure, raised):
    with pytest.raises(raised), replacing(old) as temporary:
        temporary.write_text("half")
        raise failure
    assert old.read_text() == "old" and list(old.parent.iterdir()) == [old]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_replaced_file_keeps_its_permissions_and_a_new_one_gets_the_usual(old):
    usual, new = stat.S_IMODE(old.stat().st_mode), old.with_name("new.txt")
    old.chmod(0o640)
    for path in (old, new):
        with replacing(path) as temporary:
            temporary.write_text("new")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (old, new)] == [0o640, usual]
    assert old.read_text() == "new"


def test_writing_through_a_link_keeps_the_link(old):
    (link := old.with_name("link.txt")).symlink_to(old)
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink() and old.read_text() == "new"


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_recognised_under_another_name(old, link):
    getattr(other := old.with_name("other.txt"), link)(old)
    for output, source in ((other, old), (old, other)):
        with pytest.raises(lf.LinkfitError, match="overwrite the input"):
            check_output(output, [source])


@pytest.mark.parametrize(("name", "message"), [("", "is a folder"), ("new/", "is a folder"), ("a/b", "does not exist")])
def test_a_place_that_cannot_hold_the_file_is_named(tmp_path, name, message):
    with pytest.raises(lf.LinkfitError, match=message):
        check_output(f"{tmp_path}/{name}")


@pytest.mark.parametrize("verb", ["save", "report"])
def test_a_model_or_a_report_replaces_only_a_file_of_its_own_kind(tmp_path, verb):
    people().to_csv(source := tmp_path / "people.csv")
    people().to_excel(book := tmp_path / "people.xlsx")
    fit = lf.load(lf.fit("amount ~ x", lf.read(source)).save(tmp_path / "save"))
    fit.report(tmp_path / "report")
    for path in (source, book, tmp_path / ("report" if verb == "save" else "save")):
        before = path.read_bytes()
        with pytest.raises(lf.LinkfitError, match="exists and is no"):
            getattr(fit, verb)(path)
        assert path.read_bytes() == before
    (tmp_path / "empty").touch()
    assert getattr(fit, verb)(tmp_path / "empty").read_bytes() == getattr(fit, verb)(tmp_path / verb).read_bytes()
