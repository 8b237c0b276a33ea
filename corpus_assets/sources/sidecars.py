"""The files that lie beside data, in a folder or an archive, and cannot be data."""

import re

# What authors, Spark, the Hub and `datasets` leave beside the shards.
_BESIDE_SHARDS = re.compile(
    r"(readme|license|licence|notice|copying)(\.md|\.txt|\.rst)?|dataset_infos?\.json|"
    r"_(success|(common_)?metadata|(started|committed)_.*)|.*\.(crc|success)|"
    r".*\.(md5|sha1|sha256|sha512)(sums?)?|(md5|sha1|sha256|sha512|check)sums?(\.txt)?|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)
# Among text files, these may be a corpus of code.
_BESIDE_RECORDS = re.compile(r".*\.(sh|py|pyc|ipynb|sbatch|slurm)|makefile", re.IGNORECASE)
_BESIDE_ARROW = re.compile(r"(dataset_dict|state)\.json|cache-\w+\.arrow")


def is_sidecar(path: str, *, among_text: bool, among_arrow: bool = False) -> bool:
    name = path.rpartition("/")[2]
    if not among_text and _BESIDE_RECORDS.fullmatch(name):
        return True
    return bool(_BESIDE_SHARDS.fullmatch(name) or (among_arrow and _BESIDE_ARROW.fullmatch(name)))
