"""The public data behind the case studies, fetched from a pinned commit and checked by hash."""

from pathlib import Path

import pooch

_SFP1 = "swainlab/mi-by-decoding/8adaa770aad4e93f410b64aff1120f7ff1e93a6a/matlab/ExampleScript"
_EGFP = "henhagg/semple_mem/6206749b9a4e9757fa56ecf16317f06cb6d128ce/models/mrna_data"
_YFP = "mvcortez/Bayesian-Inference/80f2b5e636f08ab6816194d56fc88925217a053f/Data/Raw%20Data/YFP"

FILES = {
    "fig1_sfp1_replicates.json": (
        _SFP1,
        "1ec5a48955492aade95386d48f15109397a19acb60ef820d3c692ca59d9efc87",
    ),
    "20160427_mean_eGFP.xlsx": (
        _EGFP,
        "bc2470a2ca6f67e9062ef6c1eaf588ae164f961a323df2b30ff731c1867b0932",
    ),
    "YFP1.csv": (_YFP, "12bf0e4c39c6e5964269921635163f23cae79074aaac00fbde7f5eab47759327"),
    "YFP2.csv": (_YFP, "10cfef6a4a1c66587e8e297f641123339f2064e8dbb9adf7cb552b7d21a7143e"),
    "B1.csv": (_YFP, "eae6f97912acdd2fd00f53f3299b4ea697adccdbe9012d2b6f9d081845f88e64"),
    "B2.csv": (_YFP, "1557124010306c46374acebff7bd913398191dae5884396575303ca1862d8bc8"),
}


def fetch(name: str) -> Path:
    """The file, in the user's cache. Without a network, copy it into `pooch.os_cache("popdyn")`."""
    folder, sha256 = FILES[name]
    url = f"https://raw.githubusercontent.com/{folder}/{name}"
    return Path(pooch.retrieve(url, sha256, fname=name, path=pooch.os_cache("popdyn")))
