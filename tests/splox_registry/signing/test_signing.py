"""Keys, signatures, and what an install makes of them."""

import base64
import hashlib
import json
import shutil
import stat
import zipfile
from pathlib import Path

import pytest

from splox import registry
from splox.guard import Refused
from splox.registry._signing.keys import new_key
from tests.splox_registry.making import commit, entry, installed, plugin, snapshot, wheel, yes
from tests.support.corpus import REPOSITORY

SAMPLE = Path(__file__).with_name("samples") / "signed"


def signed(note="one", key=None):
    registry.sign(folder := plugin(note=note), key and key.name)
    return folder


def test_a_key_is_private_and_never_replaced(splox):
    assert "splox key new" in splox("plugin", "sign", plugin(), code=2).stderr
    public = splox("key", "new").stdout.strip()
    assert "exists already" in splox("key", "new", code=2).stderr
    assert "cannot be named" in splox("key", "new", "../out", code=2).stderr
    (key,) = json.loads(splox("key", "list", "--json").stdout)
    assert key["public_key"] == public
    assert stat.S_IMODE(Path(key["path"]).stat().st_mode) == 0o600
    assert public in splox("plugin", "sign", "demo", "--key", key["path"]).stdout
    assert "not an Ed25519 private key" in splox("plugin", "sign", "demo", "--key", "demo/note.txt", code=2).stderr
    shutil.copy(key["path"], "demo/key.pem")
    assert "the private key itself" in splox("plugin", "sign", "demo", code=2).stderr


def test_a_missing_signature_warns(splox):
    assert "warning: demo is not signed" in splox("plugin", "install", plugin(), "-y").stderr
    assert "not signed" not in splox("plugin", "update").stderr
    assert entry().signature == "missing"


@pytest.mark.parametrize(
    "ship",
    [
        Path,
        lambda folder: shutil.make_archive("packed", "zip", folder),
        lambda folder: commit(folder) and folder.as_uri(),
    ],
    ids=["folder", "zip", "git"],
)
def test_a_signature_survives_the_way(ship, splox, another_machine):
    key = new_key()
    plugin(files={".env": "never ships", "__pycache__/x.pyc": ""})
    assert "not signed" not in splox("plugin", "install", ship(signed()), "-y", "--publisher", key.public).stderr
    another_machine()
    splox("plugin", "sync")
    assert f"Signature       valid (key {key.public})" in splox("plugin", "inspect", "demo").stdout


def relisted(folder):
    content = json.loads((folder / "splox.sig").read_text())
    content["files"]["note.txt"] = f"sha256:{hashlib.sha256(b'two').hexdigest()}"
    (folder / "note.txt").write_text("two"), (folder / "splox.sig").write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda folder: (folder / "note.txt").write_text("two"), "note.txt was changed"),
        (lambda folder: (folder / "extra.py").touch(), "extra.py was added"),
        (lambda folder: (folder / "note.txt").unlink(), "note.txt was removed"),
        (lambda folder: (folder / "plugin.json").write_text('{"name": "demo"}'), "plugin.json was changed"),
        (relisted, "did not sign what it lists"),
        (lambda folder: (folder / "splox.sig").write_text(""), "cannot be read"),
        (lambda folder: (folder / "splox.sig").write_text("[]"), "lacks its version"),
        (lambda folder: (folder / "splox.sig").write_text('{"version": 2}'), "Upgrade Splox"),
    ],
)
def test_an_invalid_signature_blocks_the_install(tamper, message, splox):
    tamper(signed(key=new_key()))
    assert message in splox("plugin", "install", "demo", "--yes", "--force", code=1).stderr
    assert not snapshot()


def test_a_changed_or_dropped_key_is_refused(splox):
    first, second = new_key("first"), new_key("second")
    assert "--key: first, second" in splox("plugin", "sign", plugin(), code=2).stderr
    assert "is not signed, but" in splox("plugin", "install", "demo", "-y", "--publisher", first.public, code=1).stderr
    registry.install(signed("one", first), yes)
    signed("two", first)
    splox("plugin", "update")
    signed("three", second)
    for command in (["update", "--yes", "--force"], ["install", "demo", "--yes", "--force"]):
        assert f"its publisher's key is {first.public}" in splox("plugin", *command, code=1).stderr
    Path("demo/splox.sig").unlink()
    assert "is not signed, but" in splox("plugin", "update", "--yes", code=1).stderr
    assert installed().read_text() == "two"
    registry.remove("demo")
    assert registry.install(signed("three", second), yes).entry.publisher_key == second.public


def test_a_wheels_signature_covers_its_code():
    key, path = new_key(), wheel(".", "tides", files={"tides.py": "x = 1"}, carries=plugin())
    registry.sign(path, new_key("earlier").name), registry.sign(path, key.name)
    assert registry.install(path, yes).entry.publisher_key == key.public
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    signature = members["tides-1.0.dist-info/splox.sig"]
    digest = base64.urlsafe_b64encode(hashlib.sha256(signature).digest()).rstrip(b"=").decode()
    recorded = [line for line in members["tides-1.0.dist-info/RECORD"].decode().splitlines() if "splox.sig" in line]
    assert recorded == [f"tides-1.0.dist-info/splox.sig,sha256={digest},{len(signature)}"]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"tides.py": "x = 2"}).items():
            archive.writestr(name, content)
    with pytest.raises(Refused, match=r"tides\.py was changed"):
        registry.update("demo", yes)


def test_a_wheel_that_holds_the_private_key_is_not_signed(splox):
    path = wheel(".", "tides", files={"tides/key.pem": new_key().path.read_text()}, carries=plugin())
    assert "the private key itself" in splox("plugin", "sign", path, code=2).stderr


def test_only_what_installs_unchanged_is_signed(splox):
    new_key()
    claude = shutil.copytree(REPOSITORY / "docs/examples/claude-plugin", "claude")
    assert "agent-plugins convert" in splox("plugin", "sign", claude, code=2).stderr
    plugin(files={"mcp.json": '{"mcpServers": {"a": {"command": "a"}}}'})
    assert "mcp.json was changed" in splox("plugin", "sign", "demo", code=2).stderr


def test_signing_warns_of_files_that_a_clone_would_lack(splox):
    new_key()
    commit(plugin(files={".gitignore": "dist/\n", "dist/out": ""}))
    assert "Git ignores dist/out" in splox("plugin", "sign", "demo").stderr


@pytest.mark.parametrize("saved", [bytes, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")])
def test_version_1_of_the_format_still_verifies(saved):
    (shutil.copytree(SAMPLE, Path("signed")) / "splox.sig").write_bytes(saved((SAMPLE / "splox.sig").read_bytes()))
    assert registry.install("signed", yes).entry.signature == "valid"
