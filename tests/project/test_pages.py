import pytest
from pages import PARSER
from sybil import Sybil
from sybil.example import SybilFailure


@pytest.mark.parametrize("after", ["", "```text\n3\n```\n", "Prose.\n\n```text\n2\n```\n"])
def test_output_that_is_stale_or_not_shown_fails(after, tmp_path):
    (tmp_path / "page.md").write_text(f"```python\nprint(1 + 1)\n```\n\n{after}")
    (example,) = Sybil([PARSER]).parse(tmp_path / "page.md")
    with pytest.raises(SybilFailure, match="the code prints\n2"):
        example.evaluate()
