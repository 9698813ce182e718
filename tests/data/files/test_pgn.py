import pytest

from linkfit.data.pgn import PgnSource

GAME = '[Event "e"]\n[White "Tal"]\n[Black "{}"]\n[Result "1-0"]\n\n1. e4 {{ a "fine" move }} e5 1-0'


@pytest.mark.parametrize("joint", ["\n\n", "\n", "", "\n\ufeff", " \r\n"])
def test_no_game_is_lost_however_files_were_joined(write, joint):
    source = PgnSource(write(joint.join(map(GAME.format, "abc")), "all.pgn"), "utf-8")
    assert source.data["Black"].tolist() == ["a", "b", "c"]
