"""The Helm chart. tools/check_chart runs this as root, in namespaces of its own."""

import hashlib
import json
import os
import re
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import CHART, Cluster, Json, Refused, run
from node import Node, Pod

RESOURCE = "amd.com/xilinx_u55c_gen3x16_xdma_base_3-0"
CARDS = f"image=polarisd:test,cards.resource={RESOURCE},nodeSelector.alveo=true"
EMULATED = "image=polarisd:test,emulated.enabled=true"
# With Secrets of one's own, Helm need not make keys, which takes it a second.
QUICK = CARDS + ",tls.secret=my-tls,tenants.secret=my-tenants"


def pod_of(workload: Json) -> Json:
    return workload["spec"]["template"]["spec"]


def selects(selector: dict[str, str], metadata: Json) -> bool:
    return bool(selector.items() <= metadata["labels"].items())


class ChartTest(unittest.TestCase):
    folder: Path
    cluster: Cluster
    node: Node

    @classmethod
    def setUpClass(cls) -> None:
        os.umask(0o022)
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.folder.chmod(0o755)
        with ThreadPoolExecutor() as threads:
            node = threads.submit(Node, cls.folder / "node", os.environ["POLARIS_TARBALL"])
            cls.cluster = Cluster(cls.folder / "cluster")
            cls.addClassCleanup(cls.cluster.stop)
            cls.node = node.result()

    def render(self, settings: str, values: Json = None, release: str = "trial") -> str:
        arguments = ["template", release, CHART, "--set", settings, "--values=-"]
        return self.cluster.helm(*arguments, stdin=json.dumps(values or {}))

    def start(self, spec: Json, service: str) -> Pod:
        pod = self.node.start(self.cluster, spec, [service])
        self.addCleanup(pod.kill)
        return pod

    def helm_test(self, release: str, service: str) -> str:
        # There is no DNS cache here to wait for.
        hooks = self.cluster.helm("get", "hooks", release).replace("sleep $pause", "true")
        test = self.cluster.admit(hooks)["Pod"]
        return self.start(test["spec"], service).finish()

    def secrets(self) -> dict[str, Json]:
        found = self.cluster.kubectl("get", "secrets", "--selector=app.kubernetes.io/name=polarisd", "--output=json")
        return {each["metadata"]["name"]: each["data"] for each in json.loads(found)["items"]}

    def install(self, release: str, settings: str) -> None:
        self.cluster.helm("install", release, CHART, "--set", settings)
        self.addCleanup(self.cluster.helm, "uninstall", release)

    def test_version_is_the_daemons(self) -> None:
        (version,) = re.findall(r'kVersion.* = "(.*)"', Path("base/version.h").read_text())
        self.assertEqual(
            re.findall(r"(?m)^(?:appV|v)ersion: (.*)", Path(CHART, "Chart.yaml").read_text()), [version] * 2
        )

    def test_cards_are_asked_for_and_never_needed_twice(self) -> None:
        objects = self.cluster.admit(self.render(CARDS + ",cards.count=2"))
        self.assertEqual(set(objects), {"DaemonSet", "Service", "Secret", "Pod"})
        daemons = objects["DaemonSet"]
        self.assertEqual(pod_of(daemons)["containers"][0]["resources"]["limits"], {RESOURCE: "2", "memory": "40Gi"})
        self.assertIn("--host_memory=16384MiB", pod_of(daemons)["containers"][0]["args"])
        self.assertEqual(daemons["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"], 0)
        service = objects["Service"]["spec"]
        self.assertEqual(service["clusterIP"], "None")
        self.assertTrue(selects(service["selector"], daemons["spec"]["template"]["metadata"]))
        self.assertFalse(selects(service["selector"], objects["Pod"]["metadata"]))

    def test_every_option_is_admitted_and_text_stays_text(self) -> None:
        text = 'a: b\n---\n"{{ .Release.Name }}" # $(HOME) é'
        term = {"matchExpressions": [{"key": "alveo", "operator": "Exists"}]}
        values = {
            "imagePullSecrets": ["123"],
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
            },
            "nodeSelector": {"rack": 20260101},
            "tolerations": [{"key": "alveo", "operator": "Exists"}],
            "priorityClassName": "null",
            "podAnnotations": {"note": text, "scrape": True},
            "supplementalGroups": [1000000],
            "cpu": 1.5,
            "xclbins": {"persistentVolumeClaim": {"claimName": "no"}},
            "tls": {"clientCertificates": True},
            "extraArgs": ["--socket_group=" + text],
            "networkPolicy": {"enabled": True, "monitors": [{"namespaceSelector": {"matchLabels": {"a": "b"}}}]},
            "podMonitor": {"enabled": True, "labels": {"release": 1}},
        }
        objects = self.cluster.admit(self.render(QUICK, values, release="1.5-" + "x" * 49))
        template = objects["DaemonSet"]["spec"]["template"]
        self.assertEqual(template["metadata"]["annotations"], {"note": text, "scrape": "true"})
        self.assertEqual(template["spec"]["nodeSelector"], {"alveo": "true", "rack": "20260101"})
        self.assertEqual(template["spec"]["containers"][0]["args"][-1], "--socket_group=" + text.replace("$", "$$"))
        self.assertTrue(selects(objects["PodMonitor"]["spec"]["selector"]["matchLabels"], template["metadata"]))
        self.assertTrue(selects(objects["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"], template["metadata"]))

    def test_empty_lists_of_peers_admit_only_the_test(self) -> None:
        values = {"networkPolicy": {"enabled": True, "clients": [], "monitors": []}}
        objects = self.cluster.admit(self.render(QUICK, values))
        (rule,) = objects["NetworkPolicy"]["spec"]["ingress"]
        (peer,) = rule["from"]
        self.assertTrue(selects(peer["podSelector"]["matchLabels"], objects["Pod"]["metadata"]))

    def test_bad_manifests_fail(self) -> None:
        good = self.render(QUICK + ",podMonitor.enabled=true", release="bad")
        # Without the test's Pod, a privileged container draws only a warning.
        good = "---".join(each for each in good.split("---") if "\nkind: Pod\n" not in each)
        for right, wrong, complaint in [
            ("readinessProbe", "readynessProbe", "unknown field"),
            ("jobLabel", "joblabel", "unknown field"),
            ("allowPrivilegeEscalation: false", "privileged: true", "would violate PodSecurity"),
        ]:
            with self.subTest(wrong), self.assertRaisesRegex(Refused, complaint):
                self.cluster.admit(good.replace(right, wrong))

    def test_bad_values_are_refused_by_name(self) -> None:
        for setting, complaint in [
            ("image=", "set image"),
            ("cards.resource=", "set cards.resource"),
            ("cards.resource=u55c", "cards.resource"),
            ("nodeSelector=null", "set nodeSelector"),
            ("emulated.enabled=true", "not both"),
            ("memroy=8Gi", "memroy"),
            ("tls.secretName=mine", "secretName"),
            ("networkPolicy.clients[0].podSelector.matchLabel.a=b", "matchLabel"),
            ("xclbins.hostPath.path=/srv", "hostPath"),
            ("memory=lots", "not a size"),
            ("memory=64", "no unit is bytes"),
            ("memory=0", "no unit is bytes"),
            ("drainTimeout=30", "not a duration"),
            ("tls.secret=polarisd-trial-tls", "chart's own Secrets"),
            ("tls.secret=,tls.clientCertificates=true", "needs tls.secret"),
        ]:
            with self.subTest(setting), self.assertRaisesRegex(Refused, complaint):
                self.render(f"{QUICK},{setting}")

    def test_quantities_are_taken_as_people_write_them(self) -> None:
        for memory, drain in [("8Gi", "90s"), ("8G", "1.5m"), (" 8 gib\r\n", "1m 30S"), (8 << 30, "0.025h")]:
            with self.subTest(memory):
                manifests = self.render(QUICK, {"memory": memory, "drainTimeout": drain})
                for line in ["memory: 8192Mi", "--host_memory=3072MiB", "--drain_timeout=90s", "Seconds: 108"]:
                    self.assertIn(line + "\n", manifests)

    def test_an_emulated_pool_serves_its_clients_across_an_upgrade(self) -> None:
        self.install("polarisd", EMULATED + ",cards.count=3,podMonitor.enabled=true")
        daemon = self.start(pod_of(self.cluster.get("deployment", "polarisd")), "polarisd")
        daemon.await_startup()
        self.assertTrue(daemon.probe("readinessProbe"))
        self.assertTrue(daemon.probe("livenessProbe"))

        before = self.secrets()
        self.assertEqual(len(before), 4)
        self.cluster.helm("upgrade", "polarisd", CHART, "--reuse-values", "--set=image=polarisd:next")
        self.assertEqual(self.secrets(), before)
        self.assertRegex(self.helm_test("polarisd", "polarisd"), "(?s)needs a token.*Device 2.*PASS")

        image = [
            "set",
            "image",
            "--local",
            "--filename=deploy/client-job.yaml",
            "client=polarisd:test",
            "--output=yaml",
        ]
        job = pod_of(self.cluster.admit(self.cluster.kubectl(*image))["Job"])
        self.assertIn("PASS", self.start(job, "polarisd").finish())
        (endpoint,) = self.cluster.get("podmonitor", "polarisd")["spec"]["podMetricsEndpoints"]
        self.assertRegex(daemon.scrape(endpoint["port"]), r'(?m)^polaris\w+\{.*tenant="client"')

        job["containers"][0]["command"] = ["polarisctl", "fault", "plug"]
        with self.assertRaisesRegex(Refused, "administrator"):
            self.start(job, "polarisd").finish()
        job["volumes"][0]["secret"]["secretName"] = "polarisd-admin"
        self.start(job, "polarisd").finish()
        daemon.terminate()
        with self.assertRaises(Refused):
            self.helm_test("polarisd", "polarisd")

        self.cluster.kubectl("delete", "secret", "polarisd-client")
        self.cluster.helm("upgrade", "polarisd", CHART, "--reuse-values")
        changed = {name for name, data in self.secrets().items() if data != before[name]}
        self.assertEqual(changed, {"polarisd-client", "polarisd-tenants"})

    def test_a_pod_without_its_card_is_alive_and_not_ready(self) -> None:
        self.install("cards", CARDS + ",xclbins.persistentVolumeClaim.claimName=xclbins")
        daemon = self.start(pod_of(self.cluster.get("daemonset", "polarisd-cards")), "polarisd-cards")
        daemon.await_startup()
        self.assertIs(daemon.probe("readinessProbe"), False)
        self.assertTrue(daemon.probe("livenessProbe"))
        self.assertIn("no Xilinx card", daemon.terminate())

    def test_own_secrets_are_used(self) -> None:
        key, certificate = self.folder / "own.key", self.folder / "own.crt"
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=own", "-addext"]
        run(*request, "subjectAltName=DNS:polarisd-own.pool.svc", "-keyout", key, "-out", certificate)
        files = [
            f"--from-file=tls.key={key}",
            f"--from-file=tls.crt={certificate}",
            f"--from-file=ca.crt={certificate}",
        ]
        self.cluster.kubectl("create", "secret", "generic", "my-tls", *files)
        tenants = f'version: 1 tenant {{ name: "own" token_sha256: "{hashlib.sha256(b"own").hexdigest()}" }}'
        self.cluster.kubectl("create", "secret", "generic", "my-tenants", f"--from-literal=tenants.txtpb={tenants}")

        self.install("own", EMULATED + ",tls.secret=my-tls,tls.clientCertificates=true,tenants.secret=my-tenants")
        self.assertEqual(self.secrets(), {})
        self.start(pod_of(self.cluster.get("deployment", "polarisd-own")), "polarisd-own").await_startup()
        self.assertIn("needs a token", self.helm_test("own", "polarisd-own"))


if __name__ == "__main__":
    unittest.main()
