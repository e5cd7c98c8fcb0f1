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
