"""compose/replicas, with its own configs and commands as local processes. Only addresses and /tmp are changed."""

import secrets
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from tests.compose.services import COMMAND, ENV, REPO, process
from tests.nodes import AS_OWNER, eventually, hits, text
from tests.replicas.calling import calling

EXAMPLE = REPO / "compose/replicas"
TOKENS = {f"{name}_TOKEN": secrets.token_hex(16) for name in ("WRITER", "ADMIN", "REPLICA")}
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


@pytest.mark.scale
@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_nginx_serves_through_restarts_and_the_loss_of_the_leader_and_of_a_follower(mesh, tmp_path):
    services = yaml.safe_load((EXAMPLE / "compose.yml").read_text())["services"]
    nodes = {name: mesh.node(name) for name in services}
    front = nodes.pop("nginx")
    front.token = TOKENS["WRITER_TOKEN"]

    def placed(name, port):
        content = (EXAMPLE / name).read_text().replace("/tmp/", f"{tmp_path}/")
        for service, node in nodes.items():
            content = content.replace(f"{service}:8701", f"127.0.0.1:{node.port}")
        return content.replace("0.0.0.0:8701", f"127.0.0.1:{port}").replace("listen 8080", f"listen 127.0.0.1:{port}")

    def start(node):
        env = ENV | {key: TOKENS[key] for key in services[node.name]["environment"]}
        with node.folder.with_suffix(".log").open("ab") as log:
            words = services[node.name].get("command", COMMAND)
            node.process = subprocess.Popen(words, cwd=node.folder, env=env, stderr=log, start_new_session=True)

    for name, node in nodes.items():
        config, policies = (volume.partition(":")[0] for volume in services[name]["volumes"][1:])
        node.write("meshgate.yaml", placed(config, node.port))
        shutil.rmtree(node.folder / "policies")
        shutil.copytree(EXAMPLE / policies, node.folder / "policies")
        start(node)
        node.token = TOKENS["ADMIN_TOKEN"]
    for node in nodes.values():
        node.wait_ready()
    front.write("nginx.conf", placed("nginx.conf", front.port))
    words = [NGINX, "-e", "stderr", "-c", front.folder / "nginx.conf", "-g", "daemon off; master_process off;"]
    with ExitStack() as stack:
        front.process = stack.enter_context(process(words))
        front.wait_ready()
        draft = {"notebook": "notes", "type": "Term", "description": "An animal", "body": "A walrus has two tusks."}
        assert not front.call("notebook_write", title="Walrus", **draft)["isError"]
        assert hits(front.search()) == ["notes:terms/walrus.md"]
        assert front.request("POST", "/_system/replica/notes/state")[0] == 404
        url = f"http://git:{TOKENS['ADMIN_TOKEN']}@127.0.0.1:{front.port}/_system/git/notes"
        subprocess.run(["git", "clone", "--quiet", url, tmp_path / "clone"], check=True)
        assert (tmp_path / "clone/terms/walrus.md").exists()

        leader, *followers = nodes.values()
        spare, used = sorted(followers, key=lambda node: node.metric("meshgate_base_searches_total"))
        eventually(lambda: found(spare))
        with calling(lambda: found(front), lambda: found(front, TOKENS["ADMIN_TOKEN"])):
            for follower in (used, spare, spare, used):
                follower.process.terminate()
                eventually(lambda follower=follower: stopping(follower), 1)
                assert follower.process.wait(20) == 0
                start(follower)
                follower.wait_ready()
        leader.kill()
        assert "Nothing was written" in text(front.call("notebook_write", title="Seal", **draft))
        used.kill()
        found(front)


def stopping(node):
    assert node.request("GET", "/readyz")[:2] == (503, b"stopping\n")


def found(node, token=AS_OWNER):
    assert hits(node.search(token=token)) == ["notes:terms/walrus.md"]
