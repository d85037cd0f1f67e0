"""No cluster or container engine runs here. The files are held to their schemas."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from maskworld.errors import InvalidRequestError
from support import ROOT


def output_of(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on the PATH")
    return subprocess.check_output([program, *map(str, arguments)], text=True)


def manifests(variant):
    return list(yaml.safe_load_all(output_of("kubectl", "kustomize", ROOT / "deploy" / variant)))


def ray_service():
    return next(manifest for manifest in manifests("ray") if manifest["kind"] == "RayService")


def pods(manifest):
    if cluster := manifest.get("spec", {}).get("rayClusterConfig"):
        return [g["template"] for g in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]
    return [template] if (template := manifest.get("spec", {}).get("template")) else []


@pytest.mark.parametrize("variant", ["cpu", "gpu", "ray"])
def test_manifests_fit_the_kubernetes_schemas(variant):
    validate = pytest.importorskip("kubernetes_validate").validate
    found = manifests(variant)
    templates = [pod for manifest in found for pod in pods(manifest)]
    found += [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}} | t for t in templates]
    for manifest in found:
        if manifest["kind"] != "RayService":
            validate(manifest, "1.34", strict=True)
    containers = [container for pod in templates for container in pod["spec"]["containers"]]
    assert all({"readinessProbe", "livenessProbe"} <= set(container) for container in containers)
    assert all("secretKeyRef" in json.dumps(container["env"]) for container in containers)
    assert ("nvidia.com/gpu" in json.dumps(containers)) == (variant != "cpu")
    claims = {m["metadata"]["name"] for m in found if m["kind"] == "PersistentVolumeClaim"}
    for pod in (t["spec"] for t in templates if "nvidia.com/gpu" in json.dumps(t["spec"])):
        assert pod["tolerations"][0]["key"] == "nvidia.com/gpu"
        assert pod["volumes"][-1]["persistentVolumeClaim"]["claimName"] in claims


def test_the_ray_service_fits_kuberays_schema():
    if not (path := os.environ.get("MASKWORLD_TEST_RAYSERVICE_CRD")):
        pytest.skip("MASKWORLD_TEST_RAYSERVICE_CRD names no copy of ray.io_rayservices.yaml")

    def closed(node):
        """Kubernetes would drop a misspelt field without a word."""
        return {"additionalProperties": False} | node if "properties" in node else node

    versions = yaml.safe_load(Path(path).read_text())["spec"]["versions"]
    [schema] = (v["schema"]["openAPIV3Schema"] for v in versions if v["name"] == "v1")
    jsonschema.validate(ray_service(), json.loads(json.dumps(schema), object_hook=closed))


@pytest.mark.peer
def test_the_ray_services_application_builds_and_wants_a_key(monkeypatch):
    schema = pytest.importorskip("ray.serve.schema")
    from ray._common.utils import import_attr

    config = yaml.safe_load(ray_service()["spec"]["serveConfigV2"])
    [application] = schema.ServeDeploySchema.model_validate(config).applications
    build = import_attr(application.import_path)
    with pytest.raises(InvalidRequestError, match="no key"):
        build(application.args)
    monkeypatch.setenv("MASKWORLD_API_KEY", "sesame")
    with pytest.raises(InvalidRequestError, match="shared store"):
        build(application.args)
    monkeypatch.setenv("MASKWORLD_STORE", "redis://127.0.0.1")
    assert build(application.args)


def test_compose_publishes_on_loopback_alone():
    flags = ("--file", ROOT / "docker" / "compose.yaml", "--profile", "*")
    config = json.loads(output_of("docker-compose", *flags, "config", "--format", "json"))
    ports = [port for service in config["services"].values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert config["services"]["replica"]["deploy"]["replicas"] == 2
