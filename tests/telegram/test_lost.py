"""Posts whose notes the system no longer gives."""

import pytest

from tests.site.samples import PNG
from tests.telegram.standin import TOKEN
from tests.telegram.test_photos import GREY, WITHDRAWN, shows
from tests.telegram.test_publishing import failure, write


@pytest.mark.usefixtures("bound_by_permissions")
def test_a_post_stays_until_a_rule_hides_its_lost_note_or_its_photo(mesh, telegram):
    channels = [{"chat": f"@{tag}", "instant_tags": [tag], "backlog": True} for tag in ("text", "photo")]
    section = {"token": TOKEN, "api_url": telegram.url, "channels": channels}
    node = mesh.node("hub", bases={"kb": {"folder": "kb", "telegram": section}})
    node.policy("public", "kb", {"to": ["public"]})
    node.note("a.png", PNG)
    write(node, "text.md", "text", "Hello")
    write(node, "photo.md", "photo", "Look ![[a.png]]")
    mesh.start()
    shows(telegram, "text", ("Hello", None))
    shows(telegram, "photo", ("Look", PNG))
    for path in ("text.md", "photo.md"):
        (node.folder / "kb" / path).chmod(0)
    assert all("can no longer be read" in failure(node, path) for path in ("text.md", "photo.md"))
    shows(telegram, "text", ("Hello", None))
    shows(telegram, "photo", ("Look", PNG))
    node.policy("more", "kb", deny=[{"paths": ["text.md", "a.png"]}])
    shows(telegram, "text", (WITHDRAWN, None))
    shows(telegram, "photo", (WITHDRAWN, GREY))
