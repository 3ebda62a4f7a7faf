"""The manifests before a real API server, and their containers as plain processes."""

import base64
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.building import ROOT
from tests.cluster.hosts import hosts_on_a_switch
from tests.harness import DEADLINE_S, free_address, wait_for


@pytest.fixture
def kubectl(shoal):
    folder = shoal.folder
    etcd, peers, api = free_address(), free_address(), free_address()
    flags = [f"--listen-client-urls=http://{etcd}", f"--advertise-client-urls=http://{etcd}"]
    shoal.spawn(["etcd", f"--data-dir={folder}/etcd", f"--listen-peer-urls=http://{peers}", *flags])
    (folder / "tokens").write_text("test,admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "accounts.pem"], check=True, timeout=60)
    flags = {
        "etcd-servers": f"http://{etcd}",
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": api.split(":")[1],
        "cert-dir": folder / "certificates",
        "token-auth-file": folder / "tokens",
        "service-account-issuer": "test",
        "service-account-key-file": folder / "accounts.pem",
        "service-account-signing-key-file": folder / "accounts.pem",
    }
    shoal.spawn(["kube-apiserver", *(f"--{name}={value}" for name, value in flags.items())])

    def run(*words):
        login = [f"--server=https://{api}", "--token=test", "--insecure-skip-tls-verify"]
        private = ["--kubeconfig=/dev/null", f"--cache-dir={folder}/cache"]
        command = ["kubectl", *login, *private, *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_S)

    wait_for(lambda: run("get", "namespace", "default").returncode == 0, "the API server")
    return run


class Pod:
    """Does for one container what the kubelet would, with its mounts under a folder."""

    def __init__(self, shoal, objects, template, name, host, address):
        self.shoal, self.host, self.address = shoal, host, address
        (self.container,) = template["containers"]
        volumes = {volume["name"]: volume for volume in template["volumes"]}
        for mount in self.container["volumeMounts"]:
            folder, volume = Path(self.moved(mount["mountPath"])), volumes[mount["name"]]
            if "emptyDir" in volume:
                continue
            folder.mkdir(parents=True, exist_ok=True)
            if secret := volume.get("secret"):
                for file, data in objects[secret["secretName"]]["data"].items():
                    (folder / file).unlink(missing_ok=True)
                    (folder / file).write_bytes(base64.b64decode(data))
                    (folder / file).chmod(secret["defaultMode"])
            elif source := volume.get("configMap"):
                for file, text in objects[source["name"]]["data"].items():
                    (folder / file).write_text(self.moved(text))
        fields = {"metadata.name": name, "status.podIP": address}
        self.variables = {
            entry["name"]: self.moved(
                entry.get("value") or fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
            )
            for entry in self.container["env"]
        }

    def moved(self, text):
        return re.sub(r"/shared\b|/etc/shoal\b", lambda path: f"{self.shoal.folder}{path[0]}", text)

    def start(self):
        command = [
            re.sub(r"\$\((\w+)\)", lambda name: self.variables[name[1]], self.moved(word))
            for word in self.container["command"]
        ]
        path = {"PATH": f"{self.shoal.programs}:{os.environ['PATH']}"}
        self.process = self.shoal.spawn([*self.host.prefix, *command], self.variables | path)

    def passes_probes(self, node):
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        for probe in ("readinessProbe", "livenessProbe"):
            get = self.container[probe]["httpGet"]
            host = f"[{self.address}]" if ":" in self.address else self.address
            url = f"http://{host}:{ports[get['port']]}{get['path']}"
            curl = [*node.prefix, "curl", "--fail", "--noproxy", "*", "--max-time", "5", url]
            if subprocess.run(curl, capture_output=True).returncode != 0:
                return False
        return True

    def terminate(self, status=0):
        os.kill(self.process.pid, signal.SIGTERM)
        self.process.wait(status)


def apply_manifests(shoal, kubectl, change_job=lambda text: text):
    """Returns the objects as the API server has them, in a list."""
    folder = shutil.copytree(ROOT / "tools/deploy/kubernetes", shoal.folder / "manifests")
    (folder / "job.key").unlink(missing_ok=True)
    shoal.start("keygen", folder / "job.key").wait()
    (folder / "job.yaml").write_text(change_job((folder / "job.yaml").read_text()))
    kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
    claimed = kubectl("apply", "--validate=strict", "-f", folder / "volume.yaml")
    assert claimed.returncode == 0, claimed.stderr
    applied = kubectl("apply", "--validate=strict", "--warnings-as-errors", "-k", folder, "-o=json")
    assert applied.returncode == 0, applied.stderr
    return json.loads(applied.stdout)["items"]


def test_the_api_server_accepts_the_manifests_and_scales_the_workers(shoal, kubectl):
    items = {item["kind"]: item for item in apply_manifests(shoal, kubectl)}
    assert items.keys() == {"ConfigMap", "Secret", "Service", "StatefulSet", "Deployment"}
    server, worker = (
        items[kind]["spec"]["template"]["spec"] for kind in ("StatefulSet", "Deployment")
    )
    for pod in (server, worker):
        resources = pod["containers"][0]["resources"]
        assert resources["limits"]["cpu"] == resources["requests"]["cpu"]
    mounts = {each["mountPath"]: each["name"] for each in worker["containers"][0]["volumeMounts"]}
    volumes = {each["name"]: each for each in worker["volumes"]}
    assert volumes[mounts["/dev/shm"]]["emptyDir"]["medium"] == "Memory"
    assert kubectl("scale", "deployment", "shoal-worker", "--replicas=5").returncode == 0
    assert (
        kubectl("get", "deployment", "shoal-worker", "-o=jsonpath={.spec.replicas}").stdout == "5"
    )

    workers = shoal.folder / "manifests/workers.yaml"
    workers.write_text(workers.read_text().replace("livenessProbe", "livenesProbe"))
    assert "livenesProbe" in kubectl("apply", "--dry-run=server", "-k", workers.parent).stderr
    unreadable = shoal.start(
        "prepare", workers.parent / "job.yaml", "model.pretrained=", "model.vocab=/absent"
    )
    assert "/absent" in unreadable.wait(2)


def test_deleting_the_job_leaves_the_volume(shoal, kubectl):
    apply_manifests(shoal, kubectl)
    deleted = kubectl("delete", "--wait=false", "-k", shoal.folder / "manifests")
    assert deleted.returncode == 0, deleted.stderr
    assert "NotFound" in kubectl("get", "deployment", "shoal-worker").stderr
    claim = json.loads(kubectl("get", "persistentvolumeclaim", "shoal-shared", "-o=json").stdout)
    assert "deletionTimestamp" not in claim["metadata"]


def apply_tiny_job(shoal, kubectl, steps):
    """Returns the objects by their names, and their specs by their kinds."""
    tiny = json.loads(shoal.text_job().read_text())
    tiny["train"] |= {"max_steps": steps, "eval_every_steps": steps}

    def with_tiny_model(text):
        kept = re.search(r"^output_dir.*\n", text, re.MULTILINE)[0] + text[text.index("cluster:") :]
        return kept + "".join(
            f"{key}: {json.dumps(tiny[key])}\n" for key in ("model", "data", "train")
        )

    items = apply_manifests(shoal, kubectl, with_tiny_model)
    objects = {item["metadata"]["name"]: item for item in items}
    return objects, {item["kind"]: item["spec"] for item in items if "spec" in item}


def test_the_job_grows_and_shrinks_with_the_servers_set(shoal, kubectl):
    objects, specs = apply_tiny_job(shoal, kubectl, steps=10**6)
    run, servers = shoal.run("shared/run"), []
    with hosts_on_a_switch(5, (4,)) as hosts:

        def start_pod(kind, name, host):
            template = specs[kind]["template"]["spec"]
            pod = Pod(shoal, objects, template, name, hosts[host], f"10.0.0.{host + 1}")
            pod.start()
            return pod

        def shards():
            status = shoal.start("status", run, "--json", prefix=hosts[0].prefix).wait()
            return [json.loads(status)[field] for field in ("shards", "wanted_shards", "resizing")]

        start_pod("Deployment", "shoal-worker-0", 4)
        for count in (2, 4, 2):
            scaled = kubectl("scale", "statefulset", "shoal-server", f"--replicas={count}")
            assert scaled.returncode == 0, scaled.stderr
            # The set's controller starts or ends these pods, all at once.
            for index in range(len(servers), count):
                servers.append(start_pod("StatefulSet", f"shoal-server-{index}", index))
            leaving, servers = servers[count:], servers[:count]
            for pod in leaving:
                os.kill(pod.process.pid, signal.SIGTERM)
            for pod in leaving:
                pod.process.wait()
            run.wait_for_progress()
            wait_for(lambda count=count: shards() == [count, count, False], f"{count} shards")
        assert not run.checkpoints()
        servers[0].terminate(128 + signal.SIGTERM)
    assert run.steps() == list(range(1, run.checkpoints()[-1] + 1))
    assert "was lost" not in (run.path / "logs/server-0.log").read_text()


@pytest.mark.parametrize(("family", "network"), [(4, "10.0.0."), (6, "fd00::")])
def test_the_containers_train_survive_termination_and_idle_when_done(
    shoal, kubectl, family, network
):
    objects, specs = apply_tiny_job(shoal, kubectl, steps=1500)
    run = shoal.run("shared/run")
    with hosts_on_a_switch(5, (family,)) as (*hosts, node):
        names = [
            (kind, f"shoal-{role}-{index}")
            for kind, role in (("StatefulSet", "server"), ("Deployment", "worker"))
            for index in range(specs[kind]["replicas"])
        ]
        pods = [
            Pod(shoal, objects, specs[kind]["template"]["spec"], name, host, f"{network}{number}")
            for number, ((kind, name), host) in enumerate(zip(names, hosts, strict=True), 1)
        ]
        for pod in reversed(pods):
            pod.start()
            wait_for(lambda pod=pod: pod.passes_probes(node), "the probes")
        for pod, status in ((pods[3], 0), (pods[1], 0), (pods[0], 128 + signal.SIGTERM)):
            run.wait_for_progress()
            pod.terminate(status)
            pod.start()
        for pod in pods:
            pod.process.wait_for_output("idling until a signal")
            assert pod.passes_probes(node)
        assert run.steps() == list(range(1, 1501))
        assert "was lost" not in (run.path / "logs/server-0.log").read_text()

        for pod in pods:
            pod.terminate()
        for pod in pods:
            pod.start()
            pod.process.wait_for_output("idling until a signal")
