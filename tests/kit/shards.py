"""Turns a channel into one that has sharded repodata (CEP 16) and nothing else."""

import hashlib
import json

import msgpack

try:
    from backports.zstd import compress
except ImportError:
    from zstandard import compress


def shard(channel):
    for repodata in channel.folder.glob("*/repodata.json"):
        by_name, shards = {}, {}
        for filename, record in json.loads(repodata.read_text())["packages"].items():
            hashes = {key: bytes.fromhex(record[key]) for key in ("md5", "sha256")}
            by_name.setdefault(record["name"], {})[filename] = {**record, **hashes}
        for name, packages in by_name.items():
            data = compress(msgpack.packb({"packages": packages, "packages.conda": {}}))
            shards[name] = hashlib.sha256(data).digest()
            repodata.with_name(f"{shards[name].hex()}.msgpack.zst").write_bytes(data)
        index = {
            "info": {"subdir": repodata.parent.name, "base_url": "", "shards_base_url": ""},
            "version": 1,
            "shards": shards,
        }
        repodata.with_name("repodata_shards.msgpack.zst").write_bytes(compress(msgpack.packb(index)))
        repodata.unlink()
