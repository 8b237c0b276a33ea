"""Against SeaweedFS, which checks signatures and keeps multipart uploads as S3 does."""

import json
import random
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import boto3
import psutil
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from support.hub import SIGNATURE, s3_settings
from support.workspace import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not installed")]


@pytest.fixture
def s3(space):
    keys = {"accessKey": "key", "secretKey": SIGNATURE}
    users = space.write(
        "weed/users.json", json.dumps({"identities": [{"name": "lab", "credentials": [keys], "actions": ["Admin"]}]})
    )
    with ExitStack() as taken:
        ports = {
            f"-{service}.port{kind}": taken.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for service in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
    words = [
        *("weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.raftHashicorp", "-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.minFreeSpace=0"),
        *("-s3", f"-s3.config={users}", "-s3.port.iceberg=0", "-filer.localSocket=f.sock", "-s3.localSocket=s.sock"),
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]
    url = f"http://127.0.0.1:{ports['-s3.port']}"
    space.environment = s3_settings(url, space.folder)
    options = {"aws_access_key_id": "key", "aws_secret_access_key": SIGNATURE, "endpoint_url": url}
    client = boto3.client("s3", "us-east-1", config=Config(retries={"max_attempts": 0}), **options)

    def has_started():
        assert server.poll() is None, Path("weed/log").read_text()
        with suppress(BotoCoreError, ClientError):
            return client.create_bucket(Bucket="lab")

    with open("weed/log", "w") as log, subprocess.Popen(words, cwd="weed", stdout=log, stderr=log) as server:
        try:
            wait_for(has_started, every=0.2)
            assert {link.laddr.ip for link in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
            yield client
        finally:
            server.kill()


def test_a_push_that_is_killed_and_repeated_pulls_back_whole(space, s3, contents):
    space.write("in/a.jsonl", [random.Random(number).randbytes(500_000).hex() for number in range(110)])
    space.configure(export="datatrove")
    build = space.build().plan.folder

    def parts():
        for upload in s3.list_multipart_uploads(Bucket="lab").get("Uploads", ()):
            listed = s3.list_parts(Bucket="lab", Key=upload["Key"], UploadId=upload["UploadId"]).get("Parts", ())
            # SeaweedFS may keep an empty part for a request that was cut off.
            return {part["PartNumber"] for part in listed if part["Size"]}

    def keys():
        return [entry["Key"].rpartition("/")[2] for entry in s3.list_objects_v2(Bucket="lab").get("Contents", ())]

    with space.start("corpus-assets", "push", "c", "s3://lab/team") as process:
        wait_for(parts, every=0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL and not {"DONE", "latest", "train.bin"} & {*keys()}
    assert "not a finished build" in space.command("corpus-assets", "pull", "s3://lab/team/c/latest", "near", status=1)

    [upload], kept = s3.list_multipart_uploads(Bucket="lab")["Uploads"], len(parts() - {13})
    s3.upload_part(Bucket="lab", Key=upload["Key"], UploadId=upload["UploadId"], PartNumber=13, Body=bytes(16 << 20))
    space.environment["S3FS_LOGGING_LEVEL"] = "DEBUG"
    calls = space.command("corpus-assets", "push", "c", "s3://lab/team")
    assert calls.count("CALL: upload_part ") <= 14 - kept and calls.count("CALL: upload_part_copy ") == 14
    assert not s3.list_multipart_uploads(Bucket="lab").get("Uploads")
    # The ETags were enough: the file was not read back.
    assert not [line for line in calls.splitlines() if "CALL: get_object" in line and "train.bin" in line]
    del space.environment["S3FS_LOGGING_LEVEL"]

    space.command("corpus-assets", "pull", "s3://lab/team/c/latest", "near")
    assert contents(Path("near")) == contents(build)
    space.cli("verify", "near")
    space.environment["AWS_SECRET_ACCESS_KEY"] = "another"
    assert "access was refused" in space.command("corpus-assets", "push", "c", "s3://lab/team", status=1)
