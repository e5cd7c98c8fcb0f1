import json

import pytest
import yaml
from ray.autoscaler._private.util import validate_config

from devtools.processes import ROOT


def test_the_aws_file_meets_rays_schema(monkeypatch):
    monkeypatch.chdir(ROOT)
    config = yaml.safe_load((ROOT / "cluster/aws.yaml").read_text())
    config["cluster_synced_files"] = []  # `ray up` fills it in
    validate_config(config)
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())
    with pytest.raises(Exception, match="max_worker"):
        validate_config(config | {"max_worker": 1})


def test_the_aws_head_may_pass_the_workers_their_role():
    """Ray gives a head that names no profile a role without that right."""
    node_types = yaml.safe_load((ROOT / "cluster/aws.yaml").read_text())["available_node_types"]
    assert all("IamInstanceProfile" in each["node_config"] for each in node_types.values())
    policy = json.loads((ROOT / "cluster/aws-head-policy.json").read_text())
    assert "iam:PassRole" in [statement["Action"] for statement in policy["Statement"]]


def test_the_aws_file_asks_for_several_kinds_of_spot_machine():
    node_types = yaml.safe_load((ROOT / "cluster/aws.yaml").read_text())["available_node_types"]
    configs = [each["node_config"] for name, each in node_types.items() if name != "head"]
    assert len({each["InstanceType"] for each in configs}) == len(configs) > 2
    assert all(each["InstanceMarketOptions"] == {"MarketType": "spot"} for each in configs)
