"""A real S3 server on loopback: SeaweedFS. It checks signatures and policies."""

import uuid
from dataclasses import dataclass, replace
from functools import cache

import pytest

from tests.support.services import free_ports, program, serving

BUCKET = "shared-bucket"


@dataclass(frozen=True)
class S3:
    """One identity's way to the server. The first may do anything."""

    endpoint: str
    key_id: str = "dummy-key-id"
    secret: str = "dummy-secret-key"

    @property
    def env(self):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.key_id,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": "us-east-1",
        }

    def env_for(self, *prefixes):
        return {prefix + name: value for prefix in prefixes for name, value in self.env.items()}

    @cache  # noqa: B019 (making one costs more than a request, and tests poll with it)
    def client(self, service="s3"):
        import boto3
        from botocore.config import Config

        return boto3.client(
            service,
            endpoint_url=self.endpoint,
            aws_access_key_id=self.key_id,
            aws_secret_access_key=self.secret,
            region_name="us-east-1",
            config=Config(retries={"total_max_attempts": 1}),
        )

    def limited_by(self, policy):
        """A new identity that may do only what `policy` allows."""
        iam, name = self.client("iam"), uuid.uuid4().hex[:12]
        iam.create_user(UserName=name)
        key = iam.create_access_key(UserName=name)["AccessKey"]
        created = iam.create_policy(PolicyName=name, PolicyDocument=policy)
        iam.attach_user_policy(UserName=name, PolicyArn=created["Policy"]["Arn"])
        return replace(self, key_id=key["AccessKeyId"], secret=key["SecretAccessKey"])

    def folder(self):
        """An address that no other test uses."""
        return f"s3://{BUCKET}/{uuid.uuid4().hex[:12]}"

    def put(self, address, content):
        bucket, key = address.removeprefix("s3://").split("/", 1)
        self.client().put_object(Bucket=bucket, Key=key, Body=content)

    def listed(self, prefix):
        pages = (
            self.client().get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        )
        return [entry["Key"] for page in pages for entry in page.get("Contents", ())]


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    parts = ("s3", "master", "volume", "filer")
    flags = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    command = [program("weed"), "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=100"]
    command += ["-s3.port.iceberg=0", "-s3.iam.readOnly=false"]
    command += [f"-{flag}={port}" for flag, port in ports.items()]
    service = S3(f"http://127.0.0.1:{ports['s3.port']}")
    client = service.client()

    def ready():
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket=BUCKET)
        client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")

    with serving(command, tmp_path_factory.mktemp("s3"), ready, service.env):
        yield service
